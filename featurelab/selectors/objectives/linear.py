"""The held-out fit of a ridge regression, from Gram matrices."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_number
from featurelab.base.cholesky import solve_positive
from featurelab.base.groups.splits import Split
from featurelab.base.jit import kernel
from featurelab.base.threads import thread_count
from featurelab.selectors.guides import forward_ridge
from featurelab.selectors.objectives.base import FastObjective, Masks, Scores
from featurelab.selectors.objectives.linear_dual import FEW_ROWS, dual_arguments, explained_by_rows
from featurelab.selectors.objectives.linear_updates import expand, explained_nearby
from featurelab.selectors.problem import Problem
from featurelab.selectors.rows import TrainingRows
from featurelab.selectors.workers import map_threads, shares

_MAX_GRAM_CELLS = 2**27
_MAX_UPDATED = 2600
#: Below this, single precision can't factorise the Gram matrix of duplicate columns.
_MIN_ALPHA = 1e-3


@dataclass(repr=False, eq=False)
class LinearObjective(FastObjective):
    """The cross-validated R² of a ridge regression on the target, or on class indicators.

    Each fold's Gram matrix is kept, so a mask's cost doesn't grow with the number of rows.

    Parameters
    ----------
    alpha : float, default=0.3
        The penalty, relative to a feature's variance, from 0.001. Large values suit few rows.
    cv : int, splitter or (train, test) pairs, default=5
        The folds. They keep groups whole.
    clip : bool, default=True
        Whether to clip standard scores at 2.5.
    random_state : int, default=0
        Seeds the folds.
    n_jobs : int, default=None
        Threads. None is one a core.

    Attributes
    ----------
    n_features_in_ : int
        The length of a mask.
    task_ : {"classification", "regression"}
        How the target was read.

    See Also
    --------
    KNNObjective : Sees features that matter only together.

    References
    ----------
    .. [1] A. Hoerl and R. Kennard, "Ridge regression: biased estimation for nonorthogonal
       problems", Technometrics 12(1), 1970.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featurelab.selectors import LinearObjective
    >>> objective = LinearObjective().fit(*load_iris(return_X_y=True))
    >>> sepal_width, petal_length = objective([[0, 1, 0, 0], [0, 0, 1, 0]])
    >>> bool(petal_length > sepal_width)
    True
    """

    alpha: float = 0.3
    cv: Any = 5
    clip: bool = True
    random_state: int = 0
    n_jobs: int | None = None

    def describe(self) -> str:
        """Name the objective, with its penalty."""
        return f"linear (alpha={self.alpha:g})"

    def for_weighty(self, rows: TrainingRows) -> Self:
        """Return the objective with its folds renumbered, for `rows` without those of no weight."""
        if self.cv is None or isinstance(self.cv, Integral):
            return self
        return replace(self, cv=rows.weighty(rows.splits(self.cv, self.random_state))[1])

    def rank(self, problem: Problem, n_features: int) -> tuple[NDArray[np.intp], int]:
        """Rank by greedy forward selection under the same penalty."""
        check_number("alpha", self.alpha, _MIN_ALPHA, np.inf)
        return forward_ridge(problem, n_features, self.alpha, thread_count(self.n_jobs))

    def _prepare(self, problem: Problem) -> None:
        check_number("alpha", self.alpha, _MIN_ALPHA, np.inf)
        splits = problem.splits(self.cv, self.random_state)
        self._problem, self._splits = problem, splits
        self._anchor: Masks = np.zeros(problem.n_features, bool)
        self._moments: list[NDArray] = []
        self._expansion: list[NDArray] = []
        self._total = sum(float((self._centred(problem.targets, s)[1] ** 2).sum()) for s in splits)
        self._dual = []
        if problem.n_samples <= FEW_ROWS:
            self._dual = dual_arguments(problem, splits, self.alpha)
        elif 2 * len(splits) * problem.n_features**2 <= _MAX_GRAM_CELLS:
            self._moments = _stacked(map_threads(self._fold_moments, splits, self._threads))

    def _fold_moments(self, split: Split) -> tuple[NDArray, ...]:
        train, test = self._centred(self._problem.columns, split)
        train_y, test_y = self._centred(self._problem.targets, split)
        gram = train @ train.T
        gram.flat[:: len(gram) + 1] += self.alpha * train.shape[1]
        products = np.hstack([train_y @ train.T, test_y @ test.T])
        if len(products) > products.shape[1]:
            # Rotating the targets changes no score, and leaves no more of them than columns here.
            products = np.asarray(np.linalg.qr(products, mode="r"))
        train_products, test_products = np.hsplit(products, 2)
        return gram, train_products, test @ test.T, test_products

    def _centred(self, values: NDArray[np.float32], split: Split) -> tuple[NDArray, NDArray]:
        """Return both sides less the training mean, and times the roots of the rows' weights."""
        train, test = (values.take(side, axis=1) for side in split)
        train_weights, test_weights = (self._problem.weights[side] for side in split)
        mean = (train @ train_weights / train_weights.sum())[:, None]
        for side, weights in ((train, train_weights), (test, test_weights)):
            side -= mean
            side *= np.sqrt(weights)
        return train, test

    def focus(self, masks: Masks) -> None:
        """Prepare to score masks near this one by updates, where that is the cheaper way."""
        masks = np.atleast_2d(masks) > 0.5
        size, width = masks[0].sum(), self.n_features_in_
        worthwhile = self._moments and len(masks) == 1 and width <= min(3 * size, _MAX_UPDATED)
        if worthwhile and size > 32 and (masks[0] ^ self._anchor).sum() > size // 8:
            self._anchor, folds = masks[0], list(zip(*self._moments, strict=True))
            self._expansion = _stacked(
                map_threads(lambda f: expand(masks[0], *f), folds, self._threads)
            )

    def scores(self, masks: Masks) -> Scores:
        if self._dual:
            found = explained_by_rows(np.ascontiguousarray(masks), *self._dual)
            return found / max(self._total, 1e-12)
        sizes, changes = masks.sum(axis=1), masks ^ self._anchor
        near = changes.sum(axis=1) < sizes // 2
        # The dual form wins only where it is much the smaller, since it runs in Python.
        direct = ~near & (sizes <= (max(256, 2 * self._problem.n_samples) if self._moments else 0))
        rest = ~(near | direct)
        explained = np.empty(len(masks))
        explained[near] = self._run(explained_nearby, changes[near], self._expansion)
        explained[direct] = self._run(_explained, masks[direct], self._moments)
        explained[rest] = map_threads(self._explained_from_rows, list(masks[rest]), self._threads)
        return explained / max(self._total, 1e-12)

    def _run(self, function: Any, masks: Masks, shared: list[NDArray]) -> Scores:
        parts = shares(len(masks), self._threads)
        found = map_threads(lambda part: function(masks[part], *shared), parts, self._threads)
        return np.concatenate([np.empty(0), *found])

    def _explained_from_rows(self, mask: Masks) -> float:
        """Solve the smaller of the primal and the dual system, with no stored Gram matrix."""
        columns, explained = self._problem.columns[mask], 0.0
        for split in self._splits:
            train, test = self._centred(columns, split)
            train_y, test_y = self._centred(self._problem.targets, split)
            dual = train.shape[1] < len(train)
            gram = train.T @ train if dual else train @ train.T
            gram.flat[:: len(gram) + 1] += self.alpha * train.shape[1]
            solved = solve_positive(gram, train_y.T if dual else train @ train_y.T)
            predicted = (train @ solved if dual else solved).T @ test
            explained += float((predicted * (2 * test_y - predicted)).sum())
        return explained


