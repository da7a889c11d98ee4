"""Tests of whether selectors or pipelines really differ, and how stable a selection is."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats

_SHUFFLES = 9999


def corrected_t_test(
    differences: ArrayLike, test_share: float
) -> tuple[float, float, float, float]:
    """Test paired differences over folds by Nadeau and Bengio's corrected resampled t-test.

    Folds share training rows, so the plain t-test finds differences that aren't there.

    Parameters
    ----------
    differences : array-like of shape (n_folds,)
        One model's score less the other's.
    test_share : float
        The share of all rows that a fold holds out: 0.2 for five folds.

    Returns
    -------
    mean, low, high, p_value : float
        The mean difference, its 95% interval, and the two-sided p-value. With one fold, the last
        three are NaN.
    """
    values = _rounded(differences)
    mean, freedom = float(values.mean()), len(values) - 1
    if not freedom:
        return mean, np.nan, np.nan, np.nan
    error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + test_share / (1 - test_share))))
    if mean and error < 1e-9 * abs(mean):
        # Equal differences say nothing of the variance. They are worth what a sign test gives,
        # on as many folds as share no test rows.
        n_apart = max(2, min(len(values), round(1 / max(test_share, 1e-9))))
        error = abs(mean) / float(stats.t.isf(0.5**n_apart, freedom))
    reach = float(stats.t.ppf(0.975, freedom)) * error
    p_value = float(2 * stats.t.sf(abs(mean) / error, freedom)) if error else 1.0
    return mean, mean - reach, mean + reach, p_value


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjust p-values for their number, by Holm's step-down method."""
    values = np.asarray(p_values, dtype=float)
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1)


@dataclass(frozen=True)
class Wilcoxon:
    """A comparison of two methods over several tables.

    Attributes
    ----------
    wins, ties, losses : int
        The tables on which the first method scores higher, the same and lower.
    p_value : float
        Two-sided, by Wilcoxon's signed-rank test.
    """

    wins: int
    ties: int
    losses: int
    p_value: float


def wilcoxon(first: ArrayLike, second: ArrayLike) -> Wilcoxon:
    """Compare two methods from their scores on each table, higher being better."""
    leads = _rounded(np.subtract(first, second))
    leads = leads[~np.isnan(leads)]
    decided = leads[leads != 0]
    p_value = float(stats.wilcoxon(decided).pvalue) if len(decided) > 1 else 1.0
    return Wilcoxon(
        int((leads > 0).sum()), len(leads) - len(decided), int((leads < 0).sum()), p_value
    )


def _rounded(scores: ArrayLike) -> NDArray[np.float64]:
    """Round, so that equal accuracies summed in another order still tie."""
    return np.round(np.asarray(scores, dtype=float), 12)


@dataclass(frozen=True)
class Friedman:
    """A comparison of methods over several tables.

    Attributes
    ----------
    ranks : ndarray of shape (n_methods,)
        Mean ranks; 1 is the best.
    p_value : float
        That all the methods are alike.
    pairwise : ndarray of shape (n_methods, n_methods)
        Holm-adjusted p-values of the differences in rank.
    critical_difference : float
        Nemenyi's, at 5%.
    """

    ranks: NDArray[np.float64]
    p_value: float
    pairwise: NDArray[np.float64]
    critical_difference: float


def friedman(scores: ArrayLike) -> Friedman:
    """Compare methods from scores of shape (n_tables, n_methods), higher being better.

    The p-values come from shuffling each table's ranks. With few tables or two methods, the usual
    chi-squared formula finds a difference that isn't there up to one time in eight.
    """
    by_table = stats.rankdata(-_rounded(scores), axis=1)
    n_tables, n_methods = by_table.shape
    totals, rng = by_table.sum(axis=0), np.random.default_rng(0)
    shuffled = np.zeros((_SHUFFLES, n_methods))
    for ranks in by_table:
        shuffled += rng.permuted(np.broadcast_to(ranks, shuffled.shape), axis=1)

    def share_as_large(null: NDArray, seen: NDArray) -> NDArray:
        return (null.size + 1 - np.searchsorted(np.sort(null, None), seen)) / (null.size + 1)

    p_value = share_as_large(np.square(shuffled).sum(axis=1), np.square(totals).sum())
    first, second = np.triu_indices(n_methods, 1)
    gaps = share_as_large(np.abs(np.diff(shuffled)), np.abs(totals[first] - totals[second]))
    pairwise = np.ones((n_methods, n_methods))
    pairwise[first, second] = pairwise[second, first] = holm(gaps)
    error = np.sqrt(n_methods * (n_methods + 1) / (6 * n_tables))
    critical = _studentized_range(n_methods) / np.sqrt(2) * error
    return Friedman(totals / n_tables, float(p_value), pairwise, float(critical))


@cache
def _studentized_range(n_methods: int) -> float:
    return float(stats.studentized_range.ppf(0.95, n_methods, np.inf))


def stability(masks: ArrayLike) -> float:
    """Return Nogueira's stability of subsets, given one mask a row.

    It is 1 where all are the same, and about 0 for random subsets of those sizes.
    """
    chosen = np.asarray(masks, dtype=bool)
    density = chosen.mean()
    if len(chosen) < 2:
        return np.nan
    if density in (0, 1):
        return 1.0
    return float(1 - chosen.var(axis=0, ddof=1).mean() / (density * (1 - density)))
