"""Training rows in the form that the objectives and guides share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, group_codes, is_regression, make_splits
from featurelab.selectors.workers import blocks, spread

#: Standard scores are clipped here, so that a few outliers can't make a column look useful.
CLIP = 2.5
_MAX_DENSE_CELLS = 2**30
_SCREENED_COLUMNS = 8192
_REGRESSION_BINS = 4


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
    """

    columns: NDArray[np.float32]
    targets: NDArray[np.float32]
    classes: NDArray[np.intp]
    groups: NDArray[np.intp]

    @classmethod
    def build(
        cls, X: Any, y: NDArray, groups: ArrayLike | None, clip: bool = True, threads: int = 1
    ) -> Self:
        """Standardise a validated matrix and encode its target."""
        targets, classes = encode_target(y)
        codes = group_codes(groups, len(y))
        if len(np.unique(codes * len(y) + classes)) == classes.max() + 1:
            raise InputError(
                f"No class has two groups or rows among these {len(y)} sample(s), so no subset "
                "can be tried on held-out rows. Check y and groups."
            )
        return cls(_standardise(X, clip, threads), targets, classes, codes)

    @property
    def n_features(self) -> int:
        return len(self.columns)

    @property
    def n_samples(self) -> int:
        return len(self.classes)

    def with_features(self, features: NDArray[np.intp]) -> Self:
        """Keep these features, in this order."""
        return replace(self, columns=self.columns[features])

    def with_rows(self, rows: NDArray[np.intp]) -> Self:
        """Keep these rows. The scaling stays that of the whole."""
        return type(self)(
            self.columns.take(rows, axis=1),
            self.targets.take(rows, axis=1),
            self.classes[rows],
            self.groups[rows],
        )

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


def as_target(y: ArrayLike) -> NDArray:
    """Return one value a row. Numbers that are held as objects become numbers."""
    values = np.ravel(y)
    return pd.Series(values).infer_objects().to_numpy() if values.dtype == object else values


def encode_target(y: NDArray) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Return a problem's `targets` and `classes`."""
    codes, values = pd.factorize(y)
    if (codes < 0).any():
        raise InputError(f"Row {np.argmin(codes)} has no label; give every row one.")
    if len(values) < 2:
        raise InputError(
            f"y has one class ({values[0]}) in {len(y)} sample(s); selection needs at least two."
        )
    if is_regression(y):
        targets = (y - y.mean())[None] / y.std()
        edges = np.quantile(y, np.arange(1, _REGRESSION_BINS) / _REGRESSION_BINS)
        # Both sides, so that a value which fills several quartiles is a class of its own.
        codes = pd.factorize(np.searchsorted(edges, y) + np.searchsorted(edges, y, "right"))[0]
    else:
        share = np.bincount(codes)[:, None] / len(y)
        # Halfway, in the logarithm, between weighing rows alike and weighing classes alike.
        targets = ((codes == np.arange(len(values))[:, None]) - share) / share**0.25
        targets = targets[:1] if len(values) == 2 else targets
    return targets.astype(np.float32), codes


def screened_problem(
    X: Any, y: NDArray, groups: ArrayLike | None, screening: bool = True, **options: Any
) -> tuple[NDArray[np.intp], Problem]:
    """Return the columns that pass `screen`, and their problem. `options` are `build`'s."""
    kept = screen(X, y) if screening else None
    if kept is None:
        return np.arange(X.shape[1]), Problem.build(X, y, groups, **options)
    return kept, Problem.build(X[:, kept], y, groups, **options)


def screen(X: Any, y: NDArray) -> NDArray[np.intp] | None:
    """Return the columns of a very wide table that best follow `y`, or None to keep them all."""
    limit = _SCREENED_COLUMNS
    if sparse.issparse(X):
        limit = min(limit, _MAX_DENSE_CELLS // (4 * X.shape[0]))
    if X.shape[1] <= limit:
        return None
    variance = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    targets = encode_target(y)[0].astype(X.dtype)
    # The second term removes what rounding leaves of each column's mean.
    products = targets @ X - np.outer(targets.sum(axis=1), np.asarray(X.mean(axis=0)))
    strength = (products**2).sum(axis=0) / np.where(variance > 0, variance, np.inf)
    return np.sort(np.argsort(-strength, kind="stable")[:limit])


def _standardise(X: Any, clip: bool, threads: int) -> NDArray[np.float32]:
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

    spread(fill, blocks(X.shape[1], max(16, 2**17 // X.shape[0])), threads)
    return columns


def _to_unit_variance(rows: NDArray[np.float32]) -> None:
    rows -= rows.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.vecdot(rows, rows) / rows.shape[1])[:, None]
    rows /= np.where(deviation > 0, deviation, 1)
