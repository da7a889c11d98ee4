"""Random weights for patients, and the bounds that come of them.

A bootstrap can't show an error that never came, so it is too sure near 0 and 1. Here each draw
also has one imagined patient, who is wholly wrong for the lower bound and wholly right for the
upper. For a proportion with one row a patient, that gives exactly Clopper and Pearson's interval.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaincinv
from sklearn.utils import gen_batches

TAIL = 0.025

_BATCH_CELLS = 2**22


class Estimate(NamedTuple):
    """A score and its 95% interval: numbers, or arrays with one for each class."""

    value: NDArray | float
    low: NDArray | float
    high: NDArray | float


class Drawn(NamedTuple):
    """A score in each draw, along the last axis: without the imagined patient, and with either."""

    plain: NDArray
    low: NDArray
    high: NDArray

    def complement(self) -> "Drawn":
        """Return one minus the score."""
        return Drawn(1 - self.plain, 1 - self.high, 1 - self.low)


@dataclass(frozen=True)
class Draws:
    """Each row's patient, each patient's weight in each draw, and the imagined patient's."""

    patients: NDArray[np.intp]
    weights: NDArray[np.float64]
    imagined: NDArray[np.float64]

    def total(self, values: NDArray) -> NDArray:
        """Return the weighted sum of the rows' values, for each draw."""
        return np.bincount(self.patients, values, len(self.weights)) @ self.weights

    def tally(self, bins: NDArray, n_bins: int, values: NDArray) -> NDArray:
        """Return such a sum for each bin; shape (n_bins, n_draws)."""
        rows = np.flatnonzero(values)
        places = bins[rows], self.patients[rows]
        return csr_array((values[rows] * 1.0, places), (n_bins, len(self.weights))) @ self.weights

    def extra(self, rows: NDArray[np.bool_] | slice = slice(None)) -> NDArray:
        """Return the imagined patient's weight among some rows. It has a typical row's company."""
        return typical_size(self.patients[rows]) * self.imagined

    def mean(self, values: NDArray, least: float, most: float) -> Drawn:
        """Average the rows' values, with the imagined patient's at either limit."""
        total, size, extra = self.total(values), self.total(np.ones(len(values))), self.extra()
        bounds = ((total + limit * extra) / (size + extra) for limit in (least, most))
        return Drawn(total / size, *bounds)


def typical_size(patients: NDArray[np.intp]) -> float:
    """Return how many rows the patient of a random row has."""
    return float(np.square(np.bincount(patients)).sum() / len(patients)) if len(patients) else 1.0


def exact_share(patients: NDArray[np.intp], right: NDArray[np.bool_]) -> Estimate | None:
    """Return the limit of endless draws, if patients are of one size and wholly right or wrong."""
    sizes, hits = np.bincount(patients), np.bincount(patients, right)
    if np.ptp(sizes) or (hits % sizes).any():
        return None
    good, bad = np.count_nonzero(hits), np.count_nonzero(hits == 0)
    low = betaincinv(good, bad + 1, TAIL) if good else 0.0
    return Estimate(right.mean(), low, betaincinv(good + 1, bad, 1 - TAIL) if bad else 1.0)


def ratio(top: NDArray, bottom: NDArray, empty: float = np.nan) -> NDArray:
    """Divide, and give `empty` where there is nothing to divide by."""
    shape = np.broadcast_shapes(np.shape(top), np.shape(bottom))
    return np.divide(top, bottom, out=np.full(shape, empty), where=bottom > 0)


def estimate(
    score: Callable[[Draws], dict[str, Drawn]],
    patients: NDArray[np.intp],
    n_resamples: int,
    seed: int | None,
) -> dict[str, Estimate]:
    """Return each score's value, and its interval. `patients` numbers them from zero."""
    batches = [score(draws) for draws in _draw(patients, n_resamples, seed)]
    estimates = {}
    for name in batches[0]:
        plain, low, high = (
            np.concatenate(parts, axis=-1)
            for parts in zip(*(b[name] for b in batches), strict=True)
        )
        value = plain[..., 0]
        lower, upper = _cut(low[..., 1:]), -_cut(-high[..., 1:])
        estimates[name] = Estimate(value, np.minimum(lower, value), np.maximum(upper, value))
    return estimates


def _cut(values: NDArray) -> NDArray:
    """Return the value that cuts off the lower tail."""
    place = max(int(TAIL * (values.shape[-1] + 1)) - 1, 0)
    return np.partition(values, place, axis=-1)[..., place]


def _draw(patients: NDArray[np.intp], n_resamples: int, seed: int | None) -> Iterator[Draws]:
    """Yield the Bayesian bootstrap's weights in batches. The very first draw is the data as is."""
    rng, n_patients = np.random.default_rng(seed), patients.max() + 1
    # Evenly spread, since a perfect score's bound rests on this one weight's tail.
    imagined = np.r_[0, -np.log((rng.permutation(n_resamples) + 0.5) / n_resamples)]
    for batch in gen_batches(n_resamples + 1, max(16, _BATCH_CELLS // len(patients))):
        weights = rng.standard_exponential((n_patients, batch.stop - batch.start))
        if not batch.start:
            weights[:, 0] = 1
        yield Draws(patients, weights, imagined[batch])
