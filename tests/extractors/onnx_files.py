"""Small networks as the ONNX files that users bring."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

KERNEL = np.random.default_rng(0).normal(0, 0.01, (6, 3, 4, 4)).astype(np.float32)


def save_network(
    path, gives="map", last=False, side=32, batch="n", opset=17, kind=TensorProto.FLOAT, channels=3
):
    """Save one convolution of stride 4 and a ReLU, with the input and output that are asked for."""
    nodes, arrays = [], {"kernel": KERNEL[:, :channels]}

    def add(operator, *inputs, **attributes):
        nodes.append(helper.make_node(operator, inputs, [f"x{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    x = add("Cast", "image", to=TensorProto.FLOAT)
    x = add("Transpose", x, perm=[0, 3, 1, 2]) if last else x
    x = add("Relu", add("Conv", x, "kernel", strides=[4, 4]))
    if gives == "map, channels last":
        add("Transpose", x, perm=[0, 2, 3, 1])
    elif gives == "vector":
        add("Flatten", add("GlobalAveragePool", x))
    elif gives == "tokens":
        arrays |= {"shape": np.array([0, 6, -1]), "pads": np.array([0, 1, 0, 0, 0, 0])}
        add("Pad", add("Transpose", add("Reshape", x, "shape"), perm=[0, 2, 1]), "pads")
    elif gives == "number":
        add("ReduceMean", x, keepdims=0)
    shape = [batch, side, side, channels] if last else [batch, channels, side, side]
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("image", kind, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def expected_map(images, channels=3):
    """Return what that network gives for (n, side, side, channels) images, channels first."""
    n, side = images.shape[:2]
    patches = images.reshape(n, side // 4, 4, side // 4, 4, channels)
    return np.einsum("nyixjc,ocij->noyx", patches, KERNEL[:, :channels]).clip(0)
