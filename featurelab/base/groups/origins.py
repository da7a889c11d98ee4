"""Which patient each row of extracted features came from, and whether a network trained on it.

An attribute would be lost at the first `np.asarray`, scaler or data frame. So this process keeps
a sketch of each matrix that an extractor returned, and recognises the values themselves.
"""

import threading
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featurelab.base.groups.sketches import (
    FEWEST_ROWS,
    Sketch,
    column_orders,
    matrix_key,
    row_hashes,
    sought_cells,
)
from featurelab.base.timed import TIMED_THREADS

_MOST_BYTES = 2**25
_MOST_MATRICES = 256


class Origins(NamedTuple):
    """Each row's group, or None where that is unknown, and whether a network trained on it.

    `repeats` tells whether any group has several rows, here or in the matrix that these came from.
    """

    groups: NDArray[np.object_]
    memorised: NDArray[np.bool_]
    repeats: bool

    @property
    def known(self) -> NDArray[np.bool_]:
        """Which rows have a group."""
        return ~pd.isna(self.groups)

    def take(self, rows: NDArray) -> "Origins":
        """Return those of some rows."""
        return Origins(self.groups[rows], self.memorised[rows], self.repeats)


_Record = tuple[Sketch, Origins]
_records: OrderedDict[int, _Record] = OrderedDict()
_lock = threading.Lock()


class Features(np.ndarray):
    """Extracted features. Their parts are sketched too, and a pickle takes their origins along."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape != self.shape:  # A sum or a product is no longer these features.
            return array[()] if return_scalar else array.view(np.ndarray)
        return super().__array_wrap__(array, context, return_scalar)

    def __getitem__(self, key: Any) -> Any:
        part = np.asarray(self)[key]
        if np.ndim(part) != 2 or len(part) < FEWEST_ROWS or not part.size:
            return part
        if isinstance(key, tuple) and isinstance(key[0], slice) and key[0] == slice(None):
            return part.view(Features)  # Whole columns are recognised as they are.
        if (origins := find_origins(self)) is None:
            return part
        rows = np.broadcast_to(np.arange(len(self), dtype=np.int32)[:, None], self.shape)[key]
        return _remember(part, origins.take(rows[:, 0])) if (rows[:, 0] == rows.T).all() else part

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _remember, (np.asarray(self), find_origins(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def mark(
    features: NDArray, groups: ArrayLike | None = None, memorised: ArrayLike | None = None
) -> NDArray:
    """Remember where an extractor's rows came from, and return them.

    Parameters
    ----------
    features : ndarray of shape (n_images, n_features)
        What `transform` is about to return.
    groups : array-like of shape (n_images,), default=None
        Each image's patient, if the images carry one.
    memorised : array-like of bool, of shape (n_images,), default=None
        Which images the extractor was trained on.
    """
    names, seen = np.full(len(features), None), np.zeros(len(features), bool)
    if groups is not None:
        names[:] = groups
    if memorised is not None:
        seen[:] = memorised
    return _remember(features, Origins(names, seen, _has_repeats(names)))


def carry(features: Any, *sources: Any) -> Any:
    """Return `features`, computed row by row from `sources`, with those rows' origins."""
    if not isinstance(features, np.ndarray) or len(features) < FEWEST_ROWS:
        return features
    found = [origins for source in sources if (origins := find_origins(source)) is not None]
    if not found:
        return features
    fullest = max(found, key=lambda origins: origins.known.sum())
    memorised = np.any([origins.memorised for origins in found], axis=0)
    return _remember(features, fullest._replace(memorised=memorised))


def find_origins(X: Any) -> Origins | None:
    """Recognise a table's rows among what the extractors of this process have returned."""
    if not _records or TIMED_THREADS.get() or (table := _as_matrix(X)) is None:
        return None
    with _lock:
        records = list(reversed(_records.values()))  # The latest word on a row's group counts.
    with np.errstate(all="ignore"):
        matches = _by_rows(table, records)
        if not matches or (np.max([rows for _, rows in matches], axis=0) < 0).any():
            matches = _by_columns(table, records) or matches or _by_cells(table, records)
    if not matches:
        return None
    groups, memorised = np.full(len(table), None), np.zeros(len(table), bool)
    for (_, origins), rows in reversed(matches):
        named = (rows >= 0) & origins.known[rows]
        groups[named] = origins.groups[rows[named]]
        memorised |= (rows >= 0) & origins.memorised[rows]
    with _lock:
        for (sketch, origins), _ in reversed(matches):
            if (key := _key(sketch.key, origins)) in _records:
                _records.move_to_end(key)
    repeats = any(origins.repeats for (_, origins), _ in matches) or _has_repeats(groups)
    return Origins(groups, memorised, repeats)


