"""SFE: the simple, fast and efficient search of Ahadzadeh and others (2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass
class SFE:
    """Drops a shrinking share of the best mask's features, or adds one when none is dropped.

    Parameters
    ----------
    first_rate, last_rate : float
        The chance that a feature is dropped, at the start and in the end.
    decay : float
        What each generation multiplies that chance by.
    """

    first_rate: float = 0.3
    last_rate: float = 0.001
    decay: float = 0.9

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        self._rng, self._shape, self._rate = rng, masks.shape, self.first_rate
        self._best, self._best_score = masks[scores.argmax()], scores.max()

    def ask(self) -> NDArray[np.bool_]:
        masks = self._best & (self._rng.random(self._shape, np.float32) >= self._rate)
        unchanged = np.flatnonzero((masks == self._best).all(axis=1))
        masks[unchanged, self._rng.integers(self._shape[1], size=len(unchanged))] = True
        return masks

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        if scores.max() >= self._best_score:
            self._best, self._best_score = masks[scores.argmax()], scores.max()
        self._rate = max(self.last_rate, self._rate * self.decay)
