"""A classifier's scores in each draw. Those by class have shape (n_classes, n_draws)."""

import numpy as np
from numpy.typing import NDArray

from featurelab.evaluation.intervals.draws import Drawn, Draws, ratio


def label_scores(
    draws: Draws, truth: NDArray, predicted: NDArray, n_classes: int
) -> tuple[dict[str, Drawn], dict[str, Drawn]]:
    """Score predicted class numbers, overall and by class."""
    right, ones = truth == predicted, np.ones(len(truth))
    hits = draws.tally(truth, n_classes, right)
    true, called = (draws.tally(labels, n_classes, ones) for labels in (truth, predicted))
    missed, alarms = (np.maximum(count - hits, 0) for count in (true, called))
    rejected = np.maximum(true.sum(axis=0) - true - alarms, 0)
    case = np.array([draws.extra(truth == code) for code in range(n_classes)])
    other = np.array([draws.extra(truth != code) for code in range(n_classes)])

    def share(good: NDArray, bad: NDArray, better: NDArray, worse: NDArray) -> Drawn:
        whole = good + bad
        bounds = ratio(good, whole + worse), ratio(good + better, whole + better)
        return Drawn(ratio(good, whole), *bounds)

    def f_score(beta: float) -> Drawn:
        weight = beta**2
        worse = np.maximum(weight * case, other)
        return share((1 + weight) * hits, weight * missed + alarms, (1 + weight) * case, worse)

    sensitivity, specificity = (
        share(hits, missed, case, case),
        share(rejected, alarms, other, other),
    )
    precision = share(hits, alarms, case, other)
    precision.plain[(called == 0) & (true > 0)] = 0
    by_class = {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": precision,
        "npv": share(rejected, missed, other, case),
        "f1": f_score(1),
        "f2": f_score(2),
        "false_negative_rate": sensitivity.complement(),
        "false_positive_rate": specificity.complement(),
    }

    extra, n_hits = draws.extra(), hits.sum(axis=0)
    rarest = np.eye(n_classes)[:, [np.bincount(truth, minlength=n_classes).argmin()]]
    kappa, mcc = zip(
        _agreement(n_hits, true, called),
        _agreement(n_hits, true + extra / n_classes, called + extra / n_classes),
        _agreement(n_hits + extra, true + extra * rarest, called + extra * rarest),
        strict=True,
    )
    overall = {
        "accuracy": draws.mean(right, 0, 1),
        "balanced_accuracy": class_mean(sensitivity),
        "kappa": Drawn(*kappa),
        "mcc": Drawn(*mcc),
    }
    return overall, by_class


def _agreement(n_hits: NDArray, true: NDArray, called: NDArray) -> tuple[NDArray, NDArray]:
    """Return Cohen's kappa and Matthews' correlation."""
    total, chance = true.sum(axis=0), (true * called).sum(axis=0)
    excess = n_hits * total - chance
    variances = [(count * (count.sum(axis=0) - count)).sum(axis=0) for count in (true, called)]
    return ratio(excess, total**2 - chance), ratio(excess, np.sqrt(np.prod(variances, axis=0)), 0.0)


def class_mean(scores: Drawn) -> Drawn:
    """Average over the classes for which a score is defined."""
    defined = ~np.isnan(scores.plain)
    count = defined.sum(axis=0)
    plain = ratio(np.where(defined, scores.plain, 0).sum(axis=0), count)
    # Each class has an imagined patient, and their effects add up as independent errors do.
    down, up = (
        ratio(np.linalg.norm(np.where(defined, bound - scores.plain, 0), axis=0), count)
        for bound in (scores.low, scores.high)
    )
    known = count / len(defined)  # A class with no examples might have scored anything.
    return Drawn(plain, (plain - down) * known, (plain + up) * known + 1 - known)


def area_scores(draws: Draws, truth: NDArray, probabilities: NDArray) -> dict[str, Drawn]:
    """Return each class's area under the ROC curve, and its average precision."""
    areas = [_areas(draws, truth == code, column) for code, column in enumerate(probabilities.T)]
    roc, precision = np.transpose(areas, (1, 2, 0, 3))
    return {"roc_auc": Drawn(*roc), "pr_auc": Drawn(*precision)}


def _areas(draws: Draws, is_case: NDArray[np.bool_], scores: NDArray) -> tuple[Drawn, Drawn]:
    levels = np.unique(-scores[is_case])  # Only a case's score moves either curve.
    first, after = (np.searchsorted(levels, -scores, side) for side in ("left", "right"))
    cases = draws.tally(first, len(levels), is_case)
    alarms = clear = draws.tally(first, len(levels) + 1, ~is_case).cumsum(axis=0)
    if (first != after)[~is_case].any():
        clear = draws.tally(after, len(levels) + 1, ~is_case).cumsum(axis=0)
    n_cases, n_others, alarms, clear = cases.sum(axis=0), alarms[-1], alarms[:-1], clear[:-1]
    case, other = draws.extra(is_case), draws.extra(~is_case)

    def over_cases(values: NDArray) -> NDArray:
        return np.einsum("ij,ij->j", cases, values)

    roc = (1 - ratio(over_cases(alarms + clear) / 2, n_cases * n_others)).clip(0, 1)
    kept = np.minimum(ratio(n_cases, n_cases + case), ratio(n_others, n_others + other))

    found = cases.cumsum(axis=0)
    called = found + alarms
    summed = over_cases(found / called)
    last = case * (n_cases + case) / (n_cases + case + n_others)
    low = np.minimum(
        ratio(over_cases(found / (called + other)), n_cases), ratio(summed + last, n_cases + case)
    )
    high = ratio(over_cases((found + case) / (called + case)) + case, n_cases + case)
    return Drawn(roc, roc * kept, 1 - (1 - roc) * kept), Drawn(ratio(summed, n_cases), low, high)
