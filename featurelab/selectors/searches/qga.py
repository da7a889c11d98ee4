"""The quantum-inspired genetic algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_number
from featurelab.selectors.masks import draw_elite
from featurelab.selectors.named import NamedSelector

_RIGHT_ANGLE = np.float32(np.pi / 2)


@dataclass
class QGA:
    """Each individual is a vector of qubits, observed as 1 with the probability sin²θ.

    Parameters
    ----------
    rotation : float, default=0.05 * pi
        How far, in radians, a qubit turns toward the best mask's bit when it showed the other.
    mutation : float, default=0.01
        The chance, a generation, that a qubit swaps its amplitudes.
    elite : float, default=0.0
        If above zero, each individual turns toward a random one of this share of the generation's
        best masks instead, so that good changes made by different individuals combine.

    See Also
    --------
    QGASelector : The selector that runs this search.

    References
    ----------
    .. [1] K.-H. Han and J.-H. Kim, "Quantum-inspired evolutionary algorithm for a class of
       combinatorial optimization", IEEE Transactions on Evolutionary Computation 6(6), 2002.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import QGA, SearchSelector
    >>> selector = SearchSelector(QGA(elite=0.2), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    rotation: float = 0.05 * np.pi
    mutation: float = 0.01
    elite: float = 0.0

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        check_number("mutation", self.mutation, 0, 1)
        check_number("elite", self.elite, 0, 1)
        self._rng = rng
        self._best, self._best_score = masks[scores.argmax()], scores.max()
        # A settled individual still flips about one bit a draw, whatever the number of features.
        self._floor = np.float32(np.arcsin((masks.shape[1] + 2) ** -0.5))
        angles = np.arcsin(np.sqrt(masks.mean(axis=0, dtype=np.float32)))
        self._angles = np.tile(angles, (len(masks), 1))

    def ask(self) -> NDArray[np.bool_]:
        angles = self._angles.clip(self._floor, _RIGHT_ANGLE - self._floor, out=self._angles)
        self._observed = self._rng.random(angles.shape, np.float32) < np.sin(angles) ** 2
        return self._observed

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        if scores.max() > self._best_score:
            self._best, self._best_score = masks[scores.argmax()], scores.max()
        goals = self._best
        if self.elite:
            goals = masks[draw_elite(scores, self.elite, self._rng)]
        turns = goals.view(np.int8) - self._observed.view(np.int8)
        self._angles += np.float32(self.rotation) * turns
        angles = self._angles.reshape(-1)
        mutated = self._rng.integers(
            len(angles), size=self._rng.binomial(len(angles), self.mutation)
        )
        angles[mutated] = _RIGHT_ANGLE - angles[mutated]


class QGASelector(NamedSelector):
    """Select features by a quantum-inspired genetic algorithm.

    {shared}

    See Also
    --------
    QGA : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] K.-H. Han and J.-H. Kim, "Quantum-inspired evolutionary algorithm for a class of
       combinatorial optimization", IEEE Transactions on Evolutionary Computation 6(6), 2002.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import QGASelector
    >>> selector = QGASelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = QGA()
    # Turning toward the best mask alone teaches nothing where every mask starts from that one.
    aided = QGA(0.25 * np.pi, mutation=0, elite=0.2)
