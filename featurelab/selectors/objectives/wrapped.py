"""Any estimator or function as an objective."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed

from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit
from featurelab.base.groups.splits import Split
from featurelab.base.tasks import Task
from featurelab.selectors.objectives.base import Masks, Objective
from featurelab.selectors.rows import TrainingRows


class FunctionObjective(Objective):
    """Calls `function(mask)` or `function(X[:, mask], y)` for each mask, through joblib.

    The second form also gets `groups` and `sample_weight`, if it has parameters of those names.
    """

    def __init__(
        self, function: Callable[..., float], rows: TrainingRows, n_jobs: int | None
    ) -> None:
        parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        self._takes_mask = len(required) == 1 and required[0].kind != required[0].VAR_POSITIONAL
        given = {"groups": rows.groups, "sample_weight": rows.weights}
        taken = {p.name: given[p.name] for p in parameters if p.name in given}
        if rows.weights is not None and "sample_weight" not in taken:
            raise InputError("The objective has no sample_weight parameter; add one, or pass none.")
        function = partial(function, **taken)
        self._function, self._X, self._y, self._n_jobs = function, rows.X, rows.y, n_jobs

    def scores(self, masks: Masks) -> Iterable[float]:
        calls = (
            delayed(self._function)(mask.copy())
            if self._takes_mask
            else delayed(self._function)(self._X[:, mask], self._y)
            for mask in masks
        )
        # One at a time, so that Ctrl-C loses no finished score.
        for score in Parallel(self._n_jobs, return_as="generator")(calls):
            if np.ndim(score) or np.isnan(score):
                raise InputError(f"The objective returned {score!r}; it must return one number.")
            yield float(score)


def cross_validated(
    estimator: Any, scoring: Any, splits: list[Split], task: Task
) -> Callable[..., float]:
    """Return a function that gives an estimator's mean held-out score on some columns."""
    return partial(_mean_score, estimator, check_scoring(estimator, scoring), splits, task)


def _mean_score(
    estimator: Any,
    scorer: Any,
    splits: list[Split],
    task: Task,
    X: Any,
    y: NDArray,
    groups: NDArray | None,
    sample_weight: NDArray | None,
) -> float:
    def weights(rows: NDArray) -> dict[str, NDArray]:
        return {} if sample_weight is None else {"sample_weight": sample_weight[rows]}

    scores = []
    for train, test in splits:
        inner = None if groups is None else groups[train]
        model = fit(clone(estimator), X[train], y[train], inner, task=task, **weights(train))
        scores.append(scorer(model, X[test], y[test], **weights(test)))
    return float(np.mean(scores))
