"""Nearest neighbours by one matrix product."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar

from featurelab.classifiers.training import StandardizedMember, TrainingSet, row_blocks


class NearestNeighbors(StandardizedMember):
    """The vote of the nearest standardised training rows. Of equally near rows, the first wins.

    Parameters
    ----------
    n_neighbors : int

    Attributes
    ----------
    rows_ : ndarray of shape (n_samples, n_features), standardised
    bias_ : ndarray of shape (n_samples,)
        The nearest row to z is the one with the largest `rows_ @ z + bias_`.
    codes_ : ndarray of shape (n_samples,)
        Each row's position in `classes_`.
    """

    def __init__(self, n_neighbors: int = 1) -> None:
        self.n_neighbors = n_neighbors

    def _fit(self, data: TrainingSet) -> None:
        whole = (int, np.integer)
        check_scalar(self.n_neighbors, "n_neighbors", whole, min_val=1, max_val=len(data.X))
        self.rows_, self.codes_ = data.standardized, data.codes
        self.bias_ = -np.einsum("ij,ij->i", self.rows_, self.rows_) / 2

    def _standardized_proba(self, Z: NDArray) -> NDArray:
        votes = np.zeros((len(Z), len(self.classes_)))
        for block in row_blocks(len(Z), len(self.rows_)):
            nearness = Z[block] @ self.rows_.T + self.bias_
            queries = np.arange(len(nearness))
            for _ in range(self.n_neighbors):
                nearest = nearness.argmax(axis=1)
                votes[block][queries, self.codes_[nearest]] += 1
                nearness[queries, nearest] = -np.inf
        return votes
