"""Held-out predictions, and their scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from featurelab.base.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """One prediction for each time that a row was held out.

    With k folds that is once, and `predictions[i]` belongs to row i. Repeats follow one another,
    and a hold-out split has only its test rows.

    Attributes
    ----------
    predictions, truth : ndarray of shape (n_predictions,)
        What the model said, and what it should have said.
    probabilities : ndarray of shape (n_predictions, n_classes), or None
        Where the model gives any.
    classes : ndarray of shape (n_classes,), or None
        The sorted labels; None for regression.
    rows, folds : ndarray of shape (n_predictions,)
        The row of X, and the split that held it out, both from 0.
    groups : ndarray of shape (n_predictions,)
        The row's number where there are no groups.
    """

    predictions: NDArray
    truth: NDArray
    probabilities: NDArray | None
    classes: NDArray | None
    rows: NDArray
    folds: NDArray
    groups: NDArray

    @property
    def accuracy(self) -> float:
        """The fraction of the predictions that are right."""
        self._check_classes()
        return self.score

    @property
    def balanced_accuracy(self) -> float:
        """The mean, over the classes that were held out, of the fraction that are right."""
        self._check_classes()
        return float(pd.Series(self.predictions == self.truth).groupby(self.truth).mean().mean())

    def _check_classes(self) -> None:
        if self.classes is None:
            raise InputError("A regression has no accuracy; use .score, which is its R squared.")

    @property
    def score(self) -> float:
        """Accuracy, or R squared for regression, over all the predictions."""
        return self._score(slice(None))

    @property
    def fold_scores(self) -> NDArray[np.float64]:
        """Each split's own score."""
        return np.array([self._score(self.folds == fold) for fold in np.unique(self.folds)])

    def _score(self, which: Any) -> float:
        truth, predictions = self.truth[which], self.predictions[which]
        return float(
            r2_score(truth, predictions) if self.classes is None else np.mean(truth == predictions)
        )

    def __repr__(self) -> str:
        name = "r2" if self.classes is None else "accuracy"
        return f"Evaluation({name}={self.score:.4f}, {len(self.rows)} predictions)"
