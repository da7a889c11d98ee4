"""A transformer's parts in ONNX, from arrays in timm's layout, with channels last.

A pretrained transformer goes from its checkpoint to a graph here, without loading Keras. Only
standard operators are used, so that an exported model runs anywhere; they are written in the
patterns that ONNX Runtime fuses when it loads them.
"""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from featurelab.base.graph import Graph
from featurelab.extractors.backbones.checkpoints import NORM_EPSILON, block_keys, residual_shapes
from featurelab.extractors.backbones.records import Backbone


def transformer_graph(
    record: Backbone, arrays: dict[str, NDArray], size: int, depth: int, as_tokens: bool
) -> onnx.ModelProto:
    """Return the graph of the first `depth` stages, and take the network's arrays from `arrays`.

    With `as_tokens`, each stage is the block's own output: one row of all its tokens.
    """
    (width, blocks, heads), side = record.arguments, size // record.patch
    count, graph = 1 + side * side, Graph()

    def take(keys: Sequence[str], shapes: Sequence[tuple[int, ...]]) -> list[NDArray]:
        for key, shape in zip(keys, shapes, strict=True):
            if arrays[key].shape != shape:
                raise ValueError(f"{key} has shape {arrays[key].shape}, not {shape}")
        return [arrays.pop(key).astype(np.float32, copy=False) for key in keys]

    keys = ["patch_embed.proj.weight", "patch_embed.proj.bias", "cls_token", "pos_embed"]
    shapes = [(width, 3, record.patch, record.patch), (width,), (1, 1, width), (1, count, width)]
    kernel, bias, token, positions = take(keys, shapes)
    gamma, beta = take(["norm.weight", "norm.bias"], [(width,)] * 2)

    # Patches are never padded, so the pixels' normalisation folds into their projection.
    kernel = kernel / np.reshape(record.std, (3, 1, 1))
    bias = bias - kernel.sum(axis=(2, 3)) @ record.mean
    x = graph.input("planes", onnx.TensorProto.FLOAT, ["batch", 3, size, size])
    x = graph.add("Conv", x, *map(graph.constant, (kernel / 255, bias)), strides=[record.patch] * 2)
    x = tokens(graph, channels_last(graph, x), token, positions)
    for index in range(blocks):
        attention_keys, perceptron_keys = block_keys(index)
        first = take(attention_keys, residual_shapes(width, 3 * width, width))
        second = take(perceptron_keys, residual_shapes(width, 4 * width, 4 * width))
        if index >= depth:
            continue
        x = graph.add("Add", x, self_attention(graph, x, first, heads, count))
        x = graph.add("Add", x, perceptron(graph, x, second))
        stage = x if as_tokens else patch_map(graph, x, side, width)
        if index == blocks - 1 and not as_tokens:
            stage = layer_norm(graph, stage, gamma, beta)
        shape = (width, 1, count) if as_tokens else (width, side, side)
        graph.output(f"stage{index + 1}", channels_first(graph, stage), shape)
    return graph.finish()


def channels_last(graph: Graph, x: str) -> str:
    """Move a map's channels from its second axis to its last."""
    return graph.add("Transpose", x, perm=[0, 2, 3, 1])


def channels_first(graph: Graph, x: str) -> str:
    """Move a map's channels from its last axis to its second."""
    return graph.add("Transpose", x, perm=[0, 3, 1, 2])


def tokens(graph: Graph, x: str, token: NDArray, positions: NDArray) -> str:
    """Turn a map into one row of tokens, after the class token and with their positions."""
    count, width = positions.shape[1:]
    x = _reshape(graph, x, 1, count - 1, width)
    x = graph.add("Pad", x, graph.constant([0, 0, 1, 0, 0, 0, 0, 0], np.int64))
    offsets = positions + np.pad(token, [(0, 0), (0, count - 1), (0, 0)])
    return graph.add("Add", x, graph.constant(offsets))


def patch_map(graph: Graph, x: str, side: int, width: int) -> str:
    """Turn a row of tokens back into a map, without the class token."""
    bounds = (graph.constant([value], np.int64) for value in (1, 1 + side * side, 2))
    return _reshape(graph, graph.add("Slice", x, *bounds), side, side, width)


def layer_norm(
    graph: Graph, x: str, gamma: NDArray, beta: NDArray, epsilon: float = NORM_EPSILON
) -> str:
    """Normalise the last axis."""
    return graph.add("LayerNormalization", x, *map(graph.constant, (gamma, beta)), epsilon=epsilon)


def gelu(graph: Graph, x: str) -> str:
    """Add the exact GELU."""
    curve = graph.add("Erf", graph.add("Div", x, graph.constant(math.sqrt(2))))
    doubled = graph.add("Mul", x, graph.add("Add", curve, graph.constant(1)))
    return graph.add("Mul", doubled, graph.constant(0.5))


def perceptron(graph: Graph, x: str, weights: Sequence[NDArray]) -> str:
    """Add the branch that mixes each position's channels. Its scale is folded in."""
    gamma, beta, first, first_bias, second, second_bias, scale = weights
    x = gelu(graph, _project(graph, layer_norm(graph, x, gamma, beta), first, first_bias))
    return _project(graph, x, scale[:, None] * second, scale * second_bias)


def self_attention(graph: Graph, x: str, weights: Sequence[NDArray], heads: int, count: int) -> str:
    """Add the branch that mixes `count` tokens.

    The keys' bias shifts all of a query's scores alike, which a softmax ignores, and the values'
    passes through it unchanged. So only the queries need theirs.
    """
    gamma, beta, first, first_bias, second, second_bias, scale = weights
    (queries, keys, values), biases = np.split(first, 3), np.split(first_bias, 3)
    x, width = layer_norm(graph, x, gamma, beta), len(gamma)
    sharpness = (width // heads) ** -0.5

    def by_head(order: list[int], matrix: NDArray, bias: NDArray | None = None) -> str:
        parts = _reshape(graph, _project(graph, x, matrix, bias), count, heads, width // heads)
        return graph.add("Transpose", parts, perm=order)

    query = by_head([0, 2, 1, 3], sharpness * queries, sharpness * biases[0])
    shares = graph.add("Softmax", graph.add("MatMul", query, by_head([0, 2, 3, 1], keys)), axis=-1)
    mixed = graph.add("MatMul", shares, by_head([0, 2, 1, 3], values))
    mixed = _reshape(graph, graph.add("Transpose", mixed, perm=[0, 2, 1, 3]), 1, count, width)
    bias = scale * (second_bias + second @ biases[2])
    return _project(graph, mixed, scale[:, None] * second, bias)


def _project(graph: Graph, x: str, matrix: NDArray, bias: NDArray | None) -> str:
    x = graph.add("MatMul", x, graph.constant(matrix.T))
    return x if bias is None else graph.add("Add", x, graph.constant(bias))


def _reshape(graph: Graph, x: str, *shape: int) -> str:
    return graph.add("Reshape", x, graph.constant([0, *shape], np.int64))
