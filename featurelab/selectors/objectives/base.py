"""What every objective offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_X_y

from featurelab.base.errors import InputError
from featurelab.base.threads import thread_count
from featurelab.selectors.problem import Problem, TrainingRows
from featurelab.selectors.workers import serial_blas

Masks = NDArray[np.bool_]
Scores = NDArray[np.float64]

MATRIX_RULES: dict[str, Any] = {"accept_sparse": ["csc", "csr"], "dtype": [np.float32, np.float64]}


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


class FastObjective(Objective, BaseEstimator):
    """An objective that prepares, once, what every mask shares. Any optimiser can call it."""

    clip: bool
    n_jobs: int | None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Prepare to score subsets of the columns of `X`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,)
            Classes, or a quantity.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient, never judge one another.

        Returns
        -------
        self : object
            The objective, ready to be called.
        """
        rows = TrainingRows.of(*check_X_y(X, y, **MATRIX_RULES), groups)
        with serial_blas():
            return self.bind(Problem.build(rows, self.clip, thread_count(self.n_jobs)))

    def bind(self, problem: Problem) -> Self:
        """Prepare from features that are already standardised."""
        self.n_features_in_ = problem.n_features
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
