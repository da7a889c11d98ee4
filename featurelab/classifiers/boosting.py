"""Gradient boosting on binned features."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from featurelab.base.checks import check_count, check_number
from featurelab.base.threads import thread_count, worker_threads
from featurelab.classifiers.histograms import grow_tree
from featurelab.classifiers.nodes import Nodes
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet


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
    trees_ : Nodes
        Flat arrays, with thresholds in the columns' own units. Each tree adds to one class's
        score, and of two classes only the second has any.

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
        (edges, bins), weights = data.binned, data.each_weight(self.class_weight)
        n_rows, n_classes = len(weights), len(data.classes)
        truth = np.equal.outer(np.arange(n_classes), data.codes)
        self.baseline_ = np.log(np.maximum(truth @ weights / weights.sum(), 1e-15))
        scores = np.repeat(self.baseline_[:, None], n_rows, axis=1)
        scored = range(int(n_classes == 2), n_classes)  # Of two, one's score is enough.
        # The usual 20 rows a leaf would leave a small table with no split at all.
        least_rows = int(np.clip(n_rows // 20, 1, 20))
        limits = least_rows, min(int(self.max_splits) + 1, n_rows // least_rows)

        def grow(derivatives: NDArray, code: int) -> tuple[NDArray, ...]:
            columns, cuts, lefts, values, steps = grow_tree(
                bins, len(edges) + 1, derivatives[code], *limits
            )
            scores[code] += self.learning_rate * steps
            values = self.learning_rate * values[is_leaf := lefts == 0]
            return columns, cuts, lefts, is_leaf, np.full(len(values), code, np.int32), values

        alone = data.is_small or min(len(scored), thread_count()) == 1
        trees: list[tuple[NDArray, ...]] = []
        with worker_threads() as pool:
            for _ in range(self.n_estimators):
                shares = softmax(scores, axis=0)
                derivatives = np.stack([shares - truth, shares * (1 - shares)], axis=2)
                derivatives *= weights[:, None]
                trees += (map if alone else pool.map)(partial(grow, derivatives), scored)
        self.trees_ = Nodes.join(trees, edges)

    def _proba(self, X: NDArray) -> NDArray:
        return softmax(self.baseline_ + self.trees_.scores(X, len(self.classes_)), axis=1)

    def onnx_output(self, features: Any) -> str:
        """Add the trees to the graph of an export's `features`, and return the probabilities."""
        graph, scores = features.graph, self.trees_.onnx_scores(features, len(self.classes_))
        return graph.add("Softmax", graph.add("Add", scores, graph.constant(self.baseline_)))
