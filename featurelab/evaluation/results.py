"""Held-out predictions, and their scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, r2_score

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """One prediction for each time that a row was held out.

    With k folds that is once, and `predictions[i]` belongs to row i. Repeats follow one another,
    and a hold-out split has only its test rows.

    Attributes
    ----------
    predictions, truth : ndarray of shape (n_predictions,)
    probabilities : ndarray of shape (n_predictions, n_classes), or None
    classes : ndarray of shape (n_classes,), or None for regression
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

    @classmethod
    def of_folds(
        cls,
        splits: Sequence[Split],
        y: NDArray,
        groups: NDArray | None,
        classes: NDArray | None,
        predictions: Sequence[NDArray],
        probabilities: Sequence[Any] = (None,),
    ) -> Self:
        """Put each split's predictions, and perhaps probabilities, back in the rows' order."""
        rows = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        order = np.lexsort((rows, pd.Series(rows).groupby(rows).cumcount()))
        known = all(shares is not None for shares in probabilities)
        rows = rows[order]
        return cls(
            predictions=np.concatenate(predictions)[order],
            truth=y[rows],
            probabilities=np.concatenate(probabilities)[order] if known else None,
            classes=classes,
            rows=rows,
            folds=folds[order],
            groups=rows if groups is None else groups[rows],
        )

    @property
    def accuracy(self) -> float:
        """The fraction of the predictions that are right."""
        return float(self._right.mean())

    @property
    def balanced_accuracy(self) -> float:
        """The mean, over the classes that were held out, of the fraction that are right."""
        return float(pd.Series(self._right).groupby(self.truth).mean().mean())

    @property
    def _right(self) -> NDArray[np.bool_]:
        if self.classes is None:
            raise InputError("A regression has no accuracy; use .score, which is its R squared.")
        return self.predictions == self.truth

    @property
    def score(self) -> float:
        """Accuracy, or R squared for regression, over all the predictions."""
        return self._score(slice(None))

    @property
    def fold_scores(self) -> NDArray[np.float64]:
        """Each split's own score."""
        return np.array([self._score(self.folds == fold) for fold in np.unique(self.folds)])

    def _score(self, which: Any) -> float:
        metric = r2_score if self.classes is None else accuracy_score
        return float(metric(self.truth[which], self.predictions[which]))

    def __repr__(self) -> str:
        name = "r2" if self.classes is None else "accuracy"
        return f"Evaluation({name}={self.score:.4f}, {len(self.rows)} predictions)"
