"""Running a saved model on many images on a GPU, while threads decode the next ones."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.threads import worker_threads
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.cuda import open_batches

#: An image as each of the model's inputs wants it, and whether it is refused as blank.
Prepared = tuple[dict[str, NDArray], bool]


class ImageBatches:
    """A model file's graph on the GPU. Its inputs are at most `side` pixels wide."""

    def __init__(self, content: bytes, side: int) -> None:
        import onnx

        graph = onnx.load_from_string(content)
        self._inputs = [tensor.name for tensor in graph.graph.input]
        self._batches: Batches = open_batches(graph, side)

    def run(
        self, images: Sequence[Any], prepare: Callable[[Any], Prepared], n_jobs: int | None
    ) -> Iterator[tuple[list[NDArray], list[bool]]]:
        """Yield each batch's outputs, and which of its images are blank."""
        size = min(self._batches.size, len(images))
        starts = range(0, len(images) + size, size)
        with worker_threads(n_jobs) as pool:
            # Asking for pairs sets the pool on each batch before the one before it is awaited.
            for current, _ in pairwise(pool.map(prepare, images[i : i + size]) for i in starts):
                squares, blanks = zip(*current, strict=True)
                inputs = [np.concatenate([s[name] for s in squares]) for name in self._inputs]
                yield self._batches(inputs, size), list(blanks)
