"""Fitted trees as flat arrays, which one kernel walks and one function exports."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from featurelab.base.jit import kernel


class Nodes(NamedTuple):
    """Trees whose leaves each add values to some of a row's scores.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        Each tree's first node. Its others follow.
    columns, thresholds, lefts : ndarray of shape (n_nodes,)
        A row whose value is at most the threshold goes to the left child, and any other to the
        node after that. `lefts` counts from the tree's root, and is 0 for a leaf.
    counts : ndarray of shape (n_nodes + 1,)
        How many entries the nodes before each have. Only leaves have any.
    targets, values : ndarray of shape (n_entries,)
        Which score each entry adds to, and how much.
    """

    roots: NDArray[np.intp]
    columns: NDArray[np.int32]
    thresholds: NDArray[np.float32]
    lefts: NDArray[np.int32]
    counts: NDArray[np.intp]
    targets: NDArray[np.int32]
    values: NDArray[np.float64]

    @classmethod
    def join(cls, trees: Sequence[tuple[NDArray, ...]], edges: NDArray[np.float32]) -> "Nodes":
        """Join trees that were grown on bins with these `edges`.

        Each is its nodes' columns, cuts, left children and numbers of entries, and then the
        entries' targets and values.
        """
        columns, cuts, lefts, sizes, targets, values = map(np.concatenate, zip(*trees, strict=True))
        roots = np.cumsum([0, *(len(tree[0]) for tree in trees[:-1])])
        counts = np.concatenate([[0], sizes.cumsum()])
        return cls(roots, columns, edges[cuts, columns], lefts, counts, targets, values)

    def scores(self, X: NDArray[np.float32], n_scores: int) -> NDArray[np.float64]:
        """Add up the leaves that each row reaches."""
        scores = np.zeros((len(X), n_scores))
        _add_leaves(np.ascontiguousarray(X), *self, scores)
        return scores

    def onnx_scores(self, features: Any, n_scores: int) -> str:
        """Add the same sums to the graph of an export's `features`."""
        n_nodes, splits = len(self.lefts), self.lefts > 0
        trees = np.repeat(np.arange(len(self.roots)), np.diff(self.roots, append=n_nodes))
        numbers = np.arange(n_nodes) - self.roots[trees]
        leaves = np.repeat(np.arange(n_nodes), np.diff(self.counts))
        return features.graph.add(
            "TreeEnsembleRegressor",
            features.values(),
            domain="ai.onnx.ml",
            n_targets=n_scores,
            nodes_treeids=trees.tolist(),
            nodes_nodeids=numbers.tolist(),
            nodes_modes=np.where(splits, "BRANCH_LEQ", "LEAF").tolist(),
            nodes_featureids=(self.columns * splits).tolist(),
            nodes_values=self.thresholds.tolist(),
            nodes_truenodeids=self.lefts.tolist(),
            nodes_falsenodeids=(self.lefts + splits).tolist(),
            target_treeids=trees[leaves].tolist(),
            target_nodeids=numbers[leaves].tolist(),
            target_ids=self.targets.tolist(),
            target_weights=self.values.tolist(),
        )


@kernel
def _add_leaves(
    X: NDArray,
    roots: NDArray,
    columns: NDArray,
    thresholds: NDArray,
    lefts: NDArray,
    counts: NDArray,
    targets: NDArray,
    values: NDArray,
    scores: NDArray,
) -> None:
    for root in roots:
        for row in range(len(X)):
            node = root
            while lefts[node]:
                node = root + lefts[node] + (X[row, columns[node]] > thresholds[node])
            for entry in range(counts[node], counts[node + 1]):
                scores[row, targets[entry]] += values[entry]
