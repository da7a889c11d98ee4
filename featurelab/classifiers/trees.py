"""One Gini tree, and a random forest of them, on binned features."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.threads import worker_threads
from featurelab.classifiers.gini import grow_gini
from featurelab.classifiers.nodes import Nodes
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet


class _Voting(Member):
    """Fitted `trees_`, whose leaves hold each class's share."""

    trees_: Nodes
    random_state: Seed

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        return np.random.default_rng(
            seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        )

    def _proba(self, X: NDArray) -> NDArray:
        return self.trees_.scores(X, len(self.classes_))

    def onnx_output(self, features: Any) -> str:
        """Add the trees to the graph of an export's `features`, and return the probabilities."""
        shares = self.trees_._replace(values=self.trees_.values / len(self.trees_.roots))
        return shares.onnx_scores(features, len(self.classes_))


@dataclass(eq=False, repr=False)
class Tree(_Voting):
    """One Gini tree, grown best split first.

    Parameters
    ----------
    max_splits : int, default=100
        The most splits in the whole tree.
    min_weight_fraction_leaf : float, default=0.0
        The smallest share of the rows' weight that a leaf may hold.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    random_state : int, RandomState or None, default=0
        Breaks ties between splits.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    trees_ : Nodes
        Flat arrays, with thresholds in the columns' own units.

    See Also
    --------
    BaggedTrees, BoostedTrees : Many trees, which are usually more accurate.

    References
    ----------
    .. [1] L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression
       Trees", Wadsworth, 1984.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import Tree
    >>> X, y = load_wine(return_X_y=True)
    >>> model = Tree(max_splits=4).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.8
    True
    """

    max_splits: int = 100
    min_weight_fraction_leaf: float = 0.0
    class_weight: ClassWeight = None
    random_state: Seed = 0

    def _fit(self, data: TrainingSet) -> None:
        check_count("max_splits", self.max_splits, 1)
        check_number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5)
        (edges, bins), weights = data.binned, data.each_weight(self.class_weight)
        most_splits = min(int(self.max_splits), len(weights))
        limits = len(bins), most_splits, self.min_weight_fraction_leaf * weights.sum()
        tree = grow_gini(bins, len(edges) + 1, data.codes, weights, *limits, self._generator())
        self.trees_ = Nodes.join([tree], edges)


@dataclass(eq=False, repr=False)
class BaggedTrees(_Voting):
    """A random forest of full trees.

    Parameters
    ----------
    n_estimators : int, default=30
        How many trees vote.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features each split tries: by name, as a count or as a share. None is all.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    random_state : int, RandomState or None, default=0
        Draws each tree's rows, and each split's features.
    n_jobs : int, default=None
        Threads for fitting. None is every free core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    trees_ : Nodes
        Flat arrays, with thresholds in the columns' own units.

    See Also
    --------
    BoostedTrees : Trees that each correct those before.

    References
    ----------
    .. [1] L. Breiman, "Random forests", Machine Learning 45(1), 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import BaggedTrees
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BaggedTrees().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_estimators: int = 30
    max_features: str | float | None = "sqrt"
    class_weight: ClassWeight = None
    random_state: Seed = 0
    n_jobs: int | None = None

    def _fit(self, data: TrainingSet) -> None:
        check_count("n_estimators", self.n_estimators, 1)
        (edges, bins), weights = data.binned, data.each_weight(self.class_weight)
        n_rows, ends = len(weights), weights.cumsum()
        limits = self._n_tried(len(bins)), n_rows, 0.0

        def grow(rng: np.random.Generator) -> tuple[NDArray, ...]:
            # A row's weight is its chance of being drawn. Sorted draws are found the quickest.
            drawn = ends[:-1].searchsorted(np.sort(rng.random(n_rows)) * ends[-1], "right")
            times = np.bincount(drawn, minlength=n_rows).astype(float)
            return grow_gini(bins, len(edges) + 1, data.codes, times, *limits, rng)

        with worker_threads(self.n_jobs) as pool:
            generators = self._generator().spawn(self.n_estimators)
            trees = list((map if data.is_small else pool.map)(grow, generators))
        self.trees_ = Nodes.join(trees, edges)

    def _n_tried(self, n_features: int) -> int:
        wanted = self.max_features
        named = {"sqrt": math.sqrt(n_features), "log2": math.log2(n_features), None: n_features}
        if isinstance(wanted, Integral):
            count, valid = float(wanted), int(wanted) >= 1
        elif isinstance(wanted, Real):
            count, valid = float(wanted) * n_features, 0 < float(wanted) <= 1
        else:
            valid = isinstance(wanted, str | None) and wanted in named
            count = named[wanted] if valid else 0
        require("max_features", wanted, valid, '"sqrt", "log2", a count, or a share up to 1')
        return max(1, int(count))
