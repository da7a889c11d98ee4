"""Any estimator or function as an objective."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import check_scoring
from sklearn.utils.parallel import Parallel, delayed

from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit_rows
from featurelab.base.groups.splits import Split
from featurelab.selectors.objectives.base import Masks, Objective
from featurelab.selectors.problem import TrainingRows


class FunctionObjective(Objective):
    """Calls `function(mask)` or `function(X[:, mask], y)` for each mask, through joblib.

    The second form also gets `groups`, if it has a parameter of that name.
    """

    def __init__(
        self, function: Callable[..., float], rows: TrainingRows, n_jobs: int | None
    ) -> None:
        parameters = inspect.signature(function).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD]
        self._takes_mask = len(required) == 1 and required[0].kind != required[0].VAR_POSITIONAL
        if any(p.name == "groups" for p in parameters):
            function = partial(function, groups=rows.groups)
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


def cross_validated(estimator: Any, scoring: Any, splits: list[Split]) -> Callable[..., float]:
    """Return a function that gives an estimator's mean held-out score on some columns."""
    return partial(_mean_score, estimator, check_scoring(estimator, scoring), splits)


def _mean_score(
    estimator: Any, scorer: Any, splits: list[Split], X: Any, y: NDArray, groups: NDArray | None
) -> float:
    scores = []
    for train, test in splits:
        model = fit_rows(estimator, X, y, groups, train)
        scores.append(scorer(model, X[test], y[test]))
    return float(np.mean(scores))
