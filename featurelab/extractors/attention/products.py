"""The two products with a map's codes, which are nearly all of attention's arithmetic.

With so few queries, BLAS spends half its time copying the codes into its own layout. These loops
read the bytes where they lie, and keep several sums in the processor's registers.
"""

import numpy as np

from featurelab.base.jit import kernel

_BLOCK = 4  # Of queries and of channels. Other counts go to BLAS.


def as_operand(codes: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return codes of shape (images, channels, positions) as the products take them."""
    plain = isinstance(codes, np.ndarray) and (codes.dtype, queries.dtype) == (np.int8, np.float32)
    if plain and not np.remainder(queries.shape, _BLOCK).any():
        return np.ascontiguousarray(codes)
    return codes.astype(queries.dtype, copy=False)


def over_channels(left: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return ``left @ codes``, of shape (images, queries, positions)."""
    if codes.dtype != np.int8:
        return left @ codes
    sums = np.zeros((*left.shape[:2], codes.shape[2]), np.float32)
    _over_channels(np.ascontiguousarray(left, np.float32), codes, sums)
    return sums


def over_positions(left: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `left` times the transposed codes, of shape (images, queries, channels)."""
    if codes.dtype != np.int8:
        return left @ codes.transpose(0, 2, 1)
    sums = np.empty((*left.shape[:2], codes.shape[1]), np.float32)
    _over_positions(left, codes, sums)
    return sums


@kernel
def _over_channels(left: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
    lines = np.empty((_BLOCK, codes.shape[2]), np.float32)
    for image in range(len(codes)):
        for first in range(0, codes.shape[1], _BLOCK):
            for line in range(_BLOCK):
                for p in range(codes.shape[2]):
                    lines[line, p] = codes[image, first + line, p]
            for query in range(0, left.shape[1], 2):
                a, b = left[image, query], left[image, query + 1]
                a0, a1, a2, a3 = a[first], a[first + 1], a[first + 2], a[first + 3]
                b0, b1, b2, b3 = b[first], b[first + 1], b[first + 2], b[first + 3]
                upper, lower = sums[image, query], sums[image, query + 1]
                for p in range(len(upper)):
                    x0, x1, x2, x3 = lines[0, p], lines[1, p], lines[2, p], lines[3, p]
                    upper[p] += a0 * x0 + a1 * x1 + a2 * x2 + a3 * x3
                    lower[p] += b0 * x0 + b1 * x1 + b2 * x2 + b3 * x3


@kernel
def _over_positions(left: np.ndarray, codes: np.ndarray, sums: np.ndarray) -> None:
    for image in range(len(codes)):
        rows, result = left[image], sums[image]
        for channel in range(0, codes.shape[1], 2):
            xs, ys = codes[image, channel], codes[image, channel + 1]
            for q in range(0, len(rows), _BLOCK):
                w0, w1, w2, w3 = rows[q], rows[q + 1], rows[q + 2], rows[q + 3]
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
                for p in range(len(xs)):
                    x, y = np.float32(xs[p]), np.float32(ys[p])
                    a0, a1, a2, a3 = a0 + x * w0[p], a1 + x * w1[p], a2 + x * w2[p], a3 + x * w3[p]
                    b0, b1, b2, b3 = b0 + y * w0[p], b1 + y * w1[p], b2 + y * w2[p], b3 + y * w3[p]
                for place, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                    result[q + place, channel], result[q + place, channel + 1] = a, b
