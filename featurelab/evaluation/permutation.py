"""Whether a whole pipeline does better than it would on shuffled labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featurelab.base.checks import check_count
from featurelab.base.groups.splits import group_codes
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.parallel import run_jobs
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.validation import cross_validate


@dataclass(frozen=True)
class NullScore:
    """The held-out score on one shuffle of the labels."""

    score: float


@dataclass(frozen=True, eq=False)
class Permutation:
    """What `permutation_test` found.

    Attributes
    ----------
    metric : {"roc_auc", "accuracy", "r2"}
        The first of these that the model has.
    score : float
        That, on the true labels.
    null_scores : ndarray of shape (n_permutations,)
        The same on each shuffle.
    """

    metric: str
    score: float
    null_scores: NDArray[np.float64]

    @classmethod
    def of(cls, held_out: Evaluation, nulls: Sequence[NullScore]) -> Self:
        """Put the true labels' result beside the shuffles'."""
        return cls(*_statistic(held_out), np.array([null.score for null in nulls]))

    @property
    def p_value(self) -> float:
        """The share of the labellings, the true one included, that score at least as high."""
        return float(1 + (~(self.null_scores < self.score)).sum()) / (1 + len(self.null_scores))


def permutation_test(
    model: Any,
    X: Any,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    *,
    n_permutations: int = 99,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Permutation:
    """Cross-validate a model on the true labels, and again on shuffles of them.

    Every step is fitted anew each time, selection included. Patients swap labels as wholes. If
    some patient's rows differ in label, the labels are shuffled within each patient instead.

    Parameters
    ----------
    model, X, y, groups, cv
        As for `evaluate`.
    n_permutations : int, default=99
        The number of shuffles. The least p-value is one over one more than this.
    random_state : int, default=0
        Seeds the folds and the shuffles.
    n_jobs : int, default=None
        Shuffles to run at once; by default, one.

    Returns
    -------
    Permutation
        With `.score`, `.null_scores` and `.p_value`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.evaluation import permutation_test
    >>> model = make_classifier("linear_discriminant")
    >>> permutation_test(model, *load_wine(return_X_y=True), n_permutations=19).p_value
    0.05
    """
    check_count("n_permutations", n_permutations, 1)
    folds = Folds.make(X, y, groups, cv, [random_state], model=model)
    jobs = (partial(null_score, model, folds, number) for number in range(n_permutations))
    nulls = dict(run_jobs(jobs, n_jobs))
    return Permutation.of(cross_validate(model, folds), [nulls[n] for n in range(len(nulls))])


def null_score(model: Any, folds: Folds, number: int) -> NullScore:
    """Cross-validate on one shuffle.

    Labels move only among the groups that the first repeat holds out together. So every fold keeps
    its balance of classes, and labels that only a site tells apart count as no finding.
    """
    starts = [place for place, fold in enumerate(folds) if not fold.number]
    first = replace(folds, folds=folds.folds[: (*starts, len(folds))[1]])
    rng = np.random.default_rng([first.folds[0].seed or 0, number])
    strata = np.full(len(folds.y), -1)
    for fold in first:
        strata[fold.test] = fold.number
    codes = group_codes(folds.groups if folds.patients is None else folds.patients, len(folds.y))
    if pd.Series(folds.y).groupby(codes).nunique().max() > 1:
        shuffled = folds.y[_shuffle_within(codes, rng)]
    else:
        firsts = np.unique(codes, return_index=True)[1]
        shuffled = folds.y[firsts[_shuffle_within(strata[firsts], rng)]][codes]
    return NullScore(_statistic(cross_validate(model, replace(first, y=shuffled)))[1])


def _shuffle_within(strata: NDArray, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return a permutation that moves each item only within its stratum."""
    order = np.empty(len(strata), np.intp)
    order[np.argsort(strata, kind="stable")] = np.lexsort((rng.random(len(strata)), strata))
    return order


def _statistic(held_out: Evaluation) -> tuple[str, float]:
    if held_out.classes is None:
        return "r2", held_out.score
    if held_out.probabilities is None:
        return "accuracy", held_out.score
    return "roc_auc", held_out.roc_auc
