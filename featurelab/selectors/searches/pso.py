"""Binary particle swarm optimisation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError


@dataclass
class PSO:
    """Particles are drawn to their own best mask and to the swarm's.

    Parameters
    ----------
    inertia, cognitive, social : float
        The weights of the last velocity, the particle's best and the swarm's best.
    transfer : {"v", "s"}
        "v" flips a bit with the chance |tanh v|; "s" sets it with the chance 1 / (1 + exp(-v)).
    max_velocity : float
    """

    inertia: float = 0.9
    cognitive: float = 2.0
    social: float = 2.0
    transfer: str = "v"
    max_velocity: float = 6.0

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        if self.transfer not in ("v", "s"):
            raise InputError(f'transfer is {self.transfer!r}; use "v" or "s".')
        self._rng, self._positions = rng, masks.view(np.int8)
        self._bests, self._scores = self._positions.copy(), scores.copy()
        self._velocities = np.zeros(masks.shape, np.float32)

    def ask(self) -> NDArray[np.bool_]:
        positions, velocities = self._positions, self._velocities
        own, swarm, chance = self._rng.random((3, *positions.shape), np.float32)
        velocities *= self.inertia
        velocities += self.cognitive * own * (self._bests - positions)
        velocities += self.social * swarm * (self._bests[self._scores.argmax()] - positions)
        velocities.clip(-self.max_velocity, self.max_velocity, out=velocities)
        if self.transfer == "s":
            return chance * (1 + np.exp(-velocities)) < 1
        flipped = chance < np.abs(np.tanh(velocities))
        # A flip uses up its velocity; otherwise a bit that has arrived would flip straight back.
        velocities *= ~flipped
        # A swarm that has gathered has no velocity, so each particle also flips about one bit.
        return positions.view(np.bool_) ^ (flipped | (chance > 1 - 1 / (positions.shape[1] + 1)))

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        self._positions = masks.view(np.int8)
        better = scores > self._scores
        self._bests[better], self._scores[better] = self._positions[better], scores[better]
