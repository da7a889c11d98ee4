"""Trees, grown by scikit-learn on binned features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.threads import thread_count
from featurelab.classifiers.training import Member, TrainingSet, row_blocks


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
        return np.sum([tree.predict_proba(rows, check_input=False) for tree in self.trees_], axis=0)


class Tree(_Voting):
    """One Gini tree, grown best split first.

    Parameters
    ----------
    max_splits : int
    min_weight_fraction_leaf : float
        The smallest share of the rows' weight that a leaf may hold.
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None
    """

    def __init__(
        self,
        max_splits: int = 100,
        min_weight_fraction_leaf: float = 0.0,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.max_splits = max_splits
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, data: TrainingSet) -> None:
        tree = DecisionTreeClassifier(
            max_leaf_nodes=self.max_splits + 1,
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            random_state=self.random_state,
        )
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
    class_weight : dict, "balanced" or None
    random_state : int, RandomState or None

    Attributes
    ----------
    edges_ : ndarray of shape (n_bins - 1, n_features)
    estimator_ : HistGradientBoostingClassifier
        It takes bin numbers: how many of its column's edges a value exceeds.
    """

    def __init__(
        self,
        n_estimators: int = 30,
        max_splits: int = 20,
        learning_rate: float = 0.1,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_splits = max_splits
        self.learning_rate = learning_rate
        self.class_weight = class_weight
        self.random_state = random_state

    def _fit(self, data: TrainingSet) -> None:
        self.edges_, bins = data.binned
        self.estimator_ = HistGradientBoostingClassifier(
            max_iter=self.n_estimators,
            max_leaf_nodes=self.max_splits + 1,
            learning_rate=self.learning_rate,
            max_bins=len(self.edges_) + 1,
            # The usual 20 rows a leaf would leave a small table with no split at all.
            min_samples_leaf=int(np.clip(len(data.X) // 20, 1, 20)),
            early_stopping=False,
            random_state=self.random_state,
        ).fit(bins, data.codes, data.row_weights(self.class_weight))

    def _proba(self, X: NDArray) -> NDArray:
        rows = X.astype(np.float32, copy=False)[:, None]
        above = (rows[block] > self.edges_ for block in row_blocks(len(X), self.edges_.size))
        bins = np.vstack([block.view(np.uint8).sum(axis=1, dtype=np.uint8) for block in above])
        return self.estimator_.predict_proba(bins)
