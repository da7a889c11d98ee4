"""The edits that turn the ONNX graph of a network's stages into one of features."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import TensorProto
from onnx.utils import Extractor

from featurelab.base.graph import Graph
from featurelab.extractors.columns import Block
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.network import Shape


def feature_graph(
    extraction: Extraction, columns: np.ndarray, grey_too: bool = False
) -> onnx.ModelProto:
    """Return a graph from uint8 `pixels` [batch, size, size, 3] to `features` [batch, columns].

    It holds only the layers that those columns depend on. With `grey_too`, the pixels may have
    one channel in place of three.
    """
    depth = max(block.stage for block in blocks_of(extraction, columns).values())
    network = onnx.load_from_string(extraction.network.graph(depth))
    graph, size = Graph(), extraction.preprocessing.size
    channels: int | str = "channels" if grey_too else 3
    pixels = graph.input("pixels", TensorProto.UINT8, ["batch", size, size, channels])
    planes = graph.add("Transpose", pixels, perm=[0, 3, 1, 2])
    planes = graph.add("Cast", planes, to=TensorProto.FLOAT)
    if grey_too:
        planes = graph.add("Expand", planes, graph.constant([1, 3, 1, 1], np.int64))
    if extraction.mirror:
        planes = graph.add("Concat", planes, _mirrored(graph, planes), axis=0)
    graph.embed(network, planes)
    maps = [output.name for output in network.graph.output]  # As embedding has renamed them.
    if extraction.mirror:
        shapes = extraction.network.shapes()
        maps = [_mean_of_views(graph, *pair) for pair in zip(maps, shapes, strict=False)]
    add_columns(graph, extraction, columns, dict(enumerate(maps, 1)))
    return Extractor(graph.finish()).extract_model(["pixels"], ["features"])


def blocks_of(extraction: Extraction, columns: np.ndarray) -> dict[int, Block]:
    """Return the blocks that these columns are in, by their places."""
    places = np.unique(_owners(extraction)[columns]).tolist()
    return {place: extraction.blocks[place] for place in places}


def add_columns(
    graph: Graph, extraction: Extraction, columns: np.ndarray, maps: Mapping[int, str]
) -> None:
    """Give a graph the output `features`: these columns, from the `maps` of each stage."""
    blocks = blocks_of(extraction, columns)
    parts = [extraction.add_features(graph, maps[b.stage], place) for place, b in blocks.items()]
    features, kept = graph.add("Concat", *parts, axis=1), np.isin(_owners(extraction), list(blocks))
    renumbered = (np.cumsum(kept) - 1)[columns]
    if not np.array_equal(renumbered, np.arange(kept.sum())):
        features = graph.add("Gather", features, graph.constant(renumbered, np.int64), axis=1)
    graph.output("features", features, [len(columns)])


def _owners(extraction: Extraction) -> np.ndarray:
    return np.repeat(np.arange(len(extraction.blocks)), extraction.widths)


def _mirrored(graph: Graph, planes: str) -> str:
    """Swap left and right."""
    start, stop, axis, step = (graph.constant([n], np.int64) for n in (-1, -(2**62), 3, -1))
    return graph.add("Slice", planes, start, stop, axis, step)


def _mean_of_views(graph: Graph, maps: str, shape: Shape) -> str:
    """Average a batch's first half with its second, the mirrored images, turned back."""
    rows, columns, channels = shape
    views = graph.add("Reshape", maps, graph.constant([2, -1, channels, rows, columns], np.int64))
    plain, mirrored = (graph.add("Gather", views, graph.constant(n, np.int64)) for n in (0, 1))
    total = graph.add("Add", plain, _mirrored(graph, mirrored))
    return graph.add("Mul", total, graph.constant(0.5))
