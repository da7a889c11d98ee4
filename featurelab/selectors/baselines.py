"""The simple selectors that a search has to beat."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import Ridge, lasso_path

from featurelab.base.checks import check_choice, check_count
from featurelab.base.threads import thread_count
from featurelab.selectors.guides import forward_ridge
from featurelab.selectors.problem import Problem
from featurelab.selectors.rows import TrainingRows
from featurelab.selectors.support import SupportSelector, generator

BASELINES = ("random", "f_test", "mrmr", "l1", "trees", "rfe", "greedy_ridge")


@dataclass(repr=False, eq=False)
class BaselineSelector(SupportSelector):
    """Keep the top of a classic ranking of the features.

    Parameters
    ----------
    method : str, default="f_test"
        "random"; "f_test"; "mrmr" (the F statistic over the mean correlation with those kept);
        "l1" (the order of entry into a lasso path); "trees" (extra-trees importance); "rfe"
        (recursive elimination under a least-squares SVM); or "greedy_ridge" (forward selection).
    max_features : int, default=32
        How many features to keep, where the table has that many that vary.
    random_state : int or None, default=0
        Seeds "random" and "trees".
    include : array-like of names, numbers or booleans, default=None
        Columns to keep whatever their merit. They count toward `max_features`.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds classes or a quantity. In a Pipeline, `featurelab.fit` takes "auto"
        from the last step; otherwise it is read from the values.

    Attributes
    ----------
    support_ : bool ndarray of shape (n_features_in_,)
        The columns that are kept.
    included_ : bool ndarray of shape (n_features_in_,)
        The columns that `include` names.
    task_ : {"classification", "regression"}
        How the target was read.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a data frame.

    See Also
    --------
    featurelab.selectors.SearchSelector : Searches among subsets.

    References
    ----------
    .. [1] C. Ding and H. Peng, "Minimum redundancy feature selection from microarray gene
       expression data", Journal of Bioinformatics and Computational Biology 3(2), 2005.
    .. [2] I. Guyon and others, "Gene selection for cancer classification using support vector
       machines", Machine Learning 46, 2002.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featurelab.evaluation import BaselineSelector
    >>> BaselineSelector("f_test", 2).fit(*load_iris(return_X_y=True)).get_support(indices=True)
    array([2, 3])
    """

    method: str = "f_test"
    max_features: int = 32
    random_state: Any = 0
    _: KW_ONLY
    include: Any = None
    task: str = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Rank the features on these rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,)
            Classes, or a quantity.

        Returns
        -------
        self : object
            The fitted selector.
        """
        check_choice("baseline", self.method, BASELINES)
        check_count("max_features", self.max_features, 1)
        ranking = self._rank(rows := self._validate(X, y))
        chosen = np.r_[rows.forced, ranking[~self.included_[ranking]]][: self.max_features]
        self.support_ = np.isin(np.arange(self.n_features_in_), chosen)
        return self

    def _rank(self, rows: TrainingRows) -> NDArray[np.intp]:
        rng, threads = generator(self.random_state), thread_count()
        if self.method == "random":
            return rng.permutation(self.n_features_in_)
        seed, regression = int(rng.integers(2**31)), rows.task == "regression"
        if self.method == "trees":
            classes = rows.encoded()[1]
            forest = ExtraTreesRegressor if regression else ExtraTreesClassifier
            model = forest(200, max_features="sqrt", random_state=seed, n_jobs=threads)
            importances = model.fit(rows.X, rows.y if regression else classes).feature_importances_
            return np.argsort(-importances, kind="stable")

        problem = Problem.build(rows, False, threads, sparse.issparse(rows.X)).varying()
        columns = problem.features
        size = min(self.max_features - problem.n_forced, problem.n_features)
        if size == problem.n_features or not problem.columns.any():
            return columns
        if self.method == "greedy_ridge":
            return columns[forward_ridge(problem, size, 0.1, threads)[0]]
        if self.method == "l1":
            return columns[_lasso(problem, size)]
        if self.method == "rfe":
            return columns[_eliminate(problem, size)]
        test, y = (f_regression, problem.targets[0]) if regression else (f_classif, problem.classes)
        # A column that gives the target exactly leaves a residual of zero, or just either side.
        with np.errstate(divide="ignore"):
            f_values = np.abs(test(problem.columns.T, y)[0]).clip(max=1e12)
        if self.method == "mrmr":
            return columns[_mrmr(problem.columns, f_values, size)]
        return columns[np.argsort(-f_values, kind="stable")]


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
