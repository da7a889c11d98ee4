"""The grey wolf optimiser."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.selectors.named import NamedSelector
from featurelab.selectors.searches.vectors import matched, vectors_for


@dataclass
class GreyWolf:
    """Wolves, as vectors in [0, 1], circle the three best found. Above 0.5 keeps a feature.

    Parameters
    ----------
    generations : int, default=100
        Over this many generations the steps shrink to nothing, and then they start afresh.

    See Also
    --------
    GreyWolfSelector : The selector that runs this search.

    References
    ----------
    .. [1] S. Mirjalili, S. M. Mirjalili and A. Lewis, "Grey wolf optimizer", Advances in
       Engineering Software 69, 2014.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import GreyWolf, SearchSelector
    >>> selector = SearchSelector(GreyWolf(generations=20), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    generations: int = 100

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        check_count("generations", self.generations, 1)
        self._rng, self._wolves, self._age = rng, vectors_for(masks, rng), 0
        self._leaders, self._scores = self._wolves[:0], scores[:0]
        self.tell(masks, scores)

    def ask(self) -> NDArray[np.bool_]:
        reach = 2 * (1 - self._age % self.generations / self.generations)
        leaders = self._leaders[:, None]
        step, pull = self._rng.random((2, len(leaders), *self._wolves.shape), np.float32)
        moves = leaders - reach * (2 * step - 1) * np.abs(2 * pull * leaders - self._wolves)
        self._wolves, self._age = moves.mean(axis=0).clip(0, 1), self._age + 1
        return self._wolves > 0.5

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        self._wolves = matched(self._wolves, masks)
        pack, scores = np.vstack([self._leaders, self._wolves]), np.r_[self._scores, scores]
        best = np.argsort(-scores, kind="stable")[:3]
        self._leaders, self._scores = pack[best], scores[best]


class GreyWolfSelector(NamedSelector):
    """Select features by the grey wolf optimiser.

    {shared}

    See Also
    --------
    GreyWolf : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] S. Mirjalili, S. M. Mirjalili and A. Lewis, "Grey wolf optimizer", Advances in
       Engineering Software 69, 2014.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import GreyWolfSelector
    >>> selector = GreyWolfSelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = GreyWolf()
