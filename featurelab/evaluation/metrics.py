"""Scores of held-out predictions, with intervals that count patients rather than rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import confusion_matrix

from featurelab.base.checks import check_choice, check_count
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import group_codes
from featurelab.evaluation.intervals.calibration import calibration_scores, calibration_slope
from featurelab.evaluation.intervals.classes import area_scores, class_mean, label_scores
from featurelab.evaluation.intervals.differences import (
    Difference,
    accuracy_difference,
    auc_difference,
    error_difference,
)
from featurelab.evaluation.intervals.draws import Drawn, Draws, Estimate, estimate, exact_share
from featurelab.evaluation.intervals.quantities import error_scores
from featurelab.evaluation.results import Evaluation

_BY_CLASS = " by class"


def metrics_table(
    result: Evaluation,
    positive: Any = None,
    n_resamples: int = 1000,
    random_state: int | None = 0,
    *,
    patients: ArrayLike | None = None,
) -> pd.DataFrame:
    """Score a classifier's predictions, overall and by class, or a regressor's.

    One patient's slices are right or wrong together, so the intervals weigh whole patients at
    random. They also allow for a patient unlike any that was seen, so a perfect score on a few
    patients is not taken for certain.

    Parameters
    ----------
    result : Evaluation
        From `evaluate`.
    positive : label, default=None
        The class whose sensitivity, specificity and so on count as the overall ones. By default,
        those are the means over the classes.
    n_resamples : int, default=1000
        How many times the patients' weights are drawn.
    random_state : int or None, default=0
        Seeds those draws.
    patients : array-like of shape (n_samples,), default=None
        The patient of each row of X, where the evaluation's groups are something larger, such as
        hospitals. By default, the groups are the patients.

    Returns
    -------
    DataFrame
        Columns `metric`, `class` (None for overall), `value`, and `low` and `high`, which bound a
        95% interval. A ratio with nothing to divide by is NaN, but precision is then 0. With
        probabilities come `roc_auc`, `pr_auc`, `brier`, `calibration_error` and
        `calibration_slope`. A regression has `r2`, `mae` and `rmse`.

    See Also
    --------
    paired_difference : Compares two evaluations.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from featurelab import evaluate
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.evaluation import metrics_table
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> result = evaluate(make_classifier("logistic"), X, y)
    >>> accuracy = metrics_table(result).iloc[0]
    >>> accuracy["metric"], bool(0.95 < accuracy["low"] < result.accuracy < accuracy["high"])
    ('accuracy', True)
    """
    check_count("n_resamples", n_resamples, 1)
    codes, rows = _patient_codes(result, patients), []
    for name, scores in estimate_metrics(
        result, codes, positive, n_resamples, random_state
    ).items():
        labels = _classes(result).tolist() if name.endswith(_BY_CLASS) else [None]
        for label, values in zip(labels, np.array(scores).reshape(3, -1).T, strict=True):
            rows.append((name.removesuffix(_BY_CLASS), label, *values))
    table = pd.DataFrame(rows, columns=["metric", "class", "value", "low", "high"], dtype=object)
    return table.astype({"metric": str, "value": float, "low": float, "high": float})


def estimate_metrics(
    result: Evaluation, codes: NDArray, positive: Any, n_resamples: int, seed: int | None
) -> dict[str, Estimate]:
    """Return what `metrics_table` lays out. `codes` numbers each prediction's patient."""
    if result.classes is None and positive is None:
        pair = result.truth.astype(float), result.predictions.astype(float)
        return estimate(lambda draws: error_scores(draws, *pair), codes, n_resamples, seed)

    classes, shares = _classes(result), result.probabilities
    chosen = _chosen(classes, positive)
    truth, predicted = (np.searchsorted(classes, v) for v in (result.truth, result.predictions))

    def score(draws: Draws) -> dict[str, Drawn]:
        overall, by_class = label_scores(draws, truth, predicted, len(classes))
        if shares is not None:
            by_class |= area_scores(draws, truth, shares)
        for name, scores in by_class.items():
            overall[name] = class_mean(Drawn(*(part[chosen] for part in scores)))
        if shares is not None:
            overall |= calibration_scores(draws, truth, shares)
        return overall | {name + _BY_CLASS: scores for name, scores in by_class.items()}

    estimates = estimate(score, codes, n_resamples, seed)
    estimates["accuracy"] = exact_share(codes, truth == predicted) or estimates["accuracy"]
    if shares is not None:
        forecast = shares.argmax(axis=1) if len(chosen) > 2 else np.full(len(truth), chosen[-1])
        chances = shares[np.arange(len(truth)), forecast]
        estimates["calibration_slope"] = calibration_slope(codes, truth == forecast, chances)
    return dict(sorted(estimates.items(), key=lambda item: item[0].endswith(_BY_CLASS)))


