"""A model cut in two: a body that runs once an image, and a cheap head that can be probed."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx.utils import Extractor

from featurelab.explain.anatomy import Anatomy
from featurelab.extractors.runtimes.onnx import open_session

Tensors = dict[str, NDArray]


class Halves:
    """A model, cut at the tensors `entries`. The body also gives the tensors `wanted`."""

    def __init__(
        self, model: onnx.ModelProto, anatomy: Anatomy, entries: list[str], wanted: list[str]
    ) -> None:
        self.entries = entries + anatomy.beside(entries)
        self._wanted = list(dict.fromkeys(self.entries + wanted))
        # Only types are kept: a user's network may have fixed the batch at 1 in every shape.
        kinds = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
        del model.graph.value_info[:]
        for name in {*self._wanted, anatomy.scores}:
            kind = kinds.get(name, onnx.TensorProto.FLOAT)
            model.graph.value_info.append(onnx.helper.make_tensor_value_info(name, kind, None))
        parts, inputs = Extractor(model), [value.name for value in model.graph.input]
        body = parts.extract_model(inputs, self._wanted)
        head = parts.extract_model(self.entries, [anatomy.scores])
        self._body = open_session(body.SerializeToString(), batch=1)
        self._head = open_session(head.SerializeToString())

    def body(self, inputs: Tensors) -> Tensors:
        """Run the body on a batch of one image."""
        return dict(zip(self._wanted, self._body.run(self._wanted, inputs), strict=True))

    def leads(self, tensors: Tensors, changed: Tensors, code: int) -> NDArray[np.float64]:
        """Return class number `code`'s lead over the others, or a quantity, for some variants.

        `changed` holds each variant's values of some entries. The others stay as in `tensors`.
        """
        count = len(next(iter(changed.values())))
        held = {name: tensors[name].repeat(count, 0) for name in self.entries - changed.keys()}
        scores = self._head.run(None, held | changed)[0].astype(np.float64)
        lead = scores[..., code]
        if scores.shape[-1] > 1:  # A softmax ignores what all scores share.
            lead = lead - np.delete(scores, code, axis=-1).mean(axis=-1)
        return lead.reshape(count, -1).mean(axis=1)
