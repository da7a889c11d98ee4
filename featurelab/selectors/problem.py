"""Training rows in the form that the objectives and guides share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.utils.sparsefuncs import mean_variance_axis

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, group_codes, make_splits
from featurelab.base.tasks import Task
from featurelab.selectors.rows import TrainingRows
from featurelab.selectors.workers import blocks, map_threads

#: Standard scores are clipped here, so that a few outliers can't make a column look useful.
CLIP = 2.5
#: A range of this many interquartile ranges is more than clipping mends.
_WILD_RANGE = 200
_MAX_DENSE_CELLS = 2**30
_SCREENED_COLUMNS = 8192


@dataclass(frozen=True, eq=False)
class Problem:
    """Standardised features with their target.

    Attributes
    ----------
    columns : float32 ndarray of shape (n_features, n_samples)
        One row a feature, since selection takes features apart far more often than samples.
    targets : float32 ndarray of shape (n_targets, n_samples)
        The centred quantity, or centred class indicators that weigh rare classes up.
    classes : ndarray of shape (n_samples,)
        Class numbers, or the quartiles of a quantity.
    groups : ndarray of shape (n_samples,)
    features : ndarray of shape (n_features,)
        Which column of X each row of `columns` is.
    weights : float32 ndarray of shape (n_samples,)
        Each row's weight. Over the whole table, their mean is one.
    forced : float32 ndarray of shape (n_forced, n_samples)
        Features that go with every subset. They are not among `columns`.
    task : {"classification", "regression"}
    """

    columns: NDArray[np.float32]
    targets: NDArray[np.float32]
    classes: NDArray[np.intp]
    groups: NDArray[np.intp]
    features: NDArray[np.intp]
    weights: NDArray[np.float32]
    forced: NDArray[np.float32]
    task: Task

    @classmethod
    def build(
        cls,
        rows: TrainingRows,
        clip: bool = True,
        threads: int = 1,
        screening: bool = False,
        by_rank: bool = False,
    ) -> Self:
        """Standardise the columns, after screening them if asked to, and encode the target.

        With `by_rank`, only the order of each column's values counts.
        """
        (targets, classes), n_rows = rows.encoded(), len(rows.y)
        codes = group_codes(rows.groups, n_rows)
        if len(np.unique(codes * n_rows + classes)) == classes.max() + 1:
            raise InputError(
                f"No class has two groups or rows among these {n_rows} sample(s), so no subset "
                "can be tried on held-out rows. Check y and groups."
            )
        weights = np.ones(n_rows) if rows.weights is None else rows.weights / rows.weights.mean()
        kept = np.arange(rows.X.shape[1])
        if screening:
            kept = screen(rows.X, centred(targets, weights) * weights.astype(np.float32))
        kept = np.setdiff1d(kept, rows.forced)
        X = rows.X if len(kept) == rows.X.shape[1] else rows.X[:, kept]
        columns, forced = (
            _standardise(A, clip, by_rank, threads) for A in (X, rows.X[:, rows.forced])
        )
        # The floor keeps the weights' inverses, and their squares, within single precision.
        weights = np.maximum(weights, 1e-9).astype(np.float32)
        return cls(columns, targets, classes, codes, kept, weights, forced, rows.task)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def n_samples(self) -> int:
        return len(self.classes)

    @property
    def n_forced(self) -> int:
        return len(self.forced)

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    @property
    def balanced_weights(self) -> NDArray[np.float64]:
        """The rows' weights, changed so that a class counts as the square root of its total."""
        return self.weights / np.sqrt(np.bincount(self.classes, self.weights))[self.classes]

    def joined(self) -> Self:
        """Make the forced features the first of the ordinary ones, with the number -1."""
        if not self.n_forced:
            return self
        columns = np.vstack([self.forced, self.columns])
        features = np.r_[np.full(self.n_forced, -1), self.features]
        return replace(self, columns=columns, features=features, forced=self.forced[:0])

    def with_features(self, features: NDArray[np.intp]) -> Self:
        """Keep these features, in this order."""
        return replace(self, columns=self.columns[features], features=self.features[features])

    def varying(self) -> Self:
        """Drop the constant features, unless all are."""
        kept = np.flatnonzero(self.columns.any(axis=1))
        return self.with_features(kept) if 0 < len(kept) < self.n_features else self

    def with_rows(self, rows: NDArray[np.intp]) -> Self:
        """Keep these rows. The scaling stays that of the whole."""
        by_row = ("columns", "targets", "classes", "groups", "weights", "forced")
        return replace(self, **{name: getattr(self, name).take(rows, axis=-1) for name in by_row})

    def sample(self, n_rows: int, rng: np.random.Generator) -> Self:
        """Keep at most `n_rows` rows, and rare classes whole where they fit."""
        if self.n_samples <= n_rows:
            return self
        order = rng.permutation(self.n_samples)
        turn = pd.Series(self.classes[order]).groupby(self.classes[order]).cumcount().to_numpy()
        pace = np.sqrt(np.bincount(self.classes))[self.classes[order]]
        return self.with_rows(np.sort(order[np.argsort(turn / pace, kind="stable")[:n_rows]]))

    def splits(self, cv: Any, seed: int) -> list[Split]:
        """Return folds that keep groups whole."""
        return make_splits(cv, self.classes, self.groups, seed)


