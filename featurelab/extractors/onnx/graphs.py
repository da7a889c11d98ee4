"""The edits that turn the ONNX graph of a network's stages into one of features."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto
from onnx.utils import Extractor

from featurelab.base.graph import Graph
from featurelab.extractors.columns import Block


def feature_graph(
    stages: bytes, size: int, blocks: Sequence[Block], columns: np.ndarray
) -> onnx.ModelProto:
    """Return a graph from uint8 `pixels` [batch, size, size, 3] to `features` [batch, columns].

    It holds only the layers that those columns depend on.
    """
    graph, network = Graph(), onnx.load_from_string(stages)
    pixels = graph.input("pixels", TensorProto.UINT8, ["batch", size, size, 3])
    planes = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
    graph.embed(network, graph.add("Cast", planes, to=TensorProto.FLOAT))
    maps = [output.name for output in network.graph.output]  # As embedding has renamed them.

    owner = np.repeat(np.arange(len(blocks)), [block.width for block in blocks])
    kept = np.isin(owner, owner[columns])
    used = [blocks[index] for index in np.unique(owner[columns])]
    pooled = [block.pooling.apply(graph.add, maps[block.stage - 1]) for block in used]
    features = graph.add("Concat", *(graph.add("Flatten", part) for part in pooled), axis=1)
    renumbered = (np.cumsum(kept) - 1)[columns]
    if not np.array_equal(renumbered, np.arange(kept.sum())):
        features = graph.add("Gather", features, graph.constant(renumbered, np.int64), axis=1)
    graph.output("features", features, [len(columns)])
    return Extractor(graph.finish()).extract_model(["pixels"], ["features"])
