"""Columns that would give the answer away: counters of the rows, and copies of the target."""

import re
from collections.abc import Sequence

import numpy as np

from featurelab.datasets.tables.factors import Factor, first_rows
from featurelab.datasets.tables.targets import Target

_HEAD_ROWS = 24
_MIN_ROWS = 8
_MAX_COUNTERS = 5  # More columns of distinct whole numbers than this are ranks.
_MIN_STEPS = 5  # Fewer values that rise with a quantity may be a treatment that works.


def whole_columns(X: np.ndarray) -> np.ndarray:
    """Return the columns that hold only whole numbers and gaps."""
    head = X[:_HEAD_ROWS]
    columns = np.flatnonzero(~(head > np.floor(head)).any(axis=0))
    if not len(columns):
        return columns
    rest = X[:: 1 + len(X) // 2000, columns]
    return columns[~(rest > np.floor(rest)).any(axis=0)]


def find_counters(X: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return those of the whole `columns` that number the rows, even shuffled or with gaps.

    In a table that was sorted by class, such a column predicts the class.
    """
    if len(X) < _MIN_ROWS or not len(columns):
        return columns[:0]
    # A counter's first values nearly all differ, or at least are in step where it starts again.
    head = X[: 4 * _HEAD_ROWS, columns]
    in_step = (np.abs(np.diff(head, axis=0)) == 1).mean(axis=0) >= 0.9
    likely = columns[in_step | (_tie_shares(head) <= 0.1)]
    return likely[_are_counters(X[:, likely], _surprise(len(columns)))] if len(likely) else likely


def find_nested_counters(X: np.ndarray, columns: np.ndarray, groups: np.ndarray) -> list[int]:
    """Return those of the whole `columns` that number the groups, or lesions within them."""
    if groups.max() + 1 < _MIN_ROWS or not len(columns):
        return []
    found = []
    head = X[np.ix_(first_rows(groups)[: 4 * _HEAD_ROWS], columns)]
    for column in columns[_tie_shares(head) == 0]:
        _, first, codes = np.unique(X[:, column], return_index=True, return_inverse=True)
        nested = (groups == groups[first][codes])[~np.isnan(X[:, column])].all()
        if nested and _are_counters(X[np.sort(first), column, None], _surprise(len(columns)))[0]:
            found.append(int(column))
    return found


def find_target_copies(X: np.ndarray, names: Sequence[str], target: Target) -> list[int]:
    """Return the columns that are the target in other codes or units, or a part of it by name."""
    classes = target.task == "classification"
    find = _constant_by_class if classes else _in_order_of
    columns = np.flatnonzero(find(X[: 2 * _HEAD_ROWS], target.codes[: 2 * _HEAD_ROWS]))
    if not len(columns):
        return []
    columns = columns[find(X[:, columns], target.codes)]
    copies = []
    for column in columns:
        known = ~np.isnan(X[:, column])
        counts = np.unique(X[known, column], return_counts=True)[1]
        n_classes = len(np.unique(target.codes[known])) if classes else 0
        # A trait that all of a class share, such as feathers, is a fair feature.
        whole = len(counts) == n_classes if classes else len(counts) >= _MIN_STEPS
        beyond_chance = _information(counts, n_classes) > _surprise(X.shape[1])
        if beyond_chance and (whole or _is_named_after(names[column], target)):
            copies.append(int(column))
    return copies


def tells_target(factor: Factor, name: str, target: Target) -> bool:
    """Tell whether a column of text is the target in other words, finer or coarser."""
    known = factor.codes >= 0 if factor.n_gaps else slice(None)
    codes, classes = factor.codes[known], target.codes[known]
    if target.task == "regression":
        means = np.bincount(codes, target.values[known]) / factor.counts
        return bool(find_target_copies(np.r_[means, np.nan][factor.codes, None], [name], target))
    for cause, effect in ((codes, classes), (classes, codes)):
        # The first rows nearly always show that it doesn't.
        follows = _settles(cause[:1000], effect[:1000]) and _settles(cause, effect)
        if follows and _information(np.bincount(effect), cause.max() + 1) > _surprise(1):
            return True
    return False


def _settles(cause: np.ndarray, effect: np.ndarray) -> bool:
    return bool((effect == effect[first_rows(cause)[cause]]).all())


def _tie_shares(X: np.ndarray) -> np.ndarray:
    return (np.diff(np.sort(X, axis=0), axis=0) == 0).mean(axis=0)


def _are_counters(X: np.ndarray, surprise: float) -> np.ndarray:
    if len(X) < _MIN_ROWS:
        return np.zeros(X.shape[1], bool)
    steps, gaps = np.diff(X, axis=0), np.diff(np.sort(X, axis=0), axis=0)
    rising, falling, ties = (
        (steps > 0).sum(axis=0),
        (steps < 0).sum(axis=0),
        (gaps == 0).sum(axis=0),
    )
    one_way = (rising * falling == 0) & (ties == 0)
    ordered = (one_way | ((steps == 1).mean(axis=0) >= 0.9)) & (
        np.maximum(rising, falling) > surprise
    )
    # Measurements tie about half as often as they lie one apart.
    packed = (gaps == 1).sum(axis=0) / 2 - 3 * ties > surprise
    return ordered | packed if packed.sum() <= _MAX_COUNTERS else ordered


def _surprise(n_columns: int) -> float:
    """Return the evidence, in nats, that chance seldom gives any of this many columns."""
    return 4 + np.log(n_columns)


def _information(counts: np.ndarray, n_free: int) -> float:
    """Return the nats in a column with these counts of values, less `n_free` of its rows."""
    shares = counts[counts > 0] / counts.sum()
    return -(shares * np.log(shares)).sum() * (counts.sum() - n_free)


def _constant_by_class(X: np.ndarray, classes: np.ndarray) -> np.ndarray:
    order = np.argsort(classes, kind="stable")
    steps = np.diff(X[order], axis=0)[np.diff(classes[order]) == 0]
    return np.count_nonzero(np.abs(steps) > 0, axis=0) == 0


def _in_order_of(X: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    X = X[np.argsort(ranks, kind="stable")]
    rises = ~(np.fmax.accumulate(X) > X).any(axis=0)
    return np.asarray(rises | ~(np.fmin.accumulate(X) < X).any(axis=0))


def _is_named_after(name: str, target: Target) -> bool:
    """Tell whether a name has the target's among its words, or a class's, as `is_glioma` has."""
    classes = np.unique(target.values).tolist() if target.values.dtype.kind == "U" else []

    def words(text: str) -> str:
        return " " + re.sub(r"[\W_]+", " ", text.casefold()) + " "

    return any(words(other) in words(name) for other in [target.name, *classes])
