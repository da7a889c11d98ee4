"""The plain genetic algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.selectors.named import NamedSelector


@dataclass
class GA:
    """Tournaments, uniform crossover and bit flips. The best of parents and children live on.

    Parameters
    ----------
    crossover : float, default=0.9
        The chance that a child mixes two parents, rather than copies one.
    flips : float, default=1.0
        How many of a child's bits flip, on average.
    tournament : int, default=2
        Each parent is the best of this many members, drawn at random.

    See Also
    --------
    GASelector : The selector that runs this search.

    References
    ----------
    .. [1] W. Siedlecki and J. Sklansky, "A note on genetic algorithms for large-scale feature
       selection", Pattern Recognition Letters 10(5), 1989.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import GA, SearchSelector
    >>> selector = SearchSelector(GA(tournament=3), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    crossover: float = 0.9
    flips: float = 1.0
    tournament: int = 2

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        check_count("tournament", self.tournament, 1)
        order = np.argsort(-scores, kind="stable")
        self._rng, self._members, self._scores = rng, masks[order], scores[order]

    def ask(self) -> NDArray[np.bool_]:
        rng, (size, width) = self._rng, self._members.shape
        # Members are kept best first, so the lowest number wins a tournament.
        mothers, fathers = self._members[rng.integers(size, size=(self.tournament, 2, size)).min(0)]
        mixed = (rng.random((size, width)) < 0.5) & (rng.random((size, 1)) < self.crossover)
        flipped = rng.random((size, width)) < self.flips / (width + 1)
        return np.where(mixed, fathers, mothers) ^ flipped

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        everyone, scores = np.vstack([masks, self._members]), np.r_[scores, self._scores]
        best = np.argsort(-scores, kind="stable")[: len(self._members)]
        self._members, self._scores = everyone[best], scores[best]


class GASelector(NamedSelector):
    """Select features by a genetic algorithm.

    {shared}

    See Also
    --------
    GA : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] W. Siedlecki and J. Sklansky, "A note on genetic algorithms for large-scale feature
       selection", Pattern Recognition Letters 10(5), 1989.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import GASelector
    >>> selector = GASelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = GA()
