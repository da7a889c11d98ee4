"""Features that know which of their rows a network was trained on."""

from typing import Any

import numpy as np


class TunedFeatures(np.ndarray):
    """A matrix whose `memorised` marks the rows of training images, for `evaluate` to refuse.

    The marks follow indexing, copying and arithmetic. `np.asarray` drops them.
    """

    memorised: np.ndarray | None

    def __array_finalize__(self, source: Any) -> None:
        same_rows = self.ndim == 2 and np.shape(source)[:1] == self.shape[:1]
        self.memorised = getattr(source, "memorised", None) if same_rows else None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.shape != self.shape:  # A sum or a product is no longer these features.
            return array[()] if return_scalar else array.view(np.ndarray)
        return super().__array_wrap__(array, context, return_scalar)

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if self.memorised is not None and isinstance(part, TunedFeatures) and part.ndim == 2:
            part.memorised = np.broadcast_to(self.memorised[:, None], self.shape)[key].any(axis=1)
        return part


def mark(features: np.ndarray, memorised: Any) -> np.ndarray:
    """Return the features with their marks, or as they are if no row has one."""
    if not memorised.any():
        return features
    marked = features.view(TunedFeatures)
    marked.memorised = memorised
    return marked
