"""One Gini tree, and forests of them, on binned features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.threads import worker_threads
from featurelab.classifiers.gini import Rules, grow_gini
from featurelab.classifiers.nodes import Nodes
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet


class _Voting(Member):
    """Fitted `trees_`, whose leaves hold each class's share."""

    trees_: Nodes
    random_state: Seed

    def _grow(
        self,
        data: TrainingSet,
        rules: Rules,
        weigh: Callable[[np.random.Generator], NDArray[np.float64]],
        n_trees: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        """Grow each tree on the rows' weights that `weigh` gives it."""
        (edges, bins), seed = data.binned, self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)

        def grow(rng: np.random.Generator) -> tuple[NDArray, ...]:
            return grow_gini(bins, len(edges) + 1, data.codes, weigh(rng), rules, rng)

        with worker_threads(n_jobs) as pool:
            generators = np.random.default_rng(seed).spawn(n_trees)
            trees = list((map if data.is_small else pool.map)(grow, generators))
        self.trees_ = Nodes.join(trees, edges)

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
        weights = data.each_weight(self.class_weight)
        least_weight = self.min_weight_fraction_leaf * weights.sum()
        rules = Rules(data.X.shape[1], min(int(self.max_splits), len(weights)), least_weight)
        self._grow(data, rules, lambda rng: weights)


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
        (n_rows, n_features), ends = data.X.shape, data.each_weight(self.class_weight).cumsum()

        def draw(rng: np.random.Generator) -> NDArray[np.float64]:
            # A row's weight is its chance of being drawn. Sorted draws are found the quickest.
            drawn = ends[:-1].searchsorted(np.sort(rng.random(n_rows)) * ends[-1], "right")
            return np.bincount(drawn, minlength=n_rows).astype(np.float64)

        rules = Rules(self._n_tried(n_features), n_rows)
        self._grow(data, rules, draw, self.n_estimators, self.n_jobs)

    def _n_tried(self, n_features: int) -> int:
        wanted, count = self.max_features, 0.0
        if wanted is None:
            count = n_features
        elif isinstance(wanted, str):
            named = {"sqrt": math.sqrt(n_features), "log2": max(1, math.log2(n_features))}
            count = named.get(wanted, 0)
        elif isinstance(wanted, Integral):
            count = int(wanted)
        elif isinstance(wanted, Real) and float(wanted) <= 1:
            count = float(wanted) * n_features
        require("max_features", wanted, count > 0, '"sqrt", "log2", a count, or a share up to 1')
        return max(1, int(count))


@dataclass(eq=False, repr=False)
class ExtraTrees(_Voting):
    """`RankedMix`'s trees, each on all the rows, which cut the columns that they try at random.

    A leaf weighs at least as much as `least_rows` rows do on average.
    """

    n_estimators: int = 100
    least_rows: int = 2
    random_state: Seed = 0
    n_jobs: int | None = None

    def _fit(self, data: TrainingSet) -> None:
        (n_rows, n_features), weights = data.X.shape, data.each_weight(None)
        least_weight = self.least_rows * weights.mean()
        rules = Rules(math.isqrt(n_features), n_rows, least_weight, random_cuts=True)
        self._grow(data, rules, lambda rng: weights, self.n_estimators, self.n_jobs)
