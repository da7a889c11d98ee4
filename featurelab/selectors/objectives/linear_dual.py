"""Ridge scores on a table of few rows, from the products of its rows instead of its columns."""

import numpy as np
from numpy.typing import NDArray

from featurelab.base.groups.splits import Split
from featurelab.base.jit import kernel
from featurelab.selectors.objectives.base import Masks, Scores
from featurelab.selectors.problem import Problem

#: Up to so many rows, solving for each mask anew is quicker than updating an anchor's solution.
FEW_ROWS = 64


def dual_arguments(problem: Problem, splits: list[Split], alpha: float) -> list:
    """Return what `explained_by_rows` takes after the masks."""
    rows = np.concatenate([side for split in splits for side in split]).astype(np.intp)
    ends = np.cumsum([0, *(len(side) for split in splits for side in split)])
    arrays = problem.columns, problem.targets, problem.weights
    return [*(np.ascontiguousarray(a, np.float64) for a in arrays), rows, ends, float(alpha)]


@kernel
def explained_by_rows(
    masks: Masks,
    columns: NDArray,
    targets: NDArray,
    weights: NDArray,
    rows: NDArray,
    ends: NDArray,
    alpha: float,
) -> Scores:
    """Return, for each mask, the held-out sum of squares that its ridge regression explains.

    `rows` holds each fold's training rows and then its test rows, and `ends` divides them.
    """
    explained, n_rows = np.zeros(len(masks)), columns.shape[1]
    products, last = np.zeros((n_rows, n_rows)), np.zeros(len(columns), np.bool_)
    for index in range(len(masks)):
        # A search's masks differ in few features, so each one's products follow from the last's.
        for feature in range(len(columns)):
            if masks[index, feature] != last[feature]:
                last[feature], values = masks[index, feature], columns[feature]
                for i in range(n_rows):
                    value = values[i] if last[feature] else -values[i]
                    for j in range(n_rows):
                        products[i, j] += value * values[j]
        for fold in range(0, len(ends) - 1, 2):
            both, n_train = rows[ends[fold] : ends[fold + 2]], ends[fold + 1] - ends[fold]
            explained[index] += _fold(products, targets, weights, both, n_train, alpha)
    return explained


@kernel
def _fold(
    products: NDArray, targets: NDArray, weights: NDArray, rows: NDArray, n_train: int, alpha: float
) -> float:
    """Score one fold, whose `rows` start with the training ones."""
    n, total = len(rows), 0.0
    roots, with_mean, solved = np.empty(n), np.zeros(n), np.empty(n_train)
    for j in range(n_train):
        total += weights[rows[j]]
    mean_square = 0.0
    for i in range(n):
        roots[i] = np.sqrt(weights[rows[i]])
        for j in range(n_train):
            with_mean[i] += products[rows[i], rows[j]] * weights[rows[j]]
        with_mean[i] /= total
        if i < n_train:
            mean_square += with_mean[i] * weights[rows[i]] / total

    # Cholesky's factorisation, carried on through the test rows. Their lines of the factor then
    # turn the forward solution into predictions, with no backward pass.
    factor, inverses = np.empty((n, n_train)), np.empty(n_train)
    for j in range(n_train):
        for i in range(j, n):
            centred = products[rows[j], rows[i]] - with_mean[i] - with_mean[j] + mean_square
            value = centred * roots[i] * roots[j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            if i == j:
                inverses[j] = 1 / np.sqrt(value + alpha * n_train)
            factor[i, j] = value * inverses[j]

    explained = 0.0
    for target in range(len(targets)):
        mean = 0.0
        for j in range(n_train):
            mean += targets[target, rows[j]] * weights[rows[j]] / total
        for i in range(n):
            truth, predicted = (targets[target, rows[i]] - mean) * roots[i], 0.0
            for k in range(min(i, n_train)):
                predicted += factor[i, k] * solved[k]
            if i < n_train:
                solved[i] = (truth - predicted) * inverses[i]
            else:
                explained += predicted * (2 * truth - predicted)
    return explained
