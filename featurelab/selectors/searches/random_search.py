"""Random search, the control that every other search should beat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.selectors.named import NamedSelector


@dataclass
class RandomSearch:
    """Draws masks at the first population's density, and learns nothing.

    See Also
    --------
    RandomSearchSelector : The selector that runs this search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import RandomSearch, SearchSelector
    >>> selector = SearchSelector(RandomSearch(), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        self._rng, self._shape, self._density = rng, masks.shape, float(masks.mean())

    def ask(self) -> NDArray[np.bool_]:
        return self._rng.random(self._shape, np.float32) < self._density

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        pass


class RandomSearchSelector(NamedSelector):
    """Select features by random search, as a control.

    {shared}

    See Also
    --------
    RandomSearch : The search, with its settings.
    SearchSelector : Runs any search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import RandomSearchSelector
    >>> selector = RandomSearchSelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = RandomSearch()
