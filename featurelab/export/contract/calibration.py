"""Making a model's confidence match how often it is right, without changing its answers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_BINS = 15


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling: probabilities in proportion to ``(p + floor) ** (1 / temperature)``.

    That keeps the order of the classes. The floor lifts the exact zeros of trees and neighbours,
    which no temperature would move.
    """

    temperature: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.temperature < np.inf and 0 <= self.floor <= 1):
            raise ValueError(f"{self} is no calibration.")

    @classmethod
    def fit(cls, probabilities: NDArray, codes: NDArray) -> Self:
        """Minimise the log loss of held-out probabilities, whose true classes are `codes`."""
        from scipy.optimize import minimize

        n_rows, n_classes = probabilities.shape
        if not n_rows:
            return cls()
        # Platt's smoothing: a few rows that are all right must not teach certainty.
        doubt = 1 / (n_rows + 2)
        targets = np.where(
            np.arange(n_classes) == codes[:, None], 1 - doubt, doubt / (n_classes - 1)
        )

        known = np.maximum(probabilities, 0, dtype=np.float64)

        def loss(logs: NDArray) -> tuple[float, NDArray]:
            """Return the loss with its slope, which saves two in three passes over the classes."""
            temperature, floor = np.exp(logs)
            scores = np.log(lifted := known + floor) / temperature
            scores -= scores.max(axis=1, keepdims=True)
            totals = (powers := np.exp(scores)).sum(axis=1, keepdims=True)
            errors = powers / totals - targets
            slope = -np.vdot(errors, scores), (errors / lifted).sum() * floor / temperature
            total = np.log(totals).sum() - np.vdot(targets, scores)
            return total / n_rows, np.divide(slope, n_rows)

        best = minimize(loss, [0.0, -7.0], jac=True, bounds=[(-3, 4), (-25, 0)])
        return cls(*np.exp(best.x).tolist())

    def apply(self, probabilities: NDArray) -> NDArray:
        """Return the calibrated probabilities, in the same type."""
        if self == Calibration():
            return probabilities
        lifted = np.maximum(probabilities, 0, dtype=np.float64) + self.floor
        powers = (lifted / lifted.max(axis=1, keepdims=True)) ** (1 / self.temperature)
        return (powers / powers.sum(axis=1, keepdims=True)).astype(probabilities.dtype)


def calibration_error(probabilities: NDArray, codes: NDArray) -> float:
    """Return the mean gap between the top probability and the accuracy, over 15 equal bins."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == codes
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(codes))
