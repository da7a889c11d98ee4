"""Differential evolution."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.selectors.masks import draw_elite
from featurelab.selectors.named import NamedSelector
from featurelab.selectors.searches.vectors import matched, vectors_for


@dataclass
class DE:
    """rand/1/bin on vectors in [0, 1], whose values above 0.5 keep a feature.

    Parameters
    ----------
    mutation : float, default=0.5
        F, the weight of the difference between two members.
    crossover : float, default=0.9
        CR, the chance that a value comes from the mutant.
    elite : float, default=0.0
        If above zero, each mutant's base is drawn from this share of the best members.
    novelty : float, default=0.0
        How many values of a trial, on average, are mirrored about 0.5. Differences alone can't
        bring in a feature that no member has.

    See Also
    --------
    DESelector : The selector that runs this search.

    References
    ----------
    .. [1] R. Storn and K. Price, "Differential evolution: a simple and efficient heuristic for
       global optimization over continuous spaces", Journal of Global Optimization 11, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import DE, SearchSelector
    >>> selector = SearchSelector(DE(mutation=0.7), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    mutation: float = 0.5
    crossover: float = 0.9
    elite: float = 0.0
    novelty: float = 0.0

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        self._rng, self._scores, self._vectors = rng, scores.copy(), vectors_for(masks, rng)

    def ask(self) -> NDArray[np.bool_]:
        vectors, rng = self._vectors, self._rng
        members, n_features = np.arange(len(vectors)), vectors.shape[1]
        offsets = rng.random((len(members), len(members) - 1)).argsort(axis=1)[:, :3] + 1
        base, plus, minus = (members + offsets.T) % len(members)
        if self.elite:
            base = draw_elite(self._scores, self.elite, rng)
        mutants = vectors[base] + self.mutation * (vectors[plus] - vectors[minus])
        crossed = rng.random(vectors.shape, np.float32) < self.crossover
        crossed[members, rng.integers(n_features, size=len(members))] = True
        self._trials = np.where(crossed, mutants.clip(0, 1), vectors)
        if self.novelty:
            mirrored = rng.random(vectors.shape, np.float32) < self.novelty / (n_features + 1)
            self._trials[mirrored] = 1 - self._trials[mirrored]
        return self._trials > 0.5

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        won = scores >= self._scores
        self._vectors[won] = matched(self._trials[won], masks[won])
        self._scores[won] = scores[won]


class DESelector(NamedSelector):
    """Select features by differential evolution.

    {shared}

    See Also
    --------
    DE : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] R. Storn and K. Price, "Differential evolution: a simple and efficient heuristic for
       global optimization over continuous spaces", Journal of Global Optimization 11, 1997.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import DESelector
    >>> selector = DESelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = DE()
    aided = DE(mutation=0.3, elite=0.1, novelty=1)
