"""A kernel ridge regression, which stands in for the classifier that will follow."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from featurelab.base.cholesky import solve_positive
from featurelab.selectors.problem import Problem, centred

_WIDTH = 1.0
_PENALTY = 0.3
#: The variance of what a group's rows share, so that no feature is needed to tell groups apart.
_GROUP_EFFECT = np.float32(0.2)


def gaussian_kernel(A: NDArray[np.float32], B: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the likeness of each column of A to each of B."""
    kernel = A.T @ B
    kernel -= np.einsum("ij,ij->j", A, A)[:, None] / 2
    kernel -= np.einsum("ij,ij->j", B, B) / 2
    kernel *= 2 / (_WIDTH * len(A))
    # The floor keeps out denormal numbers, which are a hundred times slower.
    return np.exp(kernel.clip(-20, 0, out=kernel), out=kernel)


def cubic_kernel(A: NDArray[np.float32], B: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the cubic SVM's kernel, scaled to suit the Gaussian one's penalty."""
    kernel = 1 + A.T @ B / len(A)
    return kernel * kernel * kernel / 10


def held_out_losses(
    train: Problem, test: Problem, kernel: Callable[[NDArray, NDArray], NDArray] = gaussian_kernel
) -> NDArray[np.float32]:
    """Return the weighted squared error on each row of `test`."""
    Z, mean = train.joined().columns, np.average(train.targets, 1, train.weights, keepdims=True)
    predicted = _solve(kernel(Z, Z), train).T @ kernel(Z, test.joined().columns) + mean
    # Overshooting a class's indicator is no mistake.
    low, high = train.targets.min(axis=1)[:, None], train.targets.max(axis=1)[:, None]
    return ((predicted.clip(low, high) - test.targets) ** 2).sum(axis=0) * test.weights


def feature_gains(problem: Problem) -> NDArray[np.float32]:
    """Return how fast the regularised loss falls as each feature is stretched."""
    Z, every = problem.columns, problem.joined().columns
    kernel = gaussian_kernel(every, every)
    duals = _solve(kernel, problem)
    kernel *= np.dot(duals, duals.T)
    # Minus the sum, over pairs of rows, of their entry times their squared difference.
    return np.vecdot(Z, Z @ kernel - Z * kernel.sum(axis=0))


def _solve(kernel: NDArray[np.float32], problem: Problem) -> NDArray[np.float32]:
    kernel = kernel.copy()
    kernel[problem.groups[:, None] == problem.groups] += _GROUP_EFFECT
    # Without the limit, a few very heavy rows that repeat would make the system singular.
    kernel.flat[:: len(kernel) + 1] += _PENALTY / np.minimum(problem.weights, 10)
    return solve_positive(kernel, centred(problem.targets, problem.weights).T)
