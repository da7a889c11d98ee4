"""The edits that turn the ONNX graph of a network's stages into one of features."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.utils import Extractor

from featurelab.extractors.columns import Block

_POOLS = {"avg": "GlobalAveragePool", "max": "GlobalMaxPool", "flatten": "Identity"}


def feature_graph(
    stages: bytes, size: int, blocks: Sequence[Block], columns: np.ndarray | None = None
) -> onnx.ModelProto:
    """Return a graph from uint8 `pixels` [batch, size, size, 3] to `features` [batch, columns].

    It holds only the layers that those columns depend on.
    """
    model = onnx.load_from_string(stages)
    graph = model.graph
    if columns is not None:
        blocks, columns = _blocks_in_use(blocks, columns)

    body = list(graph.node)
    nodes = [
        helper.make_node("Transpose", ["pixels"], ["pixels/planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Cast", ["pixels/planes"], [graph.input[0].name], to=TensorProto.FLOAT),
        *body,
    ]
    parts = [f"features/stage{block.stage}_{block.pooling}" for block in blocks]
    for block, part in zip(blocks, parts, strict=True):
        stage = graph.output[block.stage - 1].name
        nodes.append(helper.make_node(_POOLS[block.pooling], [stage], [f"{part}/map"]))
        nodes.append(helper.make_node("Flatten", [f"{part}/map"], [part]))
    if columns is None:
        width = sum(block.width for block in blocks)
        nodes.append(helper.make_node("Concat", parts, ["features"], axis=1))
    else:
        width = len(columns)
        graph.initializer.append(numpy_helper.from_array(columns, "features/columns"))
        nodes.append(helper.make_node("Concat", parts, ["features/all"], axis=1))
        picked = ["features/all", "features/columns"]
        nodes.append(helper.make_node("Gather", picked, ["features"], axis=1))

    for old, new in (
        (graph.node, nodes),
        (graph.input, [_batch("pixels", TensorProto.UINT8, size, size, 3)]),
        (graph.output, [_batch("features", TensorProto.FLOAT, width)]),
    ):
        del old[:]
        old.extend(new)
    return Extractor(model).extract_model(["pixels"], ["features"])


def _batch(name: str, kind: int, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["batch", *shape])


def _blocks_in_use(blocks: Sequence[Block], columns: np.ndarray) -> tuple[list[Block], np.ndarray]:
    """Drop the blocks that no column is in, and number the columns among those left."""
    owner = np.repeat(np.arange(len(blocks)), [block.width for block in blocks])
    used = np.unique(owner[columns])
    renumbered = np.cumsum(np.isin(owner, used), dtype=np.int64) - 1
    return [blocks[index] for index in used], renumbered[columns]