def _remember(features: NDArray, origins: Origins | None) -> NDArray:
    plain = np.asarray(features)
    if origins is None or TIMED_THREADS.get() or _as_matrix(plain) is None:
        return plain
    key = _key(matrix_key(plain), origins)
    with np.errstate(all="ignore"):
        sketch = known[0] if (known := _records.get(key)) else Sketch(plain)
    with _lock:
        _records[key] = sketch, origins
        _records.move_to_end(key)
        total = sum(kept.n_bytes for kept, _ in _records.values())
        while len(_records) > _MOST_MATRICES or (total > _MOST_BYTES and len(_records) > 1):
            total -= _records.popitem(last=False)[1][0].n_bytes
    return plain.view(Features) if origins.known.any() or origins.memorised.any() else plain


def _key(matrix: int, origins: Origins) -> int:
    return hash((matrix, origins.memorised.tobytes(), origins.known.any()))


def _as_matrix(X: Any) -> NDArray | None:
    if isinstance(X, pd.DataFrame):
        X = X.select_dtypes(np.floating)
    is_rows = isinstance(X, list) and X and isinstance(X[0], np.ndarray | list)
    if is_rows and np.ndim(X[0]) == 1 and all(np.shape(row) == np.shape(X[0]) for row in X):
        X = np.array(X)
    if len(getattr(X, "shape", ())) != 2 or not hasattr(X, "__array__"):
        return None
    matrix = np.asarray(X)
    return matrix if matrix.size and matrix.dtype.kind == "f" else None


def _has_repeats(groups: NDArray) -> bool:
    known = groups[~pd.isna(groups)]
    return len(set(known)) < len(known)


_Matches = list[tuple[_Record, NDArray[np.intp]]]


def _by_rows(X: NDArray, records: list[_Record]) -> _Matches:
    """Find unchanged rows, in any order and company."""
    alike = [record for record in records if record[0].shape[1] == X.shape[1]]
    hashes = row_hashes(X) if alike else np.empty(0, np.uint64)
    return _acquit([(record, record[0].find_rows(hashes)) for record in alike])


def _by_cells(X: NDArray, records: list[_Record]) -> _Matches:
    """Find a few of the rows, where both rows and columns have been picked."""
    if (cells := sought_cells(X)) is None:
        return []
    return _acquit([(record, record[0].find_cells(cells)) for record in records])


def _acquit(matches: _Matches) -> _Matches:
    """Keep real matches. Values that an untrained network gives too owe nothing to training."""
    matches = [(record, rows) for record, rows in matches if (rows >= 0).any()]
    free = np.any([(rows >= 0) & ~origins.memorised[rows] for (_, origins), rows in matches], 0)
    return [
        (record, np.where(free & record[1].memorised[rows], -1, rows)) for record, rows in matches
    ]


def _by_columns(X: NDArray, records: list[_Record]) -> _Matches:
    """Find all of a matrix's rows in their order, after selection, scaling, joining or PCA."""
    alike = [record for record in records if record[0].shape[0] == len(X)]
    if not alike or len(X) < FEWEST_ROWS:
        return []
    orders = set(column_orders(X))
    untrained = [sketch for sketch, origins in alike if not origins.memorised.any()]
    # A trained network's first stages are often a frozen one's, so they are no evidence.
    trained_orders = orders.difference(*(sketch.orders for sketch in untrained))
    found = []
    for sketch, origins in alike:
        sought = trained_orders if origins.memorised.any() else orders
        if 2 * len(sought & sketch.orders) >= max(1, min(len(orders), len(sketch.orders))):
            found.append((sketch, origins))
    if not found:
        found = [record for record in alike if record[0].has_component(X[:, 0].astype(float))]
        found = [record for record in found if record[0] in untrained] or found
    return [(record, np.arange(len(X))) for record in found]
