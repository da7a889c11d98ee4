"""Whether probabilities mean what they say."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from featurelab.evaluation.intervals.draws import TAIL, Drawn, Draws, Estimate

_BINS = 10
_SUREST = 1e-7
_NEWTON_STEPS = 30


def calibration_scores(draws: Draws, truth: NDArray, probabilities: NDArray) -> dict[str, Drawn]:
    """Return Brier's score, and the expected calibration error of the likeliest class."""
    n_rows, n_classes = probabilities.shape
    squares = np.square(probabilities).sum(axis=1) - 2 * probabilities[np.arange(n_rows), truth] + 1
    worst = 1 if n_classes == 2 else 2  # As scikit-learn scales it.

    confidence = probabilities.max(axis=1)
    gaps = (probabilities.argmax(axis=1) == truth) - confidence
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(np.intp)
    size, extra = draws.total(np.ones(n_rows)), draws.extra()
    seen = np.bincount(bins, gaps, _BINS)[:, None] / n_rows
    drawn = draws.tally(bins, _BINS, gaps) / size
    error, share = np.abs(drawn).sum(axis=0), extra / (size + extra)
    # Noise alone raises this error, so the lower bound takes off all that noise could have added.
    noise = np.abs(drawn - seen).sum(axis=0)
    low = np.maximum(np.abs(seen).sum() - noise - share / 2, 0)
    return {
        "brier": draws.mean(squares * worst / 2, 0, worst),
        "calibration_error": Drawn(error, low, error + share * (1 - error)),
    }


def calibration_slope(patients: NDArray, happened: NDArray, forecast: NDArray) -> Estimate:
    """Regress outcomes on the log odds of their forecasts. The interval allows for patients."""
    odds = logit(forecast.astype(float).clip(_SUREST, 1 - _SUREST))
    yes, no, n_patients = odds[happened], odds[~happened], patients.max() + 1
    overlap = len(yes) and len(no) and yes.min() < no.max() and no.min() < yes.max()
    if not overlap or n_patients < 3:  # No finite slope fits best.
        return Estimate(np.nan, np.nan, np.nan)
    design, weights = np.column_stack([np.ones(len(odds)), odds - odds.mean()]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):  # scikit-learn's solver takes longer, and gives no covariance.
        fitted = expit(design @ weights)
        covariance = np.linalg.pinv((design.T * (fitted * (1 - fitted))) @ design, hermitian=True)
        step = covariance @ (design.T @ (happened - fitted))
        weights += step
        if np.abs(step).max() < 1e-8:
            break
    influence = (design @ covariance[1]) * (happened - fitted)
    by_patient = np.square(np.bincount(patients, influence)).sum()
    # With few mistakes the residuals understate the variance, and the model's own does not.
    variance = by_patient * max(1, covariance[1, 1] / np.square(influence).sum())
    rarer = min(len(np.unique(patients[side])) for side in (happened, ~happened))
    reach = stdtrit(min(n_patients - 2, rarer + 1), 1 - TAIL) * np.sqrt(
        variance * n_patients / (n_patients - 2)
    )
    return Estimate(weights[1], weights[1] - reach, weights[1] + reach)
