"""Exact heat maps from attention.

Each feature is a sum over the positions, of a weight times a value, and is zero for an image made
of average positions. The features are switched on one by one, and each is credited with the change
in the score, which its positions then share as they share the feature. So the map adds up to the
score less that of the average image, whatever follows the attention: PCA, kernels or trees.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import NDArray

from featurelab.explain.anatomy import Anatomy
from featurelab.explain.halves import Halves, Tensors

_BLOCK_ROWS = 128  # An SVM's kernel for so many rows stays in a core's cache.
# A feature whose terms cancel to this share of their size would only magnify the score's rounding.
_CANCELLED = 1e-4


class AttentionHeat:
    """A model, cut in two at the features that attention pools."""

    name = "attention"

    def __init__(self, model: onnx.ModelProto, anatomy: Anatomy, wanted: list[str]) -> None:
        self._taps = anatomy.attention
        inner = [name for tap in self._taps for name in (tap.map, tap.weights, tap.values)]
        self.halves = Halves(model, anatomy, [tap.pooled for tap in self._taps], inner + wanted)

    def evidence(self, tensors: Tensors, code: int) -> Iterator[tuple[str, NDArray]]:
        """Yield each map's source, and a grid whose mean is its part in class `code`'s score."""
        for tap, credits in zip(self._taps, self._credits(tensors, code), strict=True):
            terms = tensors[tap.weights][0, :, :, None] * tensors[tap.values][0]
            pooled = tensors[tap.pooled][0]
            usable = np.abs(pooled) > _CANCELLED * np.abs(terms).sum(axis=1)
            slopes = np.divide(credits, pooled, out=np.zeros(pooled.shape), where=usable)
            grid = np.einsum("qpw,qw->p", terms, slopes).reshape(tensors[tap.map].shape[2:])
            yield tap.source, grid * grid.size

    def _credits(self, tensors: Tensors, code: int) -> list[NDArray]:
        """Return each feature's change in the score, averaged over one order and its reverse.

        For a score that is linear or quadratic in the features, these are their Shapley values.
        """
        pooled = {tap.pooled: tensors[tap.pooled][0] for tap in self._taps}
        ends = np.cumsum([features.size for features in pooled.values()])
        places = np.split(np.arange(ends[-1]), ends[:-1])

        def leads(counts: NDArray, first: bool) -> NDArray:
            """Score with only the `first` so many features switched on, or all but those."""
            changed = {
                name: ((place < counts[:, None]) == first).reshape(-1, *features.shape) * features
                for (name, features), place in zip(pooled.items(), places, strict=True)
            }
            return self.halves.leads(tensors, changed, code)

        blocks = np.array_split(np.arange(ends[-1] + 1), ends[-1] // _BLOCK_ROWS + 1)
        rising, falling = (np.hstack([leads(b, first) for b in blocks]) for first in (True, False))
        credits = (np.diff(rising) - np.diff(falling)) / 2
        return [credits[p].reshape(x.shape) for p, x in zip(places, pooled.values(), strict=True)]
