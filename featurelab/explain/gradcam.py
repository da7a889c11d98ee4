"""Grad-CAM on an exported graph.

A channel's weight is the slope of the class's score as the whole channel is raised. That involves
only the layers after the map, which are cheap, so central differences give it from ONNX Runtime
alone: no training framework, and nothing but the model file.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image

from featurelab.explain.anatomy import Anatomy
from featurelab.explain.halves import Halves, Tensors

_STEP = 3e-3  # Of a channel's size: above float32's rounding, and below the classifier's bends.
_BLOCK_CELLS = 2**20
# Early stages answer to every edge. Averaged over a cell, the two sides of an edge cancel.
_MAX_SIDE = 16


class GradCAM:
    """A model, cut in two at its last maps."""

    name = "gradcam"

    def __init__(self, model: onnx.ModelProto, anatomy: Anatomy, wanted: list[str]) -> None:
        self._taps = anatomy.taps
        entries, maps = [tap.entry for tap in self._taps], [tap.map for tap in self._taps]
        self.halves = Halves(model, anatomy, entries, maps + wanted)

    def evidence(self, tensors: Tensors, code: int) -> Iterator[tuple[str, NDArray]]:
        """Yield each map's source, and its channels summed with their weights for class `code`."""
        for tap in self._taps:
            channels = tensors[tap.map][0]
            steps = _STEP * np.abs(channels).max(axis=(1, 2))
            up, down = (self._shifted(tensors, tap.entry, s, code) for s in (steps, -steps))
            slopes = np.divide(up - down, 2 * steps, out=np.zeros(len(steps)), where=steps > 0)
            grid = Image.fromarray(np.einsum("c,cij->ij", slopes, channels).astype(np.float32))
            size = min(grid.width, _MAX_SIDE), min(grid.height, _MAX_SIDE)
            yield tap.source, np.asarray(grid.resize(size, Image.Resampling.BILINEAR))

    def _shifted(self, tensors: Tensors, name: str, steps: NDArray, code: int) -> NDArray:
        """Return the class's lead over the others with each channel in turn moved by its step."""
        count = max(1, _BLOCK_CELLS // sum(tensors[entry].size for entry in self.halves.entries))
        leads = []
        for channels in np.split(np.arange(len(steps)), range(count, len(steps), count)):
            moved = tensors[name].repeat(len(channels), axis=0)
            moved[np.arange(len(channels)), channels] += steps[channels, None, None]
            leads.append(self.halves.leads(tensors, {name: moved}, code))
        return np.concatenate(leads)
