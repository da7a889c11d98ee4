"""How much better one set of predictions is than another, on the same rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit
from scipy.stats import rankdata
from sklearn.utils import gen_batches

from featurelab.evaluation.intervals.draws import TAIL, Drawn, Draws, estimate, ratio, typical_size
from featurelab.evaluation.intervals.quantities import beyond, variance

_MOST_SWAPS = 9999
_SWAP_CELLS = 2**20


class Difference(NamedTuple):
    """A difference in a score, its 95% interval, and a two-sided p-value."""

    value: float
    low: float
    high: float
    p_value: float


def accuracy_difference(
    patients: NDArray, gains: NDArray, n_resamples: int, seed: int | None
) -> Difference:
    """Compare accuracies. A row's gain is 1 if only the first is right, -1 if only the second."""
    gain, size = np.bincount(patients, gains), np.bincount(patients)
    # Patients who are alike share one weight, the sum of theirs, so thousands cost as a few.
    kinds, counts = np.unique(gain + 1j * size, return_counts=True)
    rng = np.random.default_rng(seed)
    weights = rng.standard_gamma(counts, (n_resamples, len(kinds)))
    extra = typical_size(patients) * rng.standard_exponential(n_resamples)
    total, rows = weights @ kinds.real, weights @ kinds.imag + extra
    low, high = (
        np.quantile((total - extra) / rows, TAIL),
        np.quantile((total + extra) / rows, 1 - TAIL),
    )
    value = float(gains.mean())
    return Difference(value, min(float(low), value), max(float(high), value), _swap_test(gain, rng))


def _swap_test(gain: NDArray, rng: np.random.Generator) -> float:
    """Return how often the total gain is as large when random patients swap their predictions."""
    amounts, counts = np.unique(np.abs(gain), return_counts=True)
    n_swaps = int(np.clip(_SWAP_CELLS // len(amounts), 999, _MOST_SWAPS))
    alone = counts == 1
    totals = np.empty(n_swaps)
    for batch in gen_batches(n_swaps, max(1, _SWAP_CELLS // len(amounts))):
        size = len(totals[batch])
        # Patients with equal gains are interchangeable, so only how many of them swap matters.
        swapped = rng.binomial(counts[~alone], 0.5, (size, (~alone).sum())) @ amounts[~alone]
        swapped += rng.integers(2, size=(size, alone.sum()), dtype=np.uint8) @ amounts[alone]
        totals[batch] = counts @ amounts - 2 * swapped
    return float(
        ((np.abs(totals) >= abs(gain.sum()) - 1e-9 * (counts @ amounts)).sum() + 1) / (n_swaps + 1)
    )


def error_difference(
    patients: NDArray,
    truth: NDArray,
    predictions: tuple[NDArray, NDArray],
    metric: str,
    n_resamples: int,
    seed: int | None,
) -> Difference:
    """Compare regressions by "r2", "mae" or "rmse"."""
    power = 1 if metric == "mae" else 2
    first, second = (np.abs(predicted - truth) ** power for predicted in predictions)
    gap = beyond(patients, first - second, 0)

    def score(draws: Draws) -> dict[str, Drawn]:
        one, two = (draws.mean(losses, 0, gap) for losses in (first, second))
        if metric == "rmse":
            one, two = Drawn(*np.sqrt(one)), Drawn(*np.sqrt(two))
        excess = Drawn(one.plain - two.plain, one.low - two.high, one.high - two.low)
        if metric != "r2":
            return {metric: excess}
        total = variance(draws, truth)
        gains = ratio(-excess.plain, total.plain), ratio(-excess.high, total.plain)
        return {metric: Drawn(*gains, ratio(-excess.low, total.plain))}

    value, low, high = map(float, estimate(score, patients, n_resamples, seed)[metric])
    p_value = _swap_test(np.bincount(patients, first - second), np.random.default_rng(seed))
    return Difference(value, low, high, p_value)


def auc_difference(
    patients: NDArray, is_case: NDArray[np.bool_], first: NDArray, second: NDArray
) -> Difference:
    """Compare mean ROC areas by DeLong's test, with each patient's rows taken together.

    The last three have a column for each class.
    """
    usable = np.flatnonzero(is_case.any(axis=0) & ~is_case.all(axis=0))
    if not len(usable):
        return Difference(np.nan, np.nan, np.nan, np.nan)
    differences, influence, sizes = [], np.zeros(len(patients)), []
    for column in usable:
        cases = is_case[:, column]
        gains = placements(cases, first[:, column]) - placements(cases, second[:, column])
        differences.append(gains[cases].mean())
        for side in (cases, ~cases):
            sizes.append(side.sum() / typical_size(patients[side]))
            unbiased = np.sqrt(sizes[-1] / max(sizes[-1] - 1, 1))
            influence[side] += (gains[side] - differences[-1]) / side.sum() * unbiased
    value = float(np.mean(differences))
    # Two perfect rankings show no variance, so a part of one misranked patient's is always added.
    fewer = 1 / np.mean(1 / np.reshape(sizes, (-1, 2)).min(axis=1))
    unseen = 0.25 / fewer
    error = np.hypot(np.linalg.norm(np.bincount(patients, influence)) / len(usable), unseen)
    freedom = max(2 * fewer - 2, 2)
    reach, p_value = stdtrit(freedom, 1 - TAIL) * error, 2 * stdtr(freedom, -abs(value) / error)
    return Difference(
        value, max(value - float(reach), -1), min(value + float(reach), 1), float(p_value)
    )


def placements(cases: NDArray[np.bool_], scores: NDArray) -> NDArray:
    """Return, for each row, the share of the other side's rows that it is rightly ranked with.

    The cases' mean is the area under the ROC curve.
    """
    below = rankdata(scores)
    below[cases] -= rankdata(scores[cases])
    below[~cases] -= rankdata(scores[~cases])
    return np.where(cases, below / (~cases).sum(), 1 - below / cases.sum())
