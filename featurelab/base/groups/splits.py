"""Cross-validation splits that keep each group on one side."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils.multiclass import type_of_target

from featurelab.base.errors import InputError

Split = tuple[NDArray[np.intp], NDArray[np.intp]]

_MAX_INTEGER_CLASSES = 20


def is_regression(y: ArrayLike) -> bool:
    """Tell whether `y` is a quantity: fractional, or numbers with under three rows a value."""
    y = np.asarray(y)
    if y.dtype.kind not in "iuf":
        return False
    if y.dtype.kind == "f" and type_of_target(y).startswith("continuous"):
        return True
    return len(np.unique(y)) > max(_MAX_INTEGER_CLASSES, len(y) / 3)


def group_codes(groups: ArrayLike | None, n_rows: int) -> NDArray[np.intp]:
    """Number the groups from zero. Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise InputError(
            f"groups has shape {values.shape}; give one value for each of {n_rows} rows."
        )
    codes, _ = pd.factorize(values)
    if (codes < 0).any():
        raise InputError(f"Row {np.argmin(codes)} has no group; give every row one.")
    return codes


class GroupedFolds(BaseCrossValidator):
    """Shuffled folds that keep groups whole and balance the classes.

    Unlike `StratifiedGroupKFold`, it takes regression targets, classes with fewer rows than
    folds, and no groups at all, and it makes fewer folds where there are too few groups.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, random_state: int | None = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds, which is at most the number of groups."""
        rows = next((v for v in (groups, y) if v is not None), None)
        if rows is None:
            return self.n_splits
        return min(self.n_splits, int(group_codes(groups, len(rows)).max()) + 1)

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Any]:
        n_rows = np.shape(X)[0] if y is None else len(y)
        codes = group_codes(groups, n_rows)
        n_folds = min(self.n_splits, codes.max() + 1)
        if n_folds < 2:
            raise InputError(
                f"Cross-validation needs at least 2 folds and 2 groups; got {self.n_splits} folds "
                f"and {codes.max() + 1} group(s) in {n_rows} sample(s)."
            )
        plain = y is None or np.ndim(y) > 1 or is_regression(y)
        classes = np.zeros(n_rows, dtype=np.intp) if plain else pd.factorize(np.asarray(y))[0]
        fold = _assign(classes, codes, n_folds, np.random.default_rng(self.random_state))[codes]
        for index in range(n_folds):
            yield np.flatnonzero(fold == index)


def _assign(classes: NDArray, codes: NDArray, n_folds: int, rng: np.random.Generator) -> NDArray:
    """Give each group, largest first, to the fold that has least of that group's classes."""
    if codes.max() + 1 == len(codes):
        order = rng.permutation(len(codes))
        order = order[np.argsort(classes[order], kind="stable")]
        fold = np.empty(len(codes), dtype=np.intp)
        fold[codes[order]] = np.arange(len(codes)) % n_folds
        return fold

    counts = np.zeros((codes.max() + 1, classes.max() + 1))
    np.add.at(counts, (codes, classes), 1)
    shares = counts / counts.sum(axis=0)
    order = rng.permutation(len(counts))
    # Sizes within a factor of two count as equal, so that the seed has something to shuffle.
    order = order[np.argsort(-np.log2(counts.sum(axis=1)[order]).astype(int), kind="stable")]
    held = np.zeros((n_folds, counts.shape[1]))
    fold = np.empty(len(counts), dtype=np.intp)
    for group in order:
        # The small constant sends a tie to the emptiest fold, so that no fold stays empty.
        fold[group] = np.argmin(held @ (shares[group] + 1e-12))
        held[fold[group]] += shares[group]
    return fold


def make_splits(
    cv: Any, y: ArrayLike, groups: ArrayLike | None = None, random_state: int | None = 0
) -> list[Split]:
    """Turn `cv` into (train, test) row numbers, and refuse any split that divides a group.

    `cv` is a number of folds, one fold label a row, a scikit-learn splitter, or (train, test)
    pairs.
    """
    y = np.asarray(y)
    codes = group_codes(groups, len(y))
    if cv is None or isinstance(cv, Integral):
        cv = GroupedFolds(5 if cv is None else int(cv), random_state)
    if hasattr(cv, "split"):
        pairs = list(cv.split(np.empty((len(y), 0)), y, groups))
    else:
        pairs = list(cv)
        if pairs and np.isscalar(pairs[0]):
            fold = np.asarray(pairs)
            if len(fold) != len(y) or len(np.unique(fold)) < 2:
                raise InputError(
                    f"cv gives {len(np.unique(fold))} fold(s) over {len(fold)} rows; give each "
                    f"of the {len(y)} rows a fold, and use at least two folds."
                )
            pairs = [(fold != label, fold == label) for label in np.unique(fold)]
    rows = np.arange(len(y))
    splits = [(rows[train], rows[test]) for train, test in pairs]
    for train, test in splits:
        shared = np.intersect1d(codes[train], codes[test])
        if shared.size:
            raise InputError(
                f"cv puts {shared.size} group(s) on both sides of a split, which inflates "
                "accuracy. Pass a number of folds, or folds that keep each group whole."
            )
    return splits