def centred(values: NDArray[np.float32], weights: NDArray) -> NDArray[np.float32]:
    """Take its weighted mean from each row of `values`."""
    return values - (values @ (weights / weights.sum()).astype(np.float32))[:, None]


def screen(X: Any, targets: NDArray[np.float32]) -> NDArray[np.intp]:
    """Return all the columns or, of a very wide table, those that best follow the targets."""
    limit = _SCREENED_COLUMNS
    if sparse.issparse(X):
        limit = min(limit, _MAX_DENSE_CELLS // (4 * X.shape[0]))
    if X.shape[1] <= limit:
        return np.arange(X.shape[1])
    variance = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    # The second term removes what rounding leaves of each column's mean.
    products = targets @ X - np.outer(targets.sum(axis=1), np.asarray(X.mean(axis=0)))
    strength = (products**2).sum(axis=0) / np.where(variance > 0, variance, np.inf)
    return np.sort(np.argsort(-strength, kind="stable")[:limit])


def _standardise(X: Any, clip: bool, by_rank: bool, threads: int) -> NDArray[np.float32]:
    if sparse.issparse(X):
        if X.shape[0] * X.shape[1] > _MAX_DENSE_CELLS:
            raise InputError(
                f"This sparse matrix of shape {X.shape} has over {_MAX_DENSE_CELLS:,} cells once "
                "dense. Leave the aids on, which screen its columns, or pass fewer columns."
            )
        X = X.tocsc()
    columns = np.empty(X.shape[::-1], np.float32)

    def fill(part: slice) -> None:
        block = X[:, part].toarray() if sparse.issparse(X) else X[:, part]
        if by_rank:
            block = _normal_scores(block)
        elif clip and (swamped := _is_swamped(block)).any():
            block = block.copy()
            block[:, swamped] = _normal_scores(block[:, swamped])
        # Shifted in the input's precision, so that a large offset costs no digits and a
        # constant column becomes exactly zero.
        block = block - block[0]
        span = np.abs(block).max(axis=0)
        block /= np.where(span > 0, span, 1)
        out = columns[part]
        out[:] = block.T
        _to_unit_variance(out)
        if clip:
            _to_unit_variance(np.clip(out, -CLIP, CLIP, out=out))

    map_threads(fill, blocks(X.shape[1], max(16, 2**17 // X.shape[0])), threads)
    return columns


def _is_swamped(block: NDArray) -> NDArray[np.bool_]:
    """Tell in which columns a few wild values, such as -9999, leave the rest no variance."""
    sample = np.sort(block[:: max(1, len(block) // 64)], axis=0)
    middle = sample[3 * len(sample) // 4] - sample[len(sample) // 4]
    return (middle > 0) & (middle < np.ptp(block, axis=0) / _WILD_RANGE)


def _normal_scores(block: NDArray) -> NDArray:
    return ndtri(rankdata(block, axis=0) / (len(block) + 1))


def _to_unit_variance(rows: NDArray[np.float32]) -> None:
    rows -= rows.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.vecdot(rows, rows) / rows.shape[1])[:, None]
    rows /= np.where(deviation > 0, deviation, 1)
