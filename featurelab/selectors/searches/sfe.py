"""SFE: the simple, fast and efficient search of Ahadzadeh and others (2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.selectors.named import NamedSelector


@dataclass
class SFE:
    """Drops a shrinking share of the best mask's features, or adds one when none is dropped.

    Parameters
    ----------
    first_rate : float, default=0.3
        The chance that a feature is dropped, at the start.
    last_rate : float, default=0.001
        The least that this chance becomes.
    decay : float, default=0.9
        What each generation multiplies that chance by.

    See Also
    --------
    SFESelector : The selector that runs this search.

    References
    ----------
    .. [1] B. Ahadzadeh and others, "SFE: a simple, fast and efficient feature selection algorithm
       for high-dimensional data", IEEE Transactions on Evolutionary Computation 27(6), 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import SFE, SearchSelector
    >>> selector = SearchSelector(SFE(decay=0.8), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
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


class SFESelector(NamedSelector):
    """Select features by SFE, which sheds a shrinking share of them.

    {shared}

    See Also
    --------
    SFE : The search, with its settings.
    SearchSelector : Runs any search.

    References
    ----------
    .. [1] B. Ahadzadeh and others, "SFE: a simple, fast and efficient feature selection algorithm
       for high-dimensional data", IEEE Transactions on Evolutionary Computation 27(6), 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import SFESelector
    >>> selector = SFESelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = SFE()
