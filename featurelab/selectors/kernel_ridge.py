"""A Gaussian kernel ridge regression, which stands in for the classifier that will follow."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from featurelab.selectors.problem import Problem

_WIDTH = 1.0
_PENALTY = 0.3
#: The variance of what a group's rows share, so that no feature is needed to tell groups apart.
_GROUP_EFFECT = np.float32(0.2)


def held_out_losses(train: Problem, test: Problem) -> NDArray[np.float32]:
    """Return the squared error on each row of `test`."""
    mean = train.targets.mean(axis=1, keepdims=True)
    weights = _solve(_kernel(train.columns, train.columns), train)
    predicted = weights.T @ _kernel(train.columns, test.columns) + mean
    # Overshooting a class's indicator is no mistake.
    low, high = train.targets.min(axis=1)[:, None], train.targets.max(axis=1)[:, None]
    return ((predicted.clip(low, high) - test.targets) ** 2).sum(axis=0)


def feature_gains(problem: Problem) -> NDArray[np.float32]:
    """Return how fast the regularised loss falls as each feature is stretched."""
    Z = problem.columns
    kernel = _kernel(Z, Z)
    weights = _solve(kernel, problem)
    kernel *= np.dot(weights, weights.T)
    # Minus the sum, over pairs of rows, of their entry times their squared difference.
    return np.vecdot(Z, Z @ kernel - Z * kernel.sum(axis=0))


def _kernel(A: NDArray[np.float32], B: NDArray[np.float32]) -> NDArray[np.float32]:
    kernel = A.T @ B
    kernel -= np.einsum("ij,ij->j", A, A)[:, None] / 2
    kernel -= np.einsum("ij,ij->j", B, B) / 2
    kernel *= 2 / (_WIDTH * len(A))
    # The floor keeps out denormal numbers, which are a hundred times slower.
    return np.exp(kernel.clip(-20, 0, out=kernel), out=kernel)


def _solve(kernel: NDArray[np.float32], problem: Problem) -> NDArray[np.float32]:
    targets = problem.targets - problem.targets.mean(axis=1, keepdims=True)
    kernel = kernel + _GROUP_EFFECT * (problem.groups[:, None] == problem.groups)
    kernel.flat[:: len(kernel) + 1] += _PENALTY
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return cho_solve(factor, targets.T, check_finite=False)
