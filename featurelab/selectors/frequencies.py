"""How often each feature is chosen on half of the groups, and which are too often for luck."""

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_X_y
from sklearn.utils.parallel import Parallel, delayed

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit, resolve_groups
from featurelab.base.pipelines import pipeline_steps
from featurelab.selectors.rows import MATRIX_RULES, TrainingRows
from featurelab.selectors.support import as_input_error, generator


@dataclass(frozen=True, eq=False, repr=False)
class FeatureFrequencies:
    """What `feature_frequencies` found.

    Attributes
    ----------
    names : ndarray of shape (n_features,)
        The columns' names, or x0, x1 and so on.
    frequency : ndarray of shape (n_features,)
        The share of the resamples that chose each column.
    candidates : bool ndarray of shape (n_features,)
        The columns that competed: those that vary, and that the selector was not told to include.
    n_resamples : int
        Twice the number of pairs.
    max_false : float
        The bound on the expected number of false selections in `support`.
    """

    names: NDArray
    frequency: NDArray[np.float64]
    candidates: NDArray[np.bool_]
    n_resamples: int
    max_false: float

    @property
    def mean_size(self) -> float:
        """How many candidates a resample chose, on average."""
        return float(self.frequency[self.candidates].sum())

    @property
    def threshold(self) -> float:
        """The least frequency that keeps the bound. Above 1, no frequency does."""
        return (1 + self._least_bound / self.max_false) / 2

    @property
    def false_bound(self) -> NDArray[np.float64]:
        """For each candidate, the bound on false selections among those at least as frequent."""
        lead = 2 * self.frequency - 1
        usable = self.candidates & (lead > 0)
        return np.divide(self._least_bound, lead, np.full(len(lead), np.inf), where=usable)

    @property
    def support(self) -> NDArray[np.bool_]:
        """The stable features: the candidates whose frequency reaches the threshold."""
        return self.false_bound <= self.max_false * (1 + 1e-9)

    @property
    def _least_bound(self) -> float:
        return self.mean_size**2 / max(1, int(self.candidates.sum()))

    def to_frame(self) -> pd.DataFrame:
        """Return each column's `frequency`, `false_bound` and `stable`, the most frequent first."""
        columns = {"frequency": self.frequency, "false_bound": self.false_bound}
        frame = pd.DataFrame(
            columns | {"stable": self.support}, pd.Index(self.names, name="feature")
        )
        return frame.sort_values("frequency", ascending=False, kind="stable")

    def summary(self) -> str:
        """Say what was found, and under which bound."""
        count = int(self.candidates.sum())
        if self.threshold > 1:
            room = isqrt(int(count * self.max_false))
            remedy = f"Select at most {room}, or allow" if room else "Allow"
            return (
                f"No feature can be called stable: choosing {self.mean_size:.3g} of {count:,} on "
                f"each resample allows no bound below {self._least_bound:.3g} false selections. "
                f"{remedy} more than {self.max_false:g}."
            )
        return (
            f"{self.support.sum()} of {count:,} features were chosen in at least "
            f"{self.threshold:.0%} of {self.n_resamples} resamples. On average, at most "
            f"{self.max_false:g} of such a list is there by chance."
        )

    def __repr__(self) -> str:
        return f"<FeatureFrequencies: {self.summary()}>"


