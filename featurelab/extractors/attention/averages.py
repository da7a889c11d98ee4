"""The frozen extractor that shares its stored maps with attention."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from featurelab.extractors.attention.maps import MapExtraction
from featurelab.extractors.base import as_images
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.frozen import CNNExtractor
from featurelab.extractors.network import Shape
from featurelab.extractors.streaming import fill_store

_COARSEST = 20  # Pixels between two positions. A map much coarser than this can't place a lesion.


class MapAverages(CNNExtractor):
    """`CNNExtractor`'s averages, by way of the maps in the store. Its `layers` may be "auto"."""

    def prepare(self, X: Any) -> None:
        """Extract the maps of the images `X` into the store, or else into a temporary one."""
        fill_store(self._resolve().kept(), as_images(X), self.n_jobs, self.verbose)

    def _resolve(self) -> MapExtraction:
        parameters = self.get_params(deep=False) | {"layers": "last", "pooling": "avg"}
        del parameters["n_jobs"], parameters["verbose"]
        last = Extraction.resolve(**parameters)
        shapes, layers = last.network.shapes(), self.layers
        if isinstance(layers, str) and layers == "auto":
            layers = [_middle_stage(shapes, last.network.size)]
        return MapExtraction.of(replace(last, blocks=plan_blocks(shapes, layers, "avg")))


def _middle_stage(shapes: Sequence[Shape], size: int) -> int:
    """Go two thirds deep, and then back to the first stage whose map is fine enough."""
    start = math.ceil(2 * len(shapes) / 3)
    for stage in range(start, 0, -1):
        side = max(shapes[stage - 1][:2])
        if side > 1 and size / side <= _COARSEST:
            return stage
    return start
