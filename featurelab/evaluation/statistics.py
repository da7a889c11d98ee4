"""Tests of whether selectors or pipelines really differ, and how stable a selection is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import stats


def corrected_t_test(
    differences: ArrayLike, test_share: float
) -> tuple[float, float, float, float]:
    """Test paired differences over folds by Nadeau and Bengio's corrected resampled t-test.

    Folds share training rows, so the plain t-test finds differences that aren't there.

    Parameters
    ----------
    differences : array-like of shape (n_folds,)
    test_share : float
        The share of all rows that a fold holds out: 0.2 for five folds.

    Returns
    -------
    mean, low, high, p_value : float
        The mean difference, its 95% interval, and the two-sided p-value. With one fold, the last
        three are NaN.
    """
    values = np.asarray(differences, dtype=float)
    mean, freedom = float(values.mean()), len(values) - 1
    if not freedom:
        return mean, np.nan, np.nan, np.nan
    error = float(np.sqrt(values.var(ddof=1) * (1 / len(values) + test_share / (1 - test_share))))
    reach = float(stats.t.ppf(0.975, freedom)) * error
    p_value = float(2 * stats.t.sf(abs(mean) / error, freedom)) if error else float(mean == 0)
    return mean, mean - reach, mean + reach, p_value


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjust p-values for their number, by Holm's step-down method."""
    values = np.asarray(p_values, dtype=float)
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return adjusted.clip(max=1)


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
    """Compare methods from scores of shape (n_tables, n_methods), higher being better."""
    # Rounded, so that equal accuracies summed in another order still tie.
    by_table = stats.rankdata(-np.round(np.asarray(scores, dtype=float), 10), axis=1)
    n_tables, n_methods = by_table.shape
    ranks, middle = by_table.mean(axis=0), (n_methods + 1) / 2
    # SciPy's test refuses two methods, and gives NaN where every table is a tie.
    total = ((by_table - middle) ** 2).sum()
    statistic = (n_methods - 1) * n_tables**2 * ((ranks - middle) ** 2).sum() / max(total, 1e-12)
    error = np.sqrt(n_methods * (n_methods + 1) / (6 * n_tables))
    first, second = np.triu_indices(n_methods, 1)
    pairwise = np.ones((n_methods, n_methods))
    adjusted = holm(2 * stats.norm.sf(np.abs(ranks[first] - ranks[second]) / error))
    pairwise[first, second] = pairwise[second, first] = adjusted
    critical = stats.studentized_range.ppf(0.95, n_methods, np.inf) / np.sqrt(2) * error
    return Friedman(
        ranks, float(stats.chi2.sf(statistic, n_methods - 1)), pairwise, float(critical)
    )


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