def feature_frequencies(
    selector: Any,
    X: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    n_pairs: int = 25,
    max_false: float = 1.0,
    task: str = "auto",
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> FeatureFrequencies:
    """Count how often each feature is chosen over resamples, with a bound on false selections.

    The groups are cut in two, `n_pairs` times, and the selector is fitted on each half. If it
    chooses q of p columns on average, then among the columns with a frequency of at least t, the
    expected number of false ones is at most q² / (p (2t - 1)). A column is false if the selector
    is no likelier to choose it than blind picking is, as holds for columns of like noise.

    Parameters
    ----------
    selector : selector, or Pipeline that ends in one
        Anything with `get_support`. Steps before it, such as an imputer, must keep every column.
        The bound is useful only if it keeps fewer than the square root of p columns.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The table.
    y : array-like of shape (n_samples,)
        Classes, or a quantity.
    groups : array-like of shape (n_samples,), default=None
        Each row's patient, whose rows all fall in one half.
    n_pairs : int, default=25
        How many times to cut. The selector is fitted twice as often.
    max_false : float, default=1.0
        The expected number of false selections to allow, which sets the threshold.
    task : {"auto", "classification", "regression"}, default="auto"
        What `y` holds. By default, what the selector says, or else what all of `y` shows.
    random_state : int, RandomState or None, default=0
        Seeds the cuts, and the selector in each half.
    n_jobs : int, default=None
        Processes that share the fits. None is one.

    Returns
    -------
    frequencies : FeatureFrequencies
        Each column's frequency, the threshold, and the columns that reach it.

    See Also
    --------
    FrequencyDisplay : Plots the result.

    References
    ----------
    .. [1] N. Meinshausen and P. Bühlmann, "Stability selection", Journal of the Royal Statistical
       Society B 72(4), 2010.
    .. [2] R. Shah and R. Samworth, "Variable selection with error control: another look at
       stability selection", Journal of the Royal Statistical Society B 75(1), 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.selectors import GuideSelector, feature_frequencies
    >>> X = np.random.default_rng(0).normal(size=(200, 50))
    >>> selector = GuideSelector("linear", max_features=3)
    >>> found = feature_frequencies(selector, X, X[:, 4] + X[:, 7] > 0, n_pairs=10, max_false=0.25)
    >>> found.names[found.support].tolist()
    ['x4', 'x7']
    """
    check_count("n_pairs", n_pairs, 1)
    check_number("max_false", max_false, 1e-9, np.inf)
    last = _last_step(selector)
    require("selector", selector, hasattr(last, "get_support"), "one that has get_support")
    with as_input_error():
        matrix, _ = check_X_y(X, y, ensure_all_finite="allow-nan", **MATRIX_RULES)
    task = getattr(last, "task", task) if task == "auto" else task
    rows = TrainingRows.of(matrix, y, resolve_groups(X, groups), task)
    table, rng = X if hasattr(X, "iloc") else matrix, generator(random_state)
    halves = [half for _ in range(n_pairs) for _, half in rows.splits(2, int(rng.integers(2**31)))]
    fits = (delayed(_choose)(selector, table, rows, half, rng.integers(2**31)) for half in halves)
    supports, included = zip(*Parallel(n_jobs)(fits), strict=True)
    names = getattr(X, "columns", [f"x{column}" for column in range(matrix.shape[1])])
    candidates = _varies(matrix) & ~included[0]
    frequency = np.mean(supports, axis=0)
    return FeatureFrequencies(
        np.array(names, object), frequency, candidates, len(halves), max_false
    )


def _last_step(model: Any) -> Any:
    steps = pipeline_steps(model)
    return steps[-1][1] if steps else None


def _choose(
    selector: Any, table: Any, rows: TrainingRows, half: NDArray[np.intp], seed: int
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return what a fresh selector keeps on these rows, and what it was told to keep."""
    selector = clone(selector)
    # One seed for every half would make a selector's own luck pass for stability.
    seeded = [name for name in selector.get_params() if name.endswith("random_state")]
    selector.set_params(**dict.fromkeys(seeded, int(seed)))
    groups = np.arange(len(half)) if rows.groups is None else rows.groups[half]
    last = _last_step(
        fit(selector, _safe_indexing(table, half), rows.y[half], groups, task=rows.task)
    )
    if len(support := last.get_support()) != table.shape[1]:
        raise InputError(
            f"The steps before the selector gave it {len(support)} of {table.shape[1]} columns. "
            "They must keep every column, as SimpleImputer(keep_empty_features=True) does."
        )
    return support, getattr(last, "included_", np.zeros_like(support))


def _varies(X: Any) -> NDArray[np.bool_]:
    if sparse.issparse(X):
        return (X.nanmax(axis=0).toarray() > X.nanmin(axis=0).toarray()).ravel()
    return np.fmax.reduce(X) > np.fmin.reduce(X)
