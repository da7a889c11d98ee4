"""Binary particle swarm optimisation."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_choice
from featurelab.selectors.named import NamedSelector


@dataclass
class PSO:
    """Particles are drawn to their own best mask and to the swarm's.

    Parameters
    ----------
    inertia : float, default=0.9
        The weight of the last velocity.
    cognitive : float, default=2.0
        The weight of the particle's best mask.
    social : float, default=2.0
        The weight of the swarm's best mask.
    transfer : {"v", "s"}, default="v"
        "v" flips a bit with the chance |tanh v|; "s" sets it with the chance 1 / (1 + exp(-v)).
    max_velocity : float, default=6.0
        The limit of a velocity, either way.

    See Also
    --------
    PSOSelector : The selector that runs this search.

    References
    ----------
    .. [1] J. Kennedy and R. Eberhart, "A discrete binary version of the particle swarm
       algorithm", IEEE International Conference on Systems, Man, and Cybernetics, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import PSO, SearchSelector
    >>> selector = SearchSelector(PSO(inertia=0.7), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    inertia: float = 0.9
    cognitive: float = 2.0
    social: float = 2.0
    transfer: str = "v"
    max_velocity: float = 6.0

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        check_choice("transfer", self.transfer, ("v", "s"))
        self._rng, self._positions = rng, masks.view(np.int8)
        self._bests, self._scores = self._positions.copy(), scores.copy()
        self._velocities = np.zeros(masks.shape, np.float32)

    def ask(self) -> NDArray[np.bool_]:
        positions, velocities = self._positions, self._velocities
        personal, swarm, chance = self._rng.random((3, *positions.shape), np.float32)
        velocities *= self.inertia
        velocities += self.cognitive * personal * (self._bests - positions)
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


class PSOSelector(NamedSelector):
    """Select features by a binary particle swarm.

    {shared}

    See Also
    --------
    PSO : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] J. Kennedy and R. Eberhart, "A discrete binary version of the particle swarm
       algorithm", IEEE International Conference on Systems, Man, and Cybernetics, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import PSOSelector
    >>> selector = PSOSelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = PSO()
