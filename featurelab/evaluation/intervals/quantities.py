"""A regression's scores in each draw.

An error has no limit, so the imagined patient's is somewhat beyond the worst that was seen.
"""

import numpy as np
from numpy.typing import NDArray

from featurelab.evaluation.intervals.draws import Drawn, Draws, ratio


def beyond(patients: NDArray, values: NDArray, power: int) -> float:
    """Return the imagined patient's value: the largest patient's mean, and more if they are few.

    `values` are in the target's units to that `power`.
    """
    means = np.bincount(patients, values) / np.bincount(patients)
    return float(np.abs(means).max() * (1 + 1 / np.sqrt(len(means))) ** power)


def variance(draws: Draws, truth: NDArray) -> Drawn:
    """Return the target's variance, with the imagined patient at the mean or far from it."""
    centred = truth - truth.mean()
    squares = draws.mean(centred**2, 0, beyond(draws.patients, centred**2, 2))
    shift = draws.mean(centred, 0, 0).plain ** 2
    return Drawn(*(np.maximum(part - shift, 0) for part in squares))


def error_scores(draws: Draws, truth: NDArray, predicted: NDArray) -> dict[str, Drawn]:
    """Return R squared, the mean absolute error and the root mean squared error."""
    errors = np.abs(predicted - truth)
    squared = draws.mean(errors**2, 0, beyond(draws.patients, errors**2, 2))
    total = variance(draws, truth)
    unexplained = ratio(squared.plain, total.plain), ratio(squared.low, total.high)
    return {
        "r2": Drawn(*unexplained, ratio(squared.high, total.plain)).complement(),
        "mae": draws.mean(errors, 0, beyond(draws.patients, errors, 1)),
        "rmse": Drawn(*np.sqrt(squared)),
    }
