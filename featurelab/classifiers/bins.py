"""Cutting columns into quantile bins, on which trees grow faster."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

_BLOCK_CELLS = 2**21
_BEYOND_ALL = np.finfo(np.float32).max


def bin_edges(X: NDArray) -> NDArray[np.float32]:
    """Return each column's edges; shape (n_bins - 1, n_features).

    An edge lies midway between two values, so rounding can't move tied rows across it. A column
    with few values gets a bin for each, and its other edges lie beyond all values.
    """
    n_rows, n_features = X.shape
    n_bins = min(int(np.clip(4096 // n_features, 32, 255)), n_rows)  # Narrow tables afford more.
    blocks = gen_batches(n_features, max(1, _BLOCK_CELLS // n_rows))
    return np.vstack([_edges(X[:, block].T, n_bins) for block in blocks]).T.copy()


def _edges(columns: NDArray, n_bins: int) -> NDArray[np.float32]:
    ordered = np.sort(np.ascontiguousarray(columns, dtype=np.float32))
    ranks = np.zeros(ordered.shape, np.int32)
    np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, out=ranks[:, 1:])
    distinct, last = np.empty_like(ordered), ranks[:, -1:]
    np.put_along_axis(distinct, ranks, ordered, axis=1)
    quantiles = np.arange(1, n_bins) * ordered.shape[1] // n_bins
    cuts = np.where(last >= n_bins, ranks[:, quantiles - 1], np.arange(n_bins - 1))
    spare = np.arange(n_bins - 1) >= last
    cuts = np.minimum(cuts, np.maximum(last - 1, 0))
    low, high = (np.take_along_axis(distinct, at, 1) for at in (cuts, np.minimum(cuts + 1, last)))
    middle = low / 2 + high / 2
    edges = np.where(middle < high, middle, low)
    return np.where(spare, _BEYOND_ALL, edges)


def bin_numbers(X: NDArray, edges: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Count how many of its column's edges each value exceeds."""
    bins = np.empty(X.shape, np.uint8)
    for block in gen_batches(len(X), max(1, _BLOCK_CELLS // edges.size)):
        above = X[block, None].astype(np.float32, copy=False) > edges
        above.view(np.uint8).sum(axis=1, dtype=np.uint8, out=bins[block])
    return bins
