"""Arithmetic on stacks of thumbnails, which the searches share."""

from collections.abc import Callable
from functools import cache

import numpy as np

FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_TILE = 512
_SAMPLE = 4096
_DARK = 8
_WIDEST = 40


def in_tiles(measure: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply `measure` to a few rows at a time, so that its temporary arrays stay small."""
    starts = range(0, max(len(arrays[0]), 1), _TILE)
    return np.concatenate([measure(*(a[i : i + _TILE] for a in arrays)) for i in starts])


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Flatten each item, and scale it to length 1."""
    rows = values.reshape(len(values), np.prod(values.shape[1:]))
    return rows / (np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None] + 1e-9)


def blur(images: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Smooth square images with a Gaussian of one width, or of one for each."""
    tenths = np.rint(10 * np.asarray(sigma)).astype(int)
    matrix = _gaussians(images.shape[-1])[tenths.clip(1, _WIDEST)]
    return matrix @ images @ matrix.mT


@cache
def _gaussians(size: int) -> np.ndarray:
    """Return the matrix that smooths a column, for each width in tenths of a pixel."""
    sigmas = np.arange(_WIDEST + 1).clip(1)[:, None, None] / 10
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / sigmas) ** 2)
    weights[weights < 1e-6] = 0  # Denormal numbers would slow the products a hundredfold.
    return (weights / weights.sum(axis=2, keepdims=True)).astype(np.float32)


def local_contrast(images: np.ndarray, scale: float | np.ndarray = 1) -> np.ndarray:
    """Return each pixel's difference from its surroundings, in units of their variation.

    Brightness and contrast drop out, and soft tissue counts about as much as the skull.
    `scale` widens the surroundings, for an image that is enlarged by so much.
    """
    roots = np.sqrt(images, dtype=np.float32)
    band = roots - blur(roots, 1.5 * scale)
    variation = np.sqrt(blur(band * band, 1.5 * scale))
    return band / (variation + 0.1 * variation.mean(axis=(1, 2), keepdims=True) + 1e-3)


def head_mask(thumbnails: np.ndarray) -> np.ndarray:
    """Mark the pixels that have something brighter than the background on all four sides."""
    n, size = thumbnails.shape[:2]
    ordered = np.sort(thumbnails.reshape(n, size**2), kind="stable")
    background, top = ordered[:, size**2 // 20], ordered[:, -(size**2) // 200]
    # Well above the noise of the air, which a turned copy's black corners would lie below.
    bright = thumbnails > np.maximum(background + 0.27 * (top - background), _DARK)[:, None, None]
    inside = np.ones_like(bright)
    for axis in (1, 2):
        inside &= np.logical_or.accumulate(bright, axis)
        inside &= np.flip(np.logical_or.accumulate(np.flip(bright, axis), axis), axis)
    return inside


def whitened(
    describe: Callable[[np.ndarray], np.ndarray],
    items: np.ndarray,
    ridge: float,
    dimensions: int,
    *,
    centre: bool = False,
) -> np.ndarray:
    """Describe each item by a unit vector in which whatever many of them share counts for little.

    All heads are alike, so what tells one from another is what few of them have. A direction is
    shrunk once its squared lengths, summed over the items, pass `ridge`. The columns start with
    the direction that varies most.
    """
    sample = unit_rows(in_tiles(describe, items[evenly(len(items), _SAMPLE)])).astype(np.float64)
    mean = sample.mean(axis=0) * centre
    sample = unit_rows(sample - mean)
    if len(sample) < sample.shape[1]:  # The smaller of the two products is the quicker.
        variances, weights = np.linalg.eigh(sample @ sample.T)
        axes = sample.T @ weights / np.sqrt(variances.clip(1e-6))
    else:
        variances, axes = np.linalg.eigh(sample.T @ sample)
    axes /= np.sqrt(variances.clip(0) + ridge * len(sample) / len(items))
    matrix, offset = axes[:, ::-1][:, :dimensions].astype(np.float32), mean.astype(np.float32)
    return in_tiles(lambda tile: unit_rows((unit_rows(describe(tile)) - offset) @ matrix), items)


def evenly(count: int, most: int) -> np.ndarray:
    """Choose at most `most` of `count` rows, evenly spaced."""
    chosen = min(count, most)
    return (2 * np.arange(chosen) + 1) * count // (2 * chosen)
