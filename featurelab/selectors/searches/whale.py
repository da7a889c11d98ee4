"""The whale optimisation algorithm."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.selectors.named import NamedSelector
from featurelab.selectors.searches.vectors import matched, vectors_for


@dataclass
class Whale:
    """Whales, as vectors in [0, 1], close on the best or spiral to it. Above 0.5 keeps a feature.

    Parameters
    ----------
    generations : int, default=100
        Over this many generations the steps shrink to nothing, and then they start afresh.
    spiral : float, default=1.0
        b, how fast the logarithmic spiral opens.

    See Also
    --------
    WhaleSelector : The selector that runs this search.

    References
    ----------
    .. [1] S. Mirjalili and A. Lewis, "The whale optimization algorithm", Advances in
       Engineering Software 95, 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import SearchSelector, Whale
    >>> selector = SearchSelector(Whale(generations=20), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    generations: int = 100
    spiral: float = 1.0

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        check_count("generations", self.generations, 1)
        self._rng, self._whales, self._age = rng, vectors_for(masks, rng), 0
        self._best, self._best_score = self._whales[scores.argmax()], scores.max()

    def ask(self) -> NDArray[np.bool_]:
        whales, rng = self._whales, self._rng
        reach = 2 * (1 - self._age % self.generations / self.generations)
        step, pull = rng.random((2, *whales.shape), np.float32)
        step = reach * (2 * step - 1)
        # A long step explores, around another whale instead of the best.
        prey = np.where(np.abs(step) < 1, self._best, whales[rng.permutation(len(whales))])
        closing = prey - step * np.abs(2 * pull * prey - whales)
        turn = rng.uniform(-1, 1, (len(whales), 1))
        radius = np.exp(self.spiral * turn) * np.cos(2 * np.pi * turn)
        circling = self._best + radius * np.abs(self._best - whales)
        self._whales = np.where(rng.random(turn.shape) < 0.5, closing, circling).clip(0, 1)
        self._age += 1
        return self._whales > 0.5

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        self._whales = matched(self._whales, masks)
        if scores.max() > self._best_score:
            self._best, self._best_score = self._whales[scores.argmax()], scores.max()


class WhaleSelector(NamedSelector):
    """Select features by the whale optimisation algorithm.

    {shared}

    See Also
    --------
    Whale : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] S. Mirjalili and A. Lewis, "The whale optimization algorithm", Advances in
       Engineering Software 95, 2016.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import WhaleSelector
    >>> selector = WhaleSelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = Whale()
