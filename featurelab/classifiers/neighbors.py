"""Nearest neighbours by one matrix product."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count, require
from featurelab.classifiers.training import (
    StandardizedMember,
    TrainingSet,
    row_blocks,
)


@dataclass(eq=False, repr=False)
class NearestNeighbors(StandardizedMember):
    """The vote of the nearest standardised training rows. Of equally near rows, the first wins.

    Parameters
    ----------
    n_neighbors : int, default=1
        How many rows vote.
    scaling : {"auto", "each", "shared"}, default="auto"
        "each" divides each column by its own standard deviation. "shared" divides all by one
        number, which suits PCA's scores. "auto" is "each", unless `featurelab.fit` finds a PCA
        before the classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    mean_, scale_ : ndarray of shape (n_features,)
        What is taken from each column, and what it is then divided by.
    rows_ : ndarray of shape (n_samples, n_features)
        The training rows, standardised.
    bias_ : ndarray of shape (n_samples,)
        The nearest row to z is the one with the largest `rows_ @ z + bias_`.
    codes_ : ndarray of shape (n_samples,)
        Each row's position in `classes_`.
    votes_ : ndarray of shape (n_samples,)
        Each row's weight in the vote.

    See Also
    --------
    KernelSVM : Weighs the rows near the boundary, where this counts the nearest.

    References
    ----------
    .. [1] T. Cover and P. Hart, "Nearest neighbor pattern classification", IEEE Transactions on
       Information Theory 13(1), 1967.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import NearestNeighbors
    >>> X, y = load_wine(return_X_y=True)
    >>> model = NearestNeighbors(n_neighbors=5).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_neighbors: int = 1
    scaling: str = "auto"

    def _fit(self, data: TrainingSet) -> None:
        count, n_rows = self.n_neighbors, len(data.X)
        check_count("n_neighbors", count, 1)
        require("n_neighbors", count, count <= n_rows, f"at most the {n_rows} training rows")
        self.rows_, self.codes_ = data.standardized, data.codes
        self.votes_ = np.ones(n_rows) if data.weights is None else data.weights
        self.bias_ = -np.einsum("ij,ij->i", self.rows_, self.rows_) / 2

    def _proba(self, X: NDArray) -> NDArray:
        votes = np.zeros((len(X), len(self.classes_)))
        for block in row_blocks(len(X), len(self.rows_)):
            nearness = X[block] @ self.rows_.T + self.bias_
            queries = np.arange(len(nearness))
            for _ in range(self.n_neighbors):
                nearest = nearness.argmax(axis=1)
                votes[block][queries, self.codes_[nearest]] += self.votes_[nearest]
                nearness[queries, nearest] = -np.inf
        return votes

    def onnx_output(self, features: Any) -> str:
        """Add the vote to the graph of an export's `features`, and return its shares."""
        graph, nearness = features.graph, features.dense(self.rows_.T, self.bias_)
        count = graph.constant([self.n_neighbors], np.int64)
        nearest = graph.add("TopK", nearness, count, n_outputs=2)
        ballots = graph.constant(np.eye(len(self.classes_))[self.codes_] * self.votes_[:, None])
        votes = graph.add("ReduceMean", graph.add("Gather", ballots, nearest), axes=[1], keepdims=0)
        return graph.add("LpNormalization", votes, p=1)
