"""Building an ONNX graph a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper

OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8
_AXES_AS_INPUT = 18  # The opset from which a reduction takes its axes as an input.


class Graph:
    """A graph under construction. Tensors are known by their names."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="featurelab")
        self._count = 0
        self._opsets, self._ir_version = dict(OPSETS), _IR_VERSION

    def _name(self, kind: str) -> str:
        self._count += 1
        return f"{kind}_{self._count}"

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        """Declare an input, unless it is there already."""
        if all(known.name != name for known in self.proto.input):
            self.proto.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, x: str, shape: Sequence[int]) -> None:
        """Declare `x` an output, with one item of `shape` for each of the input's."""
        batch = self.proto.input[0].type.tensor_type.shape.dim[0].dim_param
        self.proto.node.append(helper.make_node("Identity", [x], [name]))
        value = helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *shape])
        self.proto.output.append(value)

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        """Add an array."""
        name = self._name("constant")
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, n_outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return its last output."""
        outputs = [self._name(operator) for _ in range(n_outputs)]
        self.proto.node.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[-1]

    def dense(self, x: str, weights: NDArray, bias: NDArray) -> str:
        """Add ``x @ weights + bias``."""
        return self.add("Gemm", x, self.constant(weights), self.constant(bias))

    def embed(self, model: onnx.ModelProto, *inputs: str) -> str:
        """Add another model's graph, fed by `inputs`, and return its last output."""
        inner = compose.add_prefix_graph(model.graph, self._name("part") + "/", inplace=True)
        for x, fed in zip(inputs, inner.input, strict=False):  # Old graphs list weights there too.
            self.proto.node.append(helper.make_node("Identity", [x], [fed.name]))
        self.proto.node.extend(inner.node)
        self.proto.initializer.extend(inner.initializer)
        for opset in model.opset_import:
            self._opsets[opset.domain] = max(opset.version, self._opsets.get(opset.domain, 0))
        self._ir_version = max(self._ir_version, model.ir_version)
        return inner.output[-1].name

    def finish(self) -> onnx.ModelProto:
        """Return the model, in the latest opset of any that was embedded."""
        if self._opsets[""] >= _AXES_AS_INPUT:
            for node in self.proto.node:
                self._update(node)
        opsets = [helper.make_opsetid(*opset) for opset in self._opsets.items()]
        return helper.make_model(
            self.proto,
            opset_imports=opsets,
            ir_version=self._ir_version,
            producer_name="featurelab",
        )

    def _update(self, node: onnx.NodeProto) -> None:
        """Rewrite a node whose form changed after our opset. ONNX converts only whole graphs."""
        attributes = {attribute.name: attribute for attribute in node.attribute}
        if node.op_type.startswith("Reduce") and "axes" in attributes:
            node.input.append(self.constant(attributes["axes"].ints, np.int64))
            node.attribute.remove(attributes["axes"])
        if node.op_type == "Split" and len(node.input) == 1 and "num_outputs" not in attributes:
            node.attribute.append(helper.make_attribute("num_outputs", len(node.output)))
