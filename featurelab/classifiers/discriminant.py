"""Linear discriminants, alone or on random subspaces of one shared covariance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils import check_random_state

from featurelab.base.checks import check_count, check_number
from featurelab.base.cholesky import solve_positive
from featurelab.base.threads import limit_threads
from featurelab.classifiers.training import (
    ClassWeight,
    Seed,
    StandardizedMember,
    TrainingSet,
    row_blocks,
)


@dataclass(eq=False, repr=False)
class Discriminant(StandardizedMember):
    """The mean probabilities of linear discriminants, each on a random share of the features.

    Parameters
    ----------
    n_estimators : int, default=1
        How many discriminants to average.
    max_features : float in (0, 1], default=1.0
        The share of the features that each discriminant sees.
    ridge : float, default=0.01
        Added to the diagonal of the standardised covariance, so that it can always be inverted.
    class_weight : dict or "balanced", default=None
        Multiplies the class priors.
    random_state : int, RandomState or None, default=0
        Draws each discriminant's features.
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
    weights_ : ndarray of shape (n_features, n_estimators * n_classes)
        From standardised rows to each discriminant's score for each class.
    bias_ : ndarray of shape (n_estimators * n_classes,)
        Added to those scores.

    See Also
    --------
    Logistic : A linear classifier that assumes no distribution of the features.

    References
    ----------
    .. [1] T. K. Ho, "The random subspace method for constructing decision forests", IEEE
       Transactions on Pattern Analysis and Machine Intelligence 20(8), 1998.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import Discriminant
    >>> X, y = load_wine(return_X_y=True)
    >>> model = Discriminant(n_estimators=30, max_features=0.5).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    n_estimators: int = 1
    max_features: float = 1.0
    ridge: float = 0.01
    class_weight: ClassWeight = None
    random_state: Seed = 0
    scaling: str = "auto"

    def _fit(self, data: TrainingSet) -> None:
        share = self.max_features
        check_count("n_estimators", self.n_estimators, 1)
        check_number("ridge", self.ridge, 1e-300, np.inf)
        check_number("max_features", share, 1e-9, 1)
        n_features, rng = data.X.shape[1], check_random_state(self.random_state)
        weights = np.zeros((n_features, self.n_estimators, len(data.classes)))
        for index in range(self.n_estimators):
            columns = np.sort(rng.permutation(n_features)[: max(1, int(share * n_features))])
            weights[columns, index] = self._solve(data, columns)
        priors = np.bincount(data.codes, data.shares) * data.class_weights(self.class_weight)
        bias = np.log(np.maximum(priors / priors.sum(), 1e-300))
        bias = bias - np.einsum("fec,cf->ec", weights, data.class_means) / 2
        self.weights_ = weights.reshape(n_features, -1).astype(np.float32)
        self.bias_ = bias.ravel().astype(np.float32)

    def _solve(self, data: TrainingSet, columns: NDArray) -> NDArray:
        means = data.class_means[:, columns].T.astype(np.float64)
        if len(columns) <= len(data.X):
            return self._ridge_solve(data.covariance[columns].take(columns, axis=1), means)
        # Woodbury's identity: a wide table's covariance is never formed.
        rows = data.residuals(slice(None), columns).astype(np.float64)
        with limit_threads(1, "blas"):  # NumPy's threads and SciPy's would fight for the cores.
            return (means - rows.T @ self._ridge_solve(rows @ rows.T, rows @ means)) / self.ridge

    def _ridge_solve(self, matrix: NDArray, targets: NDArray) -> NDArray:
        matrix.flat[:: len(matrix) + 1] += self.ridge
        return solve_positive(matrix, targets)

    def _proba(self, X: NDArray) -> NDArray:
        shares = np.empty((len(X), len(self.classes_)))
        for rows in row_blocks(len(X), len(self.bias_), fewest=16):
            scores = (X[rows] @ self.weights_ + self.bias_).astype(np.float64)
            scores = scores.reshape(len(scores), -1, len(self.classes_))
            shares[rows] = softmax(scores, axis=2).mean(axis=1)
        return shares
