"""Grad-CAM on an exported graph.

A channel's weight is the slope of the class's score as the whole channel is raised. That involves
only the layers after the map, which are cheap, so central differences give it from ONNX Runtime
alone: no training framework, and nothing but the model file.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.utils import Extractor

from featurelab.base.threads import thread_count
from featurelab.explain.anatomy import Anatomy, Tap
from featurelab.extractors.runtimes.onnx import open_session

_STEP = 3e-3  # Of a channel's size: above float32's rounding, and below the classifier's bends.
_BLOCK_CELLS = 2**20


class GradCAM:
    """A model, cut in two at its last maps."""

    def __init__(self, model: onnx.ModelProto, anatomy: Anatomy, n_jobs: int | None) -> None:
        self.taps = anatomy.taps
        self._entries = [tap.entry for tap in self.taps]
        self._tensors = list(dict.fromkeys([*self._entries, *(tap.map for tap in self.taps)]))
        parts, inputs = Extractor(model), [value.name for value in model.graph.input]
        body = parts.extract_model(inputs, self._tensors)
        head = parts.extract_model(self._entries, [str(anatomy.scores)])
        self._body = open_session(body.SerializeToString(), batch=1)
        self._head = open_session(head.SerializeToString(), thread_count(n_jobs))

    def evidence(self, squares: dict[str, NDArray], code: int) -> Iterator[tuple[Tap, NDArray]]:
        """Yield each map's channels, summed with their weights for class number `code`."""
        values = dict(zip(self._tensors, self._body.run(self._tensors, squares), strict=True))
        entries = {name: values[name] for name in self._entries}
        for tap in self.taps:
            channels = values[tap.map][0]
            steps = _STEP * np.abs(channels).max(axis=(1, 2))
            up, down = (self._shifted(entries, tap.entry, s, code) for s in (steps, -steps))
            slopes = np.divide(up - down, 2 * steps, out=np.zeros(len(steps)), where=steps > 0)
            yield tap, np.einsum("c,cij->ij", slopes, channels)

    def _shifted(
        self, entries: dict[str, NDArray], name: str, steps: NDArray, code: int
    ) -> NDArray:
        """Return the class's lead over the others with each channel in turn moved by its step."""
        count = max(1, _BLOCK_CELLS // sum(value.size for value in entries.values()))
        leads = []
        for channels in np.split(np.arange(len(steps)), range(count, len(steps), count)):
            batch = {key: value.repeat(len(channels), axis=0) for key, value in entries.items()}
            batch[name][np.arange(len(channels)), channels] += steps[channels, None, None]
            scores = self._head.run(None, batch)[0].astype(np.float64)
            # A softmax ignores what all scores share, so a score means nothing on its own.
            lead = scores[..., code] - np.delete(scores, code, axis=-1).mean(axis=-1)
            leads.append(lead.reshape(len(channels), -1).mean(axis=1))
        return np.concatenate(leads)
