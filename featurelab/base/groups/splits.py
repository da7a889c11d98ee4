"""Cross-validation splits that keep each group on one side."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import BaseCrossValidator

from featurelab.base.checks import require
from featurelab.base.errors import InputError

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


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


def check_weights(sample_weight: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    """Return one weight a row, or refuse what can't be that."""
    weights = np.asarray(sample_weight)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape}; give one number for each of {n_rows} rows."
        )
    if weights.dtype.kind not in "biuf" or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must hold finite numbers from 0; mend or drop the others.")
    if not weights.any():
        raise InputError("Every sample_weight is zero; give some rows a weight above zero.")
    return weights.astype(np.float64)


class GroupedFolds(BaseCrossValidator):
    """Shuffled folds that keep groups whole and balance the classes.

    Unlike `StratifiedGroupKFold`, it takes regression targets, classes with fewer rows than
    folds, and no groups at all, and it makes fewer folds where there are too few groups.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    random_state : int or None, default=0
        Deals the groups.
    task : {"classification", "regression"}, default="classification"
        Whether `y` holds classes to balance.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self, n_splits: int = 5, random_state: int | None = 0, task: str = "classification"
    ) -> None:
        self.n_splits = n_splits
        self.random_state = random_state
        self.task = task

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
        plain = y is None or np.ndim(y) > 1 or self.task == "regression"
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
    cv: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    random_state: int | None = 0,
    task: str = "classification",
) -> list[Split]:
    """Turn `cv` into (train, test) row numbers, and refuse any split that divides a group.

    `cv` is a number of folds, one fold label a row, a scikit-learn splitter, or (train, test)
    pairs. A number of folds balances the classes, unless `task` is "regression".
    """
    y = np.asarray(y)
    codes = group_codes(groups, len(y))
    if cv is None or isinstance(cv, Integral):
        cv = GroupedFolds(5 if cv is None else int(cv), random_state, task)
    usable = (hasattr(cv, "split") or np.iterable(cv)) and not isinstance(cv, str)
    require("cv", cv, usable, "a number of folds, each row's fold, or a splitter")
    if hasattr(cv, "split"):
        pairs = _ask_splitter(cv, y, groups)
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


def _ask_splitter(cv: Any, y: NDArray, groups: ArrayLike | None) -> list[Any]:
    try:
        return list(cv.split(np.empty((len(y), 0)), y, groups))
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"cv={cv!r} can't split these rows: {error}") from error
