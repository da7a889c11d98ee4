"""Rewrites of an exported graph that change its speed and not its values.

ONNX Runtime convolves in a blocked memory layout. A node that can't work in that layout costs a
copy out of it and another back, so each rewrite swaps such a node for one that can.
"""

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper


def tune(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return an equivalent model. Nodes that fall out of use are left for pruning."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    rules = _Rules(graph)
    nodes = [new for node in graph.node for new in rules.rewrite(node) or [node]]
    del graph.node[:], graph.value_info[:]
    graph.node.extend(nodes)
    return model


class _Rules:
    """Each rule returns the nodes that replace one, or None where it doesn't apply."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.graph = graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.makers = {node.output[0]: node for node in graph.node}
        shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim[1:]]
            for value in (*graph.input, *graph.value_info, *graph.output)
            if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        }
        # The channels, rows and columns of each map.
        self.maps = {name: dims for name, dims in shapes.items() if len(dims) == 3 and all(dims)}

    def rewrite(self, node: NodeProto) -> list[NodeProto] | None:
        rules = {
            "Add": self._batch_norm,
            "Conv": self._round_squeeze,
            "Mul": self._spread_gate,
            "Reshape": self._idle_reshape,
        }
        applies = node.op_type in rules and node.output[0] in self.maps
        return rules[node.op_type](node) if applies else None

    def _batch_norm(self, add: NodeProto) -> list[NodeProto] | None:
        """Join the scale and the shift that Keras exports for a normalisation on its own."""
        mul, shape = self.makers.get(add.input[0]), self.maps[add.output[0]]
        if not mul or mul.op_type != "Mul" or self.maps.get(mul.input[0]) != shape:
            return None
        tensors = [self.constants.get(node.input[1]) for node in (mul, add)]
        arrays = [numpy_helper.to_array(t) for t in tensors if t and t.dims == [1, shape[0], 1, 1]]
        if len(arrays) < 2:
            return None
        arrays += [np.zeros(shape[0]), np.ones(shape[0])]
        inputs = [mul.input[0], *(self._constant(array.ravel()) for array in arrays)]
        return [helper.make_node("BatchNormalization", inputs, add.output, epsilon=0.0)]

    def _spread_gate(self, mul: NodeProto) -> list[NodeProto] | None:
        """Enlarge a squeeze-and-excite gate to its map's size, in place of broadcasting it."""
        shape = self.maps[mul.output[0]]
        x, gate = sorted(mul.input, key=lambda name: self.maps.get(name) != shape)
        if self.maps.get(x) != shape or not self.maps.get(gate) == [shape[0], 1, 1] != shape:
            return None
        inputs, spread = [gate, "", self._constant([1, 1, *shape[1:]])], f"{mul.output[0]}/gate"
        plain = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return [
            helper.make_node("Resize", inputs, [spread], mode="nearest", **plain),
            helper.make_node("Mul", [x, spread], mul.output),
        ]

    def _round_squeeze(self, conv: NodeProto) -> list[NodeProto] | None:
        """Add channels of zeros to a gate's input, which can be blocked only in fours."""
        channels, *sides = self.maps.get(conv.input[0], [0])
        kernel, extra = self.constants.get(conv.input[1]), -channels % 4
        if sides != [1, 1] or not extra or not kernel or kernel.dims[1] != channels:
            return None
        wider = np.pad(numpy_helper.to_array(kernel), [(0, 0), (0, extra), (0, 0), (0, 0)])
        pads = self._constant([0, 0, 0, 0, 0, extra, 0, 0], np.int64)
        pad = helper.make_node("Pad", [conv.input[0], pads], [f"{conv.output[0]}/rounded"])
        conv.input[:2] = [pad.output[0], self._constant(wider)]
        return [pad, conv]

    def _idle_reshape(self, reshape: NodeProto) -> list[NodeProto] | None:
        if self.maps.get(reshape.input[0]) != self.maps[reshape.output[0]]:
            return None
        return [helper.make_node("Identity", reshape.input[:1], reshape.output)]

    def _constant(self, values: np.ndarray | list[int], dtype: type = np.float32) -> str:
        name = f"tuned/{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name
