"""Trees, grown by scikit-learn on binned features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.threads import thread_count
from featurelab.classifiers.training import Member, TrainingSet


class _Voting(Member):
    """Fitted `estimator_`: trees grown on bin numbers, with thresholds put back in raw units."""

    def _grow(self, estimator: Any, data: TrainingSet, class_weight: Any) -> None:
        edges, bins = data.binned
        self.estimator_ = estimator.fit(bins, data.codes, data.row_weights(class_weight))
        self.trees_ = getattr(estimator, "estimators_", [estimator])
        for tree in (fitted.tree_ for fitted in self.trees_):
            splits = tree.children_left >= 0
            tree.threshold[splits] = edges[tree.threshold[splits].astype(int), tree.feature[splits]]

    def _proba(self, X: NDArray) -> NDArray:
        rows = X.astype(np.float32, copy=False)
        return sum(tree.predict_proba(rows, check_input=False) for tree in self.trees_)


class Tree(_Voting):
    """One Gini tree, grown best split first.

    Parameters
    ----------
    max_splits : int
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None
    """

    def __init__(
        self, max_splits: int = 100, class_weight: Any = None, random_state: Any = 0
    ) -> None:
        self.max_splits = max_splits
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, data: TrainingSet) -> None:
        leaves = self.max_splits + 1
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=self.random_state)
        self._grow(tree, data, self.class_weight)


class BaggedTrees(_Voting):
    """A random forest of full trees.

    Parameters
    ----------
    n_estimators : int
    max_features : "sqrt", int or float
        How many features each split tries.
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting; by default every free core.
    """

    def __init__(
        self,
        n_estimators: int = 30,
        max_features: Any = "sqrt",
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, data: TrainingSet) -> None:
        forest = RandomForestClassifier(
            self.n_estimators,
            max_features=self.max_features,
            random_state=self.random_state,
            n_jobs=thread_count(self.n_jobs),
        )
        self._grow(forest, data, self.class_weight)


class BoostedTrees(Member):
    """Histogram gradient boosting, with no early stopping, whose split would ignore groups.

    Parameters
    ----------
    n_estimators : int
        Rounds; with more than two classes, each grows a tree a class.
    max_splits : int
    learning_rate : float
    max_bins : int
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None
    """

    def __init__(
        self,
        n_estimators: int = 30,
        max_splits: int = 20,
        learning_rate: float = 0.1,
        max_bins: int = 15,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_splits = max_splits
        self.learning_rate = learning_rate
        self.max_bins = max_bins
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, data: TrainingSet) -> None:
        self.estimator_ = HistGradientBoostingClassifier(
            max_iter=self.n_estimators,
            max_leaf_nodes=self.max_splits + 1,
            learning_rate=self.learning_rate,
            max_bins=self.max_bins,
            # The usual 20 rows a leaf would leave a small table with no split at all.
            min_samples_leaf=int(np.clip(len(data.X) // 20, 1, 20)),
            early_stopping=False,
            random_state=self.random_state,
        ).fit(data.X, data.codes, data.row_weights(self.class_weight))

    def _proba(self, X: NDArray) -> NDArray:
        return self.estimator_.predict_proba(X)
