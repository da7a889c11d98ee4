"""Trees, grown by scikit-learn on binned features."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.checks import check_count
from featurelab.base.threads import thread_count
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet


class _Voting(Member):
    """Fitted `estimator_`: trees grown on bin numbers, with thresholds put back in raw units."""

    def _grow(self, estimator: Any, data: TrainingSet, class_weight: ClassWeight) -> None:
        edges, bins = data.binned
        self.estimator_ = estimator.fit(bins, data.codes, data.row_weights(class_weight))
        self.trees_ = getattr(estimator, "estimators_", [estimator])
        for tree in (fitted.tree_ for fitted in self.trees_):
            splits = tree.children_left >= 0
            tree.threshold[splits] = edges[tree.threshold[splits].astype(int), tree.feature[splits]]

    def _proba(self, X: NDArray) -> NDArray:
        return reduce(np.add, (tree.predict_proba(X, check_input=False) for tree in self.trees_))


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
    estimator_ : DecisionTreeClassifier
        With its thresholds in the columns' own units.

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
        tree = DecisionTreeClassifier(
            max_leaf_nodes=self.max_splits + 1,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            random_state=self.random_state,
        )
        self._grow(tree, data, self.class_weight)


@dataclass(eq=False, repr=False)
class BaggedTrees(_Voting):
    """A random forest of full trees.

    Parameters
    ----------
    n_estimators : int, default=30
        How many trees vote.
    max_features : "sqrt", int or float, default="sqrt"
        How many features each split tries.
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
    estimator_ : RandomForestClassifier
        With its thresholds in the columns' own units.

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
    max_features: str | float = "sqrt"
    class_weight: ClassWeight = None
    random_state: Seed = 0
    n_jobs: int | None = None

    def _fit(self, data: TrainingSet) -> None:
        forest = RandomForestClassifier(
            self.n_estimators,
            max_features=self.max_features,
            random_state=self.random_state,
            n_jobs=1 if data.is_small else thread_count(self.n_jobs),
        )
        self._grow(forest, data, self.class_weight)
