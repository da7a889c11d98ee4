"""Gradient boosting on binned features."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from featurelab.base.checks import check_count, check_number
from featurelab.base.threads import thread_count, worker_threads
from featurelab.classifiers.histograms import LEAF, grow_tree, sum_trees
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet


class _Trees(NamedTuple):
    columns: NDArray[np.int32]
    thresholds: NDArray[np.float32]
    lefts: NDArray[np.int32]
    values: NDArray[np.float64]


@dataclass(eq=False, repr=False)
class BoostedTrees(Member):
    """Histogram gradient boosting, with no early stopping, whose split would ignore groups.

    Parameters
    ----------
    n_estimators : int, default=30
        Rounds; with more than two classes, each grows a tree a class.
    max_splits : int, default=20
        The most splits in each tree.
    learning_rate : float, default=0.1
        Multiplies each tree's contribution.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    random_state : int, RandomState or None, default=0
        Has no effect, since nothing is drawn.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    baseline_ : ndarray of shape (n_classes,)
        Each class's score before any tree. The probabilities are the scores' softmax.
    trees_ : tuple of four ndarrays of shape (n_estimators, n_scores, n_nodes)
        Each node's column (-1 for a leaf), threshold, left child and value. The right child
        follows the left. With two classes, only the second has a score.

    See Also
    --------
    BaggedTrees : Trees grown apart from one another.

    References
    ----------
    .. [1] J. Friedman, "Greedy function approximation: a gradient boosting machine", Annals of
       Statistics 29(5), 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import BoostedTrees
    >>> X, y = load_wine(return_X_y=True)
    >>> model = BoostedTrees(n_estimators=10).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.8
    True
    """

    n_estimators: int = 30
    max_splits: int = 20
    learning_rate: float = 0.1
    class_weight: ClassWeight = None
    random_state: Seed = 0

    def _fit(self, data: TrainingSet) -> None:
        check_count("n_estimators", self.n_estimators, 1)
        check_count("max_splits", self.max_splits, 1)
        check_number("learning_rate", self.learning_rate, 1e-300, np.inf)
        edges, numbers = data.binned
        bins, n_rows = np.ascontiguousarray(numbers.T, np.uint8), len(data.X)
        weights = data.row_weights(self.class_weight)
        weights = np.ones(n_rows) if weights is None else weights
        truth = np.equal.outer(np.arange(len(data.classes)), data.codes)
        self.baseline_ = np.log(np.maximum(truth @ weights / weights.sum(), 1e-15))
        scores = np.repeat(self.baseline_[:, None], n_rows, axis=1)
        scored = self._scored()
        # The usual 20 rows a leaf would leave a small table with no split at all.
        least_rows = int(np.clip(n_rows // 20, 1, 20))
        n_leaves = min(self.max_splits + 1, n_rows // least_rows)
        shape = self.n_estimators, len(scores[scored]), 2 * n_leaves - 1
        (columns, cuts, lefts), values = np.zeros((3, *shape), np.int32), np.zeros(shape)

        def grow(shares: NDArray, wanted: NDArray, *tree: NDArray) -> NDArray:
            derivatives = np.empty((n_rows, 2))
            derivatives[:, 0] = (shares - wanted) * weights
            derivatives[:, 1] = shares * (1 - shares) * weights
            return grow_tree(bins, len(edges) + 1, derivatives, least_rows, *tree)

        alone = data.is_small or min(shape[1], thread_count()) == 1
        with worker_threads() as pool:
            for_each_class = partial(map if alone else pool.map, grow)
            for trees in zip(columns, cuts, lefts, values, strict=True):
                steps = for_each_class(softmax(scores, axis=0)[scored], truth[scored], *trees)
                scores[scored] += self.learning_rate * np.array(list(steps))
        self.trees_ = _Trees(columns, edges[cuts, columns], lefts, self.learning_rate * values)

    def _scored(self) -> slice:
        """Return the classes that have trees. Of two, one's score is enough."""
        return slice(int(len(self.classes_) == 2), None)

    def _proba(self, X: NDArray) -> NDArray:
        scores = np.tile(self.baseline_, (len(X), 1))
        scores[:, self._scored()] += sum_trees(np.ascontiguousarray(X), *self.trees_)
        return softmax(scores, axis=1)

    def onnx_output(self, features: Any) -> str:
        """Add the trees to the graph of an export's `features`, and return the probabilities."""
        # The first round carries the baseline, since ONNX Runtime misreads two base values.
        started = self.trees_._replace(values=self.trees_.values.copy())
        started.values[0] += (self.baseline_ - self.baseline_[0])[self._scored(), None]
        columns, thresholds, lefts, values = (a.reshape(-1, a.shape[2]) for a in started)
        targets = np.resize(np.arange(len(self.classes_))[self._scored()], len(columns))
        grown = np.arange(columns.shape[1]) <= 2 * (columns != LEAF).sum(axis=1, keepdims=True)
        trees, nodes = np.nonzero(grown)
        splits, left = columns[grown] != LEAF, lefts[grown]
        return features.graph.add(
            "TreeEnsembleRegressor",
            features.values(),
            domain="ai.onnx.ml",
            n_targets=len(self.classes_),
            post_transform="SOFTMAX",
            nodes_treeids=trees.tolist(),
            nodes_nodeids=nodes.tolist(),
            nodes_modes=np.where(splits, "BRANCH_LEQ", "LEAF").tolist(),
            nodes_featureids=(columns[grown] * splits).tolist(),
            nodes_values=thresholds[grown].tolist(),
            nodes_truenodeids=left.tolist(),
            nodes_falsenodeids=(left + splits).tolist(),
            target_treeids=trees[~splits].tolist(),
            target_nodeids=nodes[~splits].tolist(),
            target_ids=targets[trees[~splits]].tolist(),
            target_weights=values[grown][~splits].tolist(),
        )