def paired_difference(
    first: Evaluation,
    second: Evaluation,
    n_resamples: int = 2000,
    random_state: int | None = 0,
    *,
    metric: str | None = None,
    positive: Any = None,
    patients: ArrayLike | None = None,
) -> Difference:
    """Test how far the score of `first` is above that of `second`, on the same held-out rows.

    The interval is made as in `metrics_table`, and the p-value comes from swapping the two
    models' predictions for random patients. ROC areas are compared by DeLong's test, with each
    patient's rows taken together.

    Parameters
    ----------
    first, second : Evaluation
        From `evaluate`, with the same data and `cv`.
    n_resamples : int, default=2000
        How many times the patients' weights are drawn.
    random_state : int or None, default=0
        Seeds those draws.
    metric : {"accuracy", "roc_auc", "r2", "mae", "rmse"}, default=None
        By default accuracy, or R squared for a regression. For the last two, lower is better.
    positive : label, default=None
        The class whose ROC area is compared. By default, the mean over the classes.
    patients : array-like of shape (n_samples,), default=None
        The patient of each row of X, where the evaluation's groups are something larger, such as
        hospitals. By default, the groups are the patients.

    Returns
    -------
    Difference
        `value`, the `low` and `high` ends of its 95% interval, and a two-sided `p_value`.

    References
    ----------
    .. [1] E. DeLong, D. DeLong and D. Clarke-Pearson, "Comparing the areas under two or more
           correlated receiver operating characteristic curves", Biometrics 44(3), 1988.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from featurelab import evaluate
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.evaluation import paired_difference
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> result = evaluate(make_classifier("logistic"), X, y)
    >>> stump = evaluate(make_classifier("fine_tree", max_splits=1), X, y)
    >>> difference = paired_difference(result, stump, metric="roc_auc")
    >>> difference.low > 0, difference.p_value < 0.05
    (True, True)
    """
    if not np.array_equal(first.rows, second.rows) or not np.array_equal(first.truth, second.truth):
        raise InputError("The two evaluations hold out different rows; use the same data and cv.")
    metrics = ("r2", "mae", "rmse") if first.classes is None else ("accuracy", "roc_auc")
    metric = metric or metrics[0]
    check_choice("metric", metric, metrics)
    check_count("n_resamples", n_resamples, 1)
    if first is second:
        return Difference(0.0, 0.0, 0.0, 1.0)
    codes, truth = _patient_codes(first, patients), first.truth
    if first.classes is None:
        pair = first.predictions.astype(float), second.predictions.astype(float)
        return error_difference(codes, truth.astype(float), pair, metric, n_resamples, random_state)
    if metric == "accuracy":
        gains = (first.predictions == truth).astype(int) - (second.predictions == truth)
        return accuracy_difference(codes, gains, n_resamples, random_state)
    if first.probabilities is None or second.probabilities is None:
        raise InputError("A ROC area needs probabilities; use models that have predict_proba.")
    chosen = _chosen(first.classes, positive)
    shares = first.probabilities[:, chosen], second.probabilities[:, chosen]
    return auc_difference(codes, truth[:, None] == first.classes[chosen], *shares)


def by_patient(result: Evaluation, patients: ArrayLike) -> Evaluation | None:
    """Give each patient one prediction: by their mean probabilities, their vote or their mean.

    Parameters
    ----------
    result : Evaluation
        From `evaluate`.
    patients : array-like of shape (n_samples,)
        The patient of each row of X, or "" where unknown. Those rows are left out, and so are
        patients who have more than one true label or value.

    Returns
    -------
    Evaluation or None
        None if no patient is left.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from featurelab import evaluate
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.evaluation import by_patient
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> patients = [f"{label}-{row % 20}" for row, label in enumerate(y)]
    >>> result = evaluate(make_classifier("logistic"), X, y, groups=patients)
    >>> by_patient(result, patients)
    Evaluation(accuracy=1.0000, 40 predictions)
    """
    ids, classes = _of_predictions(result, patients), result.classes
    labels = pd.Series(result.truth).groupby(ids).transform("nunique").to_numpy()
    kept = np.flatnonzero((labels == 1) & (ids != ""))
    if not len(kept):
        return None
    answers = result.probabilities
    if answers is None:
        answers = result.predictions if classes is None else result.predictions[:, None] == classes
    units = pd.DataFrame({"patient": ids, "fold": result.folds}).iloc[kept]
    codes = units.groupby(["patient", "fold"], sort=False).ngroup().to_numpy()
    means = pd.DataFrame(answers[kept]).groupby(codes).mean().to_numpy()
    first = kept[np.unique(codes, return_index=True)[1]]
    return replace(
        result,
        predictions=means[:, 0] if classes is None else classes[means.argmax(axis=1)],
        probabilities=None if classes is None else means,
        **{name: getattr(result, name)[first] for name in ("truth", "rows", "folds", "groups")},
    )


def find_positive(classes: NDArray, positive: Any) -> int:
    """Return the position of the positive class."""
    if positive not in classes.tolist():
        raise InputError(f"The positive class is {positive!r}; choose from {classes.tolist()}.")
    return classes.tolist().index(positive)


def confusion(result: Evaluation) -> NDArray[np.intp]:
    """Count the predictions, with a row for each true class and a column for each predicted."""
    return confusion_matrix(result.truth, result.predictions, labels=_classes(result))


def _classes(result: Evaluation) -> NDArray:
    if result.classes is None:
        raise InputError("A regression has no classes; leave out what names or counts them.")
    return result.classes


def _chosen(classes: NDArray, positive: Any) -> list[int]:
    return list(range(len(classes))) if positive is None else [find_positive(classes, positive)]


def _of_predictions(result: Evaluation, patients: ArrayLike) -> NDArray:
    ids = np.asarray(patients)
    if ids.ndim != 1 or len(ids) <= result.rows.max():
        raise InputError(f"patients has shape {ids.shape}; give one value for each row of X.")
    return ids[result.rows]


def _patient_codes(result: Evaluation, patients: ArrayLike | None) -> NDArray[np.intp]:
    ids = result.groups if patients is None else _of_predictions(result, patients)
    return group_codes(ids, len(result.rows))
