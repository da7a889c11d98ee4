"""Edits that suit a finished graph to a runtime other than ONNX Runtime on a CPU."""

from collections import defaultdict

import onnx
from onnx import helper


def broadcast_gates(model: onnx.ModelProto) -> onnx.ModelProto:
    """Broadcast each squeeze-and-excite gate, which is enlarged only for the CPU's layout."""
    if not any(node.op_type == "Resize" for node in model.graph.node):
        return model
    model = onnx.shape_inference.infer_shapes(model)
    sides = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim[2:]]
        for value in model.graph.value_info
    }
    readers = defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node)

    def is_gate(node: onnx.NodeProto) -> bool:
        enlarged = node.output[0]
        if node.op_type != "Resize" or sides.get(node.input[0]) != [1, 1]:
            return False
        if [reader.op_type for reader in readers[enlarged]] != ["Mul"]:
            return False
        others = [sides.get(name) for name in readers[enlarged][0].input if name != enlarged]
        return enlarged in sides and others == [sides[enlarged]]

    for node in model.graph.node:
        if is_gate(node):
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
            sides[node.output[0]] = [1, 1]
    del model.graph.value_info[:]
    return model


def in_float16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Compute in float16, between inputs and outputs that keep their types."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    return convert_float_to_float16(model, keep_io_types=True)
