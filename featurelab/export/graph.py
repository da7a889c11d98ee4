"""Building an ONNX graph a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper

from featurelab.export.affine import Affine
from featurelab.export.metadata import OUTPUT

OPSETS = {"": 17, "ai.onnx.ml": 3}
_IR_VERSION = 8


class Graph:
    """A graph under construction. Tensors are known by their names."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="featurelab")
        self._count = 0

    def _name(self, kind: str) -> str:
        self._count += 1
        return f"{kind}_{self._count}"

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        """Declare an input, unless it is there already."""
        if all(known.name != name for known in self.proto.input):
            self.proto.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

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

    def embed(self, model: onnx.ModelProto, x: str) -> str:
        """Add another model's graph, fed by `x`, and return its last output."""
        inner = compose.add_prefix_graph(model.graph, self._name("part") + "/", inplace=True)
        self.proto.node.append(helper.make_node("Identity", [x], [inner.input[0].name]))
        self.proto.node.extend(inner.node)
        self.proto.initializer.extend(inner.initializer)
        return inner.output[-1].name

    def finish(self, probabilities: str, n_classes: int) -> onnx.ModelProto:
        """Name the output, and return the model."""
        self.proto.node.append(helper.make_node("Identity", [probabilities], [OUTPUT]))
        shape = [self.proto.input[0].type.tensor_type.shape.dim[0].dim_param, n_classes]
        self.proto.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, shape))
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(
            self.proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="featurelab"
        )


class Features:
    """A classifier's input, not yet computed, so that it can be folded into the first layer.

    Parameters
    ----------
    graph : Graph
    raw : str
        The tensor that holds `affine.columns`.
    dtype : float32 or float64
        Its type. Results are float32.
    affine : Affine
    """

    def __init__(self, graph: Graph, raw: str, dtype: Any, affine: Affine) -> None:
        self.graph, self.raw, self.dtype, self.affine = graph, raw, dtype, affine

    def values(self) -> str:
        """Compute the features themselves."""
        return self._compute(self.affine)

    def dense(self, weights: NDArray, bias: NDArray) -> str:
        """Compute ``features @ weights + bias``, in one product where that is cheaper."""
        if self.affine.folds_into(weights.shape[1]):
            return self._compute(self.affine.project(weights, bias))
        return self.graph.dense(self.values(), weights, bias)

    def _compute(self, affine: Affine) -> str:
        graph, x = self.graph, self.raw
        if not np.isnan(affine.fill).all():
            x = graph.add(
                "Where", graph.add("IsNaN", x), graph.constant(affine.fill, self.dtype), x
            )
        if affine.shift.any():
            x = graph.add("Sub", x, graph.constant(affine.shift, self.dtype))
        if affine.matrix is None and (affine.scale != 1).any():
            x = graph.add("Mul", x, graph.constant(affine.scale, self.dtype))
        if self.dtype != np.float32:
            x = graph.add("Cast", x, to=TensorProto.FLOAT)
        if affine.matrix is None:
            return x
        return graph.dense(x, affine.scale[:, None] * affine.matrix, affine.bias)
