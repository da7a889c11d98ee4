"""The most similar among many vectors, without comparing every pair."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from featurelab.datasets.copies.thumbnails import evenly, in_tiles, unit_rows

_BLOCK = 1024
_CELL = 128
_ITERATIONS = 4
_COMPARISONS = 4096
_LEADING = 48


def near_blocks(vectors: np.ndarray, comparisons: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of rows and columns that together hold nearly every pair of similar vectors.

    A few thousand vectors are all compared. More are sorted into cells by k-means, and each meets
    only those in its nearest cells, about `comparisons` in all.
    """
    everything = np.arange(len(vectors))
    if len(vectors) <= 2 * comparisons:
        yield from product(_blocks(everything), repeat=2)
        return
    centres, probes = _centres(vectors), comparisons // _CELL
    home = _nearest_centre(vectors, centres)
    visited = in_tiles(
        lambda tile: np.argpartition(-tile @ centres.T, probes)[:, :probes].astype(np.int32),
        vectors,
    )
    visitors = _by_cell(visited.ravel(), len(centres))
    for visits, members in zip(visitors, _by_cell(home, len(centres)), strict=True):
        yield from product(_blocks(visits // probes), _blocks(members))


def nearest(vectors: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and cosines of each unit vector's `count` nearest that have another label.

    They come in no order. Where there are too few, a row names itself, with a cosine of -inf.
    The leading columns, which should be those that vary most, decide which pairs are compared.
    """
    found = np.repeat(np.arange(len(vectors))[:, None], count, axis=1)
    cosines = np.full(found.shape, -np.inf, np.float32)
    for rows, columns in near_blocks(unit_rows(vectors[:, :_LEADING]), _COMPARISONS):
        scores = vectors[rows] @ vectors[columns].T
        scores[labels[rows, None] == labels[columns]] = -np.inf
        better = scores.max(axis=1) > cosines[rows].min(axis=1)
        rows = rows[better]
        scores = np.hstack([cosines[rows], scores[better]])
        best = np.argpartition(scores, -count)[:, -count:]
        earlier = np.take_along_axis(found[rows], best.clip(max=count - 1), axis=1)
        found[rows] = np.where(best < count, earlier, columns[(best - count).clip(0)])
        cosines[rows] = np.take_along_axis(scores, best, axis=1)
    return np.where(cosines > -np.inf, found, np.arange(len(found))[:, None]), cosines


def _centres(vectors: np.ndarray) -> np.ndarray:
    """Run k-means on the sphere. scikit-learn's would add a second to every load, on import."""
    centres = vectors[evenly(len(vectors), len(vectors) // _CELL)]
    sample = vectors[evenly(len(vectors), 32 * len(centres))]
    for _ in range(_ITERATIONS):
        sums = 1e-3 * centres  # An empty cell stays where it is.
        np.add.at(sums, _nearest_centre(sample, centres), sample)
        centres = unit_rows(sums)
    return centres


def _nearest_centre(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return in_tiles(lambda tile: (tile @ centres.T).argmax(axis=1), vectors)


def _by_cell(cells: np.ndarray, count: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(cells, minlength=count))
    return np.split(np.argsort(cells, kind="stable"), ends[:-1])


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)]
