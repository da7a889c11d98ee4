"""The simple selectors that a search has to beat."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import Ridge, lasso_path
from sklearn.utils import check_scalar

from featurelab.base.checks import check_choice
from featurelab.base.groups.splits import is_regression
from featurelab.base.threads import thread_count
from featurelab.selectors.guides import forward_ridge
from featurelab.selectors.problem import Problem, encode_target, screened_problem
from featurelab.selectors.support import SupportSelector

BASELINES = ("random", "f_test", "mrmr", "l1", "trees", "rfe", "greedy_ridge")


class BaselineSelector(SupportSelector):
    """Keep the top of a classic ranking of the features.

    Parameters
    ----------
    method : str
        "random"; "f_test"; "mrmr" (the F statistic over the mean correlation with those kept);
        "l1" (the order of entry into a lasso path); "trees" (extra-trees importance); "rfe"
        (recursive elimination under a least-squares SVM); or "greedy_ridge" (forward selection).
    max_features : int
    random_state : int or None

    Attributes
    ----------
    support_ : bool ndarray of shape (n_features_in_,)
    """

    def __init__(
        self, method: str = "f_test", max_features: int = 32, random_state: Any = 0
    ) -> None:
        self.method = method
        self.max_features = max_features
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Rank the features on these rows."""
        check_choice("baseline", self.method, BASELINES)
        check_scalar(self.max_features, "max_features", Integral, min_val=1)
        matrix, target = self._validate(X, y)
        size = min(self.max_features, matrix.shape[1])
        self.support_ = np.zeros(matrix.shape[1], bool)
        self.support_[self._rank(matrix, target, size)[:size]] = True
        return self

    def _rank(self, X: Any, y: NDArray, size: int) -> NDArray[np.intp]:
        rng = np.random.default_rng(self.random_state)
        if self.method == "random":
            return rng.permutation(X.shape[1])
        seed, regression = int(rng.integers(2**31)), is_regression(y)
        if self.method == "trees":
            classes = encode_target(y)[1]
            forest = ExtraTreesRegressor if regression else ExtraTreesClassifier
            model = forest(200, max_features="sqrt", random_state=seed, n_jobs=thread_count())
            importances = model.fit(X, y if regression else classes).feature_importances_
            return np.argsort(-importances, kind="stable")

        threads = thread_count()
        columns, problem = screened_problem(
            X, y, None, sparse.issparse(X), clip=False, threads=threads
        )
        size = min(size, len(columns))
        if self.method == "greedy_ridge":
            return columns[forward_ridge(problem, size, 0.1, threads)[0]]
        if self.method == "l1":
            return columns[_lasso(problem, size)]
        if self.method == "rfe":
            return columns[_eliminate(problem, size)]
        f_values = _f_values(problem, regression)
        if self.method == "mrmr":
            return columns[_mrmr(problem.columns, f_values, size)]
        return columns[np.argsort(-f_values, kind="stable")]


def _f_values(problem: Problem, regression: bool) -> NDArray:
    """Return F statistics up to a common factor, and zero for a constant column."""
    if regression:
        basis = problem.targets
    else:
        basis = (problem.classes == np.unique(problem.classes)[:, None]).astype(np.float32)
    basis = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    explained = ((basis @ problem.columns.T) ** 2).sum(axis=0) / problem.n_samples
    return explained / np.maximum(1 - explained, 1e-6)


def _mrmr(columns: NDArray, relevance: NDArray, size: int) -> NDArray[np.intp]:
    kept, redundancy = [relevance.argmax()], np.zeros(len(columns))
    while len(kept) < size:
        redundancy += np.maximum(np.abs(columns @ columns[kept[-1]]) / columns.shape[1], 1e-3)
        merit = relevance / redundancy
        merit[kept] = -1
        kept.append(merit.argmax())
    return np.array(kept)


def _lasso(problem: Problem, size: int) -> NDArray[np.intp]:
    """Weaken the penalty until `size` features are in, and rank them by their weights."""
    Z, targets = problem.columns.T, problem.targets.T
    targets = targets[:, 0] if targets.shape[1] == 1 else np.asfortranarray(targets)
    strongest = np.linalg.norm(problem.targets @ Z, axis=0).max() / len(Z)
    weights = None
    for alpha in max(strongest, 1e-6) * 0.8 ** np.arange(1, 30):
        path = lasso_path(Z, targets, alphas=[alpha], coef_init=weights, precompute=False, tol=1e-3)
        weights = path[1][..., 0]
        strength = np.linalg.norm(np.atleast_2d(weights), axis=0)
        if np.count_nonzero(strength) >= size:
            break
    return np.argsort(-strength, kind="stable")


def _eliminate(problem: Problem, size: int) -> NDArray[np.intp]:
    """Halve the features at first, and then drop a tenth at a time."""
    kept = np.arange(problem.n_features)
    model = Ridge(alpha=0.1 * problem.n_samples)
    while len(kept) > size:
        weights = np.atleast_2d(model.fit(problem.columns[kept].T, problem.targets.T).coef_)
        goal = max(size, int(len(kept) * (0.5 if len(kept) > 8 * size else 0.9)))
        kept = kept[np.argsort(-np.linalg.norm(weights, axis=0), kind="stable")[:goal]]
    return kept
