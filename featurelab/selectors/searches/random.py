"""Random search, the control that every other search should beat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass
class RandomSearch:
    """Draws masks at the first population's density, and learns nothing."""

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        self._rng, self._shape, self._density = rng, masks.shape, float(masks.mean())

    def ask(self) -> NDArray[np.bool_]:
        return self._rng.random(self._shape, np.float32) < self._density

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        pass
