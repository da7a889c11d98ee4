"""An operating point: the probability from which a case is called positive."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.evaluation.folds import Fold, Folds
from featurelab.evaluation.metrics import find_positive
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.validation import cross_validate

_INNER_FOLDS = 3


@dataclass(frozen=True)
class OperatingPoint:
    """The `sensitivity` to keep for the `positive` one of two classes."""

    sensitivity: float
    positive: Any

    @classmethod
    def of(cls, classes: NDArray | None, sensitivity: float | None, positive: Any) -> Self | None:
        """Check a user's options. Without a sensitivity there is no operating point."""
        if sensitivity is None:
            return None
        valid = isinstance(sensitivity, Real) and 0 < sensitivity < 1
        require("sensitivity", sensitivity, valid, "a share between 0 and 1, such as 0.9")
        if classes is None or len(classes) != 2:
            raise InputError(
                "A sensitivity sets a threshold between two classes; leave it out here."
            )
        if positive is None and list(map(str, classes)) != ["0", "1"]:
            raise InputError(f"Name the class to find with --positive: one of {classes.tolist()}.")
        place = 1 if positive is None else find_positive(classes, positive)
        return cls(float(sensitivity), classes.tolist()[place])

    def threshold(self, held_out: Evaluation) -> float:
        """Return the highest threshold that should keep the sensitivity on new cases."""
        scores = np.sort(self._scores(held_out)[held_out.truth == self.positive])
        # A new case falls below the k-th lowest of n with a chance of k / (n + 1).
        allowed = int((len(scores) + 1) * (1 - self.sensitivity) + 1e-9)
        return float(scores[max(allowed, 1) - 1])

    def threshold_inside(self, model: Any, folds: Folds, fold: Fold) -> float:
        """Choose a fold's threshold by cross-validating the whole model on its training rows."""
        inner = Folds.make(*folds.training_rows(fold), _INNER_FOLDS, [fold.seed], folds.task)
        return self.threshold(cross_validate(model, inner))

    def decide(self, held_out: Evaluation, thresholds: list[float]) -> Evaluation:
        """Label each fold's rows by that fold's threshold."""
        found = self._scores(held_out) >= np.array(thresholds)[held_out.folds]
        classes = np.asarray(held_out.classes)
        place = find_positive(classes, self.positive)
        return replace(held_out, predictions=classes[np.where(found, place, 1 - place)])

    def fix(self, fitted: Any, held_out: Evaluation) -> FixedThresholdClassifier:
        """Give a final model the threshold that its held-out probabilities call for."""
        options = {"pos_label": self.positive, "response_method": "predict_proba"}
        final = FixedThresholdClassifier(FrozenEstimator(fitted), **options)
        # The model is frozen, so this fit reads no rows.
        return final.set_params(threshold=self.threshold(held_out)).fit(None, held_out.truth)

    def _scores(self, held_out: Evaluation) -> NDArray:
        if held_out.classes is None or held_out.probabilities is None:
            raise InputError("A threshold needs probabilities; use a model with predict_proba.")
        return held_out.probabilities[:, find_positive(held_out.classes, self.positive)]
