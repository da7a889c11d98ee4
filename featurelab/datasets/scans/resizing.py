"""Pillow's bicubic resize to the very bit, in loops that the processor runs eight values at a time.

Stored models have seen Pillow's pixels, so this keeps its fixed-point weights and its order: along
the rows, rounding to bytes, and then down the columns.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from featurelab.base.jit import kernel

_BITS = 22  # After the point, in a weight.
_HALF = 1 << _BITS - 1
_STRIP = 64  # Rows that are turned and resized together, within the fastest caches.


class Taps(NamedTuple):
    """For each new pixel of a line: the first old one that counts, how many do, and by how much."""

    starts: np.ndarray
    counts: np.ndarray
    weights: np.ndarray


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize uint8 pixels of shape (rows, columns) or (rows, columns, channels)."""
    rows, columns = pixels.shape[:2]
    lines = np.ascontiguousarray(pixels).reshape(rows, -1)
    result = np.empty((height, width, *pixels.shape[2:]), np.uint8)
    _resize(lines, _taps(columns, width), _taps(rows, height), result.reshape(height, -1))
    return result


def weight_matrix(old: int, new: int) -> np.ndarray:
    """Return the (new, old) matrix that resizes a line, but for rounding."""
    matrix = np.zeros((new, old), np.float32)
    for row, start, count, weights in zip(matrix, *_taps(old, new), strict=True):
        row[start : start + count] = weights[:count] / (1 << _BITS)
    return matrix


@lru_cache(maxsize=1024)
def _taps(old: int, new: int) -> Taps:
    scale = old / new
    stretch = max(scale, 1.0)
    centres = (np.arange(new) + 0.5) * scale
    starts = (centres - 2 * stretch + 0.5).astype(np.intp).clip(0)
    counts = (centres + 2 * stretch + 0.5).astype(np.intp).clip(max=old) - starts
    places = np.arange(counts.max())
    x = np.abs((places + starts[:, None] - centres[:, None] + 0.5) * (1 / stretch))
    curve = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)
    curve[(x >= 2) | (places >= counts[:, None])] = 0
    shares = curve / curve.cumsum(axis=1)[:, -1:]
    weights = shares * (1 << _BITS) + np.copysign(0.5, shares)
    return Taps(starts, counts, weights.astype(np.int32))


@kernel
def _resize(lines: np.ndarray, across: Taps, down: Taps, result: np.ndarray) -> None:
    rows, width = len(lines), len(across.starts)
    channels = result.shape[1] // width
    narrowed = np.empty((rows, result.shape[1]), np.uint8)
    strip = np.zeros((lines.shape[1], _STRIP), np.uint8)
    blended = np.empty((width, channels * _STRIP), np.uint8)
    for top in range(0, rows, _STRIP):
        count = min(_STRIP, rows - top)
        _turn(lines[top : top + count], strip, count, lines.shape[1])
        _blend(strip.reshape(-1, channels * _STRIP), across, blended)
        _turn(blended.reshape(-1, _STRIP), narrowed[top : top + count], result.shape[1], count)
    _blend(narrowed, down, result)


@kernel
def _turn(source: np.ndarray, target: np.ndarray, rows: int, columns: int) -> None:
    for row in range(rows):
        for column in range(columns):
            target[column, row] = source[row, column]


@kernel
def _blend(lines: np.ndarray, taps: Taps, result: np.ndarray) -> None:
    """Make each line of `result` a weighted sum of neighbouring `lines`."""
    sums = np.empty(lines.shape[1], np.int32)
    for new in range(len(result)):
        sums[:] = _HALF
        for tap in range(taps.counts[new]):
            line, weight = lines[taps.starts[new] + tap], taps.weights[new, tap]
            for place in range(len(sums)):
                sums[place] += np.int32(line[place]) * weight
        for place in range(len(sums)):
            result[new, place] = min(max(np.int32(sums[place] >> _BITS), 0), 255)
