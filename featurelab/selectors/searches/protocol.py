"""What the loop asks of a search."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray


@runtime_checkable
class Search(Protocol):
    """An algorithm that proposes masks. Budget, cache, size cap and stopping are not its concern.

    Masks are boolean arrays of shape (n_masks, n_features), and higher scores are better. Each
    fit works on a copy of the search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import SearchSelector
    >>> class Flip:
    ...     def start(self, masks, scores, rng):
    ...         self.rng, self.best = rng, masks[scores.argmax()]
    ...     def ask(self):
    ...         return self.best ^ (self.rng.random((10, len(self.best))) < 0.1)
    ...     def tell(self, masks, scores):
    ...         self.best = masks[scores.argmax()]
    >>> selector = SearchSelector(Flip(), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    def start(self, masks: NDArray[np.bool_], scores: NDArray, rng: np.random.Generator) -> None:
        """Take a scored first population, and the only source of random numbers to use."""

    def ask(self) -> NDArray[np.bool_]:
        """Return any number of masks to score."""

    def tell(self, masks: NDArray[np.bool_], scores: NDArray) -> None:
        """Learn from the masks of the last `ask`, in order, as they were repaired and scored."""
