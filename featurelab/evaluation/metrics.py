"""Scores of held-out predictions, with intervals that resample whole groups."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from sklearn.metrics import confusion_matrix
from sklearn.utils import gen_batches

from featurelab.base.errors import InputError
from featurelab.evaluation.results import Evaluation

_BATCH_CELLS = 2**21
_TAILS = (2.5, 97.5)


class Difference(NamedTuple):
    """A difference in accuracy, its 95% interval, and a two-sided p-value."""

    value: float
    low: float
    high: float
    p_value: float


def metrics_table(
    result: Evaluation, positive: Any = None, n_resamples: int = 1000, random_state: int | None = 0
) -> pd.DataFrame:
    """Score a classifier's predictions, overall and by class.

    One patient's slices are right or wrong together, so the intervals resample groups.

    Parameters
    ----------
    result : Evaluation
    positive : label, optional
        The class whose sensitivity, specificity and so on count as the overall ones. By default,
        those are the means over the classes.
    n_resamples : int
    random_state : int or None

    Returns
    -------
    DataFrame
        Columns `metric`, `class` (None for overall), `value`, and `low` and `high`, which bound a
        95% interval. A ratio with nothing to divide by is NaN, but precision is then 0.
    """
    classes = _classes(result)
    chosen = slice(None) if positive is None else [find_positive(classes, positive)]
    codes = pd.factorize(result.groups)[0]
    n_groups = codes.max() + 1
    cells = np.searchsorted(classes, [result.truth, result.predictions]).T @ [len(classes), 1]
    counts = coo_array((np.ones(len(codes)), (codes, cells)), (n_groups, len(classes) ** 2)).tocsr()

    def score(weights: NDArray) -> dict[tuple[str, Any], NDArray]:
        overall, by_class = _rates((weights @ counts).reshape(-1, len(classes), len(classes)))
        by_class |= _areas(result, weights[:, codes])
        overall |= {name: _mean(values[:, chosen]) for name, values in by_class.items()}
        return {(name, None): values for name, values in overall.items()} | {
            (name, label): values[:, index]
            for name, values in by_class.items()
            for index, label in enumerate(classes.tolist())
        }

    draws = [score(w) for w in _resample(n_groups, len(codes), n_resamples, random_state)]
    rows = []
    for key, (value,) in score(np.ones((1, n_groups))).items():
        values = np.concatenate([draw[key] for draw in draws])
        values = values[~np.isnan(values)]
        low, high = np.percentile(values, _TAILS) if len(values) else (np.nan, np.nan)
        if key[0] == "accuracy" and value == 1:  # No resample can show an error that never came.
            low = (_TAILS[0] / 100) ** (1 / n_groups)
        rows.append((*key, value, low, high))
    table = pd.DataFrame(rows, columns=["metric", "class", "value", "low", "high"], dtype=object)
    return table.astype({"metric": str, "value": float, "low": float, "high": float})


def find_positive(classes: NDArray, positive: Any) -> int:
    """Return the position of the positive class."""
    if positive not in classes.tolist():
        raise InputError(f"The positive class is {positive!r}; choose from {classes.tolist()}.")
    return classes.tolist().index(positive)


def confusion(result: Evaluation) -> NDArray[np.intp]:
    """Count the predictions, with a row for each true class and a column for each predicted."""
    return confusion_matrix(result.truth, result.predictions, labels=_classes(result))


def by_patient(result: Evaluation, patients: ArrayLike) -> Evaluation | None:
    """Give each patient one prediction, from the mean of their probabilities or else by vote.

    Parameters
    ----------
    result : Evaluation
    patients : array-like
        The patient of each row of X, or "" where unknown. Those rows are left out, and so are
        patients who have more than one true label.

    Returns
    -------
    Evaluation, or None if no patient is left
    """
    classes, ids = _classes(result), np.asarray(patients)[result.rows]
    labels = pd.Series(result.truth).groupby(ids).transform("nunique").to_numpy()
    kept = np.flatnonzero((labels == 1) & (ids != ""))
    if not len(kept):
        return None
    votes = result.predictions[:, None] == classes
    shares = votes if result.probabilities is None else result.probabilities
    units = pd.DataFrame({"patient": ids, "fold": result.folds}).iloc[kept]
    codes = units.groupby(["patient", "fold"], sort=False).ngroup().to_numpy()
    means = pd.DataFrame(shares[kept]).groupby(codes).mean().to_numpy()
    first = kept[np.unique(codes, return_index=True)[1]]
    return replace(
        result,
        predictions=classes[means.argmax(axis=1)],
        probabilities=means,
        **{name: getattr(result, name)[first] for name in ("truth", "rows", "folds", "groups")},
    )


def paired_difference(
    first: Evaluation, second: Evaluation, n_resamples: int = 2000, random_state: int | None = 0
) -> Difference:
    """Test how much more accurate `first` is than `second`, on the same held-out rows.

    The interval resamples groups. The p-value comes from swapping the two pipelines'
    predictions within random groups.
    """
    if not np.array_equal(first.rows, second.rows) or not np.array_equal(first.truth, second.truth):
        raise InputError("The two evaluations hold out different rows; use the same data and cv.")
    _classes(first)
    codes = pd.factorize(first.groups)[0]
    gains = (first.predictions == first.truth).astype(int) - (second.predictions == second.truth)
    gain, size = np.bincount(codes, gains), np.bincount(codes)
    resamples = _resample(len(gain), len(gain), n_resamples, random_state)
    low, high = np.percentile(np.concatenate([w @ gain / (w @ size) for w in resamples]), _TAILS)
    # Groups with equal gains are interchangeable, so only the number swapped among them matters.
    amounts, n_groups = np.unique(np.abs(gain), return_counts=True)
    swapped = np.random.default_rng(random_state).binomial(n_groups, 0.5, (9999, len(amounts)))
    extreme = np.abs((n_groups - 2 * swapped) @ amounts) >= abs(gain.sum())
    p_value = (extreme.sum() + 1) / (len(extreme) + 1)
    return Difference(float(gains.mean()), float(low), float(high), float(p_value))


def _classes(result: Evaluation) -> NDArray:
    if result.classes is None:
        raise InputError("These scores are for classifiers; for a regression, use .score.")
    return result.classes


def _resample(n_groups: int, width: int, n_resamples: int, seed: int | None) -> Iterator[NDArray]:
    """Yield how often each group is drawn, in batches that stay small when `width` wide."""
    rng = np.random.default_rng(seed)
    for batch in gen_batches(n_resamples, max(1, _BATCH_CELLS // width)):
        yield rng.multinomial(n_groups, np.full(n_groups, 1 / n_groups), batch.stop - batch.start)


def _ratio(top: NDArray, bottom: NDArray, empty: float = np.nan) -> NDArray:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty), where=bottom > 0)


def _mean(values: NDArray) -> NDArray:
    """Average over the classes for which a score is defined."""
    return _ratio(np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1))


def _rates(matrices: NDArray) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """Score a stack of confusion matrices, overall and by class."""
    hits = np.einsum("bii->bi", matrices)
    true, called, total = matrices.sum(axis=2), matrices.sum(axis=1), matrices.sum(axis=(1, 2))
    sensitivity = _ratio(hits, true)
    false_alarms = _ratio(called - hits, total[:, None] - true)
    by_class = {
        "sensitivity": sensitivity,
        "specificity": 1 - false_alarms,
        "precision": np.where(true + called > 0, _ratio(hits, called, 0.0), np.nan),
        "f1": _ratio(2 * hits, true + called),
        "f2": _ratio(5 * hits, 4 * true + called),
        "false_negative_rate": 1 - sensitivity,
        "false_positive_rate": false_alarms,
    }
    chance = (true * called).sum(axis=1)
    excess = hits.sum(axis=1) * total - chance
    variances = (total**2 - (true**2).sum(axis=1)) * (total**2 - (called**2).sum(axis=1))
    overall = {
        "accuracy": hits.sum(axis=1) / total,
        "balanced_accuracy": _mean(sensitivity),
        "kappa": _ratio(excess, total**2 - chance),
        "mcc": _ratio(excess, np.sqrt(variances), 0.0),
    }
    return overall, by_class


def _areas(result: Evaluation, weights: NDArray) -> dict[str, NDArray]:
    """Return each class's ROC area and average precision, for each weighting of the rows."""
    if result.probabilities is None:
        return {}
    roc, pr = [], []
    for label, scores in zip(_classes(result), result.probabilities.T, strict=True):
        order = np.argsort(-scores)
        ties = np.unique(-scores[order], return_index=True)[1]
        ranked, is_case = weights[:, order], result.truth[order] == label
        cases, others = (
            np.add.reduceat(ranked * side, ties, axis=1) for side in (is_case, ~is_case)
        )
        found, alarms = cases.cumsum(axis=1), others.cumsum(axis=1)
        roc.append(_ratio((others * (found - cases / 2)).sum(axis=1), found[:, -1] * alarms[:, -1]))
        pr.append(_ratio((cases * _ratio(found, found + alarms, 0.0)).sum(axis=1), found[:, -1]))
    return {"roc_auc": np.column_stack(roc), "pr_auc": np.column_stack(pr)}
