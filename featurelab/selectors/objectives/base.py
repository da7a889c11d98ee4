"""What every objective offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_X_y

from featurelab.base.errors import InputError
from featurelab.base.threads import thread_count
from featurelab.selectors.problem import Problem
from featurelab.selectors.rows import MATRIX_RULES, TrainingRows
from featurelab.selectors.workers import serial_blas

Masks = NDArray[np.bool_]
Scores = NDArray[np.float64]


class Objective(ABC):
    """Scores masks for the search loop. Higher is better."""

    #: Whether `scores` only estimates `exact`, and does so best near the last `focus`.
    approximate = False

    @abstractmethod
    def scores(self, masks: Masks) -> Iterable[float]:
        """Score masks of shape (n_masks, n_features), none of them empty."""

    def exact(self, mask: Masks) -> float:
        """Score one mask with no shortcut."""
        return next(iter(self.scores(mask[None])))

    def focus(self, masks: Masks) -> None:  # noqa: B027
        """Make `scores` fastest and most accurate near these masks."""


class _WithForced(Objective):
    def __init__(self, objective: Objective, forced: Masks) -> None:
        self._objective, self._forced, self.approximate = objective, forced, objective.approximate

    def scores(self, masks: Masks) -> Iterable[float]:
        return self._objective.scores(self._whole(masks))

    def exact(self, mask: Masks) -> float:
        return self._objective.exact(self._whole(mask[None])[0])

    def focus(self, masks: Masks) -> None:
        self._objective.focus(self._whole(masks))

    def _whole(self, masks: Masks) -> Masks:
        whole = np.tile(self._forced, (len(masks), 1))
        whole[:, ~self._forced] = masks
        return whole


def with_forced(objective: Objective, forced: Masks) -> Objective:
    """Return an objective over the other features, which scores the forced ones with each mask."""
    return _WithForced(objective, forced) if forced.any() else objective


class FastObjective(Objective, BaseEstimator):
    """An objective that prepares, once, what every mask shares. Any optimiser can call it."""

    clip: bool
    n_jobs: int | None
    #: The most features that a mask may keep, if there is a limit.
    largest: ClassVar[int | None] = None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        task: str = "auto",
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Prepare to score subsets of the columns of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,)
            Classes, or a quantity.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient, never judge one another.
        task : {"auto", "classification", "regression"}, default="auto"
            Whether `y` holds classes or a quantity. "auto" reads that from its values.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.

        Returns
        -------
        self : object
            The objective, ready to be called.
        """
        rows = TrainingRows.of(check_X_y(X, y, **MATRIX_RULES)[0], y, groups, task, sample_weight)
        with serial_blas():
            return self.bind(Problem.build(rows, self.clip, thread_count(self.n_jobs)))

    def bind(self, problem: Problem) -> Self:
        """Prepare from features that are already standardised."""
        self.n_features_in_, self.task_ = problem.n_features, problem.task
        self._threads = thread_count(self.n_jobs)
        self._prepare(problem)
        return self

    @abstractmethod
    def describe(self) -> str:
        """Name the objective, as a selector's `objective_` does."""

    @abstractmethod
    def _prepare(self, problem: Problem) -> None: ...

    @abstractmethod
    def rank(self, problem: Problem, n_features: int) -> tuple[NDArray[np.intp], int]:
        """Return promising features, best first, and how many of them are surely useful."""

    def __call__(self, masks: ArrayLike) -> Any:
        """Score one mask, or one a row. Numbers above 0.5 keep a feature. An empty mask gets -1."""
        chosen = np.asarray(masks) > 0.5
        if chosen.ndim not in (1, 2) or chosen.shape[-1] != self.n_features_in_:
            raise InputError(
                f"masks has shape {chosen.shape}; give {self.n_features_in_} values a mask, "
                "and one mask a row."
            )
        rows = np.atleast_2d(chosen)
        scores, filled = np.full(len(rows), -1.0), rows.any(axis=1)
        if filled.any():
            with serial_blas():
                scores[filled] = list(self.scores(rows[filled]))
        return scores if chosen.ndim == 2 else float(scores[0])

    def cost(self, masks: ArrayLike) -> Any:
        """Return one minus the score, for optimisers that minimise."""
        return 1 - self(masks)