def _stacked(folds: list[tuple[NDArray, ...]]) -> list[NDArray]:
    return [np.stack(part) for part in zip(*folds, strict=True)]


@kernel
def _explained(
    masks: Masks, grams: NDArray, products: NDArray, test_grams: NDArray, test_products: NDArray
) -> Scores:
    """Return, for each mask, the held-out sum of squares that its ridge weights explain."""
    explained = np.zeros(len(masks))
    for index in range(len(masks)):
        kept = np.flatnonzero(masks[index]).astype(np.uint32)
        weights = np.empty((products.shape[1], len(kept)), np.float32)
        square = np.empty((len(kept), len(kept)), np.float32)
        for fold in range(len(grams)):
            _gather(grams[fold], kept, square)
            factor = np.ascontiguousarray(np.linalg.cholesky(square))
            _gather(test_grams[fold], kept, square)
            for target, w in enumerate(weights):
                for i, feature in enumerate(kept):
                    w[i] = (products[fold, target, feature] - _dot(factor[i], w, i)) / factor[i, i]
                for i in range(len(kept) - 1, -1, -1):
                    value = w[i] = w[i] / factor[i, i]
                    for j in range(i):
                        w[j] -= value * factor[i, j]
                for i, feature in enumerate(kept):
                    fitted = 2 * _dot(square[i], w, i) + square[i, i] * w[i]
                    explained[index] += w[i] * (2 * test_products[fold, target, feature] - fitted)
    return explained


@kernel
def _gather(matrix: NDArray, kept: NDArray, out: NDArray) -> None:
    """Copy the lower triangle of the kept rows and columns."""
    for i in range(len(kept)):
        row = matrix[kept[i]]
        for j in range(i + 1):
            out[i, j] = row[kept[j]]


@kernel
def _dot(a: NDArray, b: NDArray, length: int) -> Any:
    total = np.float32(0)
    for i in range(length):
        total += a[i] * b[i]
    return total
