"""Ridge scores of masks near an anchor, at a cost that depends only on how many features change.

Each feature has a direction in which the anchor's weights can move while the features that stay
remain optimal: one that brings an absent feature in, or that moves a kept feature's weight. The
weights of a mask combine the directions of its changes, so they solve a system of that size.
"""

import numpy as np
from numpy.typing import NDArray

from featurelab.base.jit import kernel
from featurelab.selectors.objectives.base import Masks, Scores


def expand(
    anchor: Masks, gram: NDArray, products: NDArray, test_gram: NDArray, test_products: NDArray
) -> tuple[NDArray, ...]:
    """Return one fold's arguments for `explained_nearby`."""
    kept, absent = np.flatnonzero(anchor), np.flatnonzero(~anchor)
    inverse = np.linalg.inv(gram[np.ix_(kept, kept)].astype(float))
    directions = np.eye(len(anchor))
    directions[np.ix_(kept, kept)] = inverse
    directions[np.ix_(kept, absent)] = -inverse @ gram[np.ix_(kept, absent)]
    weights = np.zeros(products.T.shape)
    weights[kept] = inverse @ products.T[kept]

    # A dropped feature's weight must reach zero, and so must an added feature's gradient.
    system, goals = directions.copy(), -weights
    system[absent] = gram[absent] @ directions
    goals[absent] = products.T[absent] - gram[absent] @ weights

    left = test_products.T - test_gram @ weights
    explained = (weights * (test_products.T + left)).sum()
    return explained, system, goals, directions.T @ left, directions.T @ test_gram @ directions


@kernel
def explained_nearby(
    changes: Masks,
    explained: NDArray,
    systems: NDArray,
    goals: NDArray,
    slopes: NDArray,
    curvatures: NDArray,
) -> Scores:
    """Return the held-out sum of squares that is explained after each row's changes."""
    totals = np.full(len(changes), explained.sum())
    for index in range(len(changes)):
        changed = np.flatnonzero(changes[index])
        system = np.empty((len(changed), len(changed)))
        for fold in range(len(systems) if len(changed) else 0):
            for i, row in enumerate(changed):
                for j, column in enumerate(changed):
                    system[i, j] = systems[fold, row, column]
            steps = np.linalg.solve(system, goals[fold][changed])
            for target in range(steps.shape[1]):
                for i, row in enumerate(changed):
                    gain = 2 * slopes[fold, row, target]
                    for j, column in enumerate(changed):
                        gain -= curvatures[fold, row, column] * steps[j, target]
                    totals[index] += gain * steps[i, target]
    return totals
