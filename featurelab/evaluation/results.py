"""Held-out predictions, and their scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import (
    ConfusionMatrixDisplay,
    PredictionErrorDisplay,
    RocCurveDisplay,
    r2_score,
)

from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.evaluation.intervals.differences import placements

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    @property
    def roc_auc(self) -> float:
        """The area under the ROC curve, as a mean over the classes; NaN with no probabilities."""
        self._check_classes()
        if self.classes is None or self.probabilities is None:
            return np.nan
        members = self.truth == self.classes[:, None]
        pairs = zip(members, self.probabilities.T.astype(float), strict=True)
        areas = [
            placements(cases, scores)[cases].mean()
            for cases, scores in pairs
            if 0 < cases.sum() < len(cases)
        ]
        return float(np.mean(areas)) if areas else np.nan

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

    def to_frame(self) -> pd.DataFrame:
        """Return `row`, `group`, `fold`, `label`, `predicted` and a `p_CLASS` for each class."""
        columns = {"row": self.rows, "group": self.groups, "fold": self.folds}
        columns |= {"label": self.truth, "predicted": self.predictions}
        if self.classes is not None and self.probabilities is not None:
            shares = zip(self.classes, self.probabilities.T.astype(float).round(6), strict=True)
            columns |= {f"p_{label}": column for label, column in shares}
        return pd.DataFrame(columns)

    def plot(self, ax: "Axes | None" = None) -> ConfusionMatrixDisplay | PredictionErrorDisplay:
        """Draw the confusion matrix, or a regression's predictions against the truth.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        """
        pair = self.truth, self.predictions
        if self.classes is None:
            return PredictionErrorDisplay.from_predictions(
                *pair, kind="actual_vs_predicted", random_state=0, ax=ax
            )
        return ConfusionMatrixDisplay.from_predictions(*pair, labels=self.classes, ax=ax)

    def plot_roc(self, positive: Any = None, ax: "Axes | None" = None) -> RocCurveDisplay:
        """Draw the ROC curve of one class against the rest.

        Parameters
        ----------
        positive : label, default=None
            That class; by default, the second of two.
        ax : matplotlib Axes, default=None
            By default, those of a new figure.
        """
        if self.classes is None or self.probabilities is None:
            raise InputError("A ROC curve needs probabilities; use a model with predict_proba.")
        labels = self.classes.tolist()
        positive = labels[1] if positive is None and len(labels) == 2 else positive
        require("positive", positive, positive in labels, f"one of {labels}")
        shares = self.probabilities[:, labels.index(positive)]
        return RocCurveDisplay.from_predictions(
            self.truth == positive, shares, name=str(positive), ax=ax
        )

    def _score(self, which: Any) -> float:
        truth, predictions = self.truth[which], self.predictions[which]
        return float(
            r2_score(truth, predictions) if self.classes is None else np.mean(truth == predictions)
        )

    def __repr__(self) -> str:
        name = "r2" if self.classes is None else "accuracy"
        return f"Evaluation({name}={self.score:.4f}, {len(self.rows)} predictions)"
