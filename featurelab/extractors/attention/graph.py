"""Attention pooling as ONNX.

Heat maps find its tensors by the ends of their names, `attention/stage{k}/` and one of:

map : (batch, channels, rows, columns), the stage as the store holds it
weights : (batch, queries, positions), each query's softmax, with the positions row by row
values : (batch, queries, positions, width), which are zero at the average training position
pooled : (batch, queries, width), the sum over the positions of weights times values
"""

import numpy as np

from featurelab.base.graph import Graph
from featurelab.extractors.attention.maps import LEAST_STEP, TOP_CODE
from featurelab.extractors.attention.pooling import AttentionPool


def add_pool(graph: Graph, maps: str, stage: int, pool: AttentionPool) -> str:
    """Add the pooling of one stage's maps, and return its features."""
    add, constant = graph.add, graph.constant
    n_queries, channels, width = pool.projections.shape

    def named(x: str, name: str) -> str:
        """Rename `x`, which the latest node made."""
        outputs = graph.proto.node[-1].output
        assert outputs == [x]
        outputs[0] = f"attention/stage{stage}/{name}"
        return outputs[0]

    def reshape(x: str, *shape: int) -> str:
        return add("Reshape", x, constant([0, *shape], np.int64))

    flat = reshape(named(as_stored(graph, maps), "map"), channels, -1)
    positions = add("Sub", add("Transpose", flat, perm=[0, 2, 1]), constant(pool.centre))
    scores = add("MatMul", positions, constant((pool.queries * pool.scale).T))
    weights = named(add("Softmax", add("Transpose", scores, perm=[0, 2, 1]), axis=2), "weights")
    projections = np.hstack(list(pool.projections * pool.scale[:, None]))
    values = reshape(add("MatMul", positions, constant(projections)), -1, n_queries, width)
    values = named(add("Transpose", values, perm=[0, 2, 1, 3]), "values")
    pooled = add("MatMul", reshape(weights, n_queries, 1, -1), values)
    return add("Flatten", named(reshape(pooled, n_queries, width), "pooled"))


def as_stored(graph: Graph, maps: str) -> str:
    """Round as the store does, so that an exported model gives the Pipeline's very labels."""
    add, constant = graph.add, graph.constant
    mean = add("GlobalAveragePool", maps)
    offsets = add("Sub", maps, mean)
    furthest = add("GlobalMaxPool", add("Abs", offsets))
    step = add("Max", add("Div", furthest, constant(TOP_CODE)), constant(LEAST_STEP))
    return add("Add", mean, add("Mul", step, add("Round", add("Div", offsets, step))))
