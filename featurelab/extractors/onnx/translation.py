"""Keras's common layers written straight to ONNX, on any backend.

Keras's own export traces the network, which takes tens of seconds and gigabytes for each fold's.
Its graph is also slower: ONNX Runtime convolves in a blocked layout, and a node that can't work in
that layout costs a copy out of it and another back. The nodes here all can.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import onnx

from featurelab.base.graph import Graph
from featurelab.extractors.onnx import transformer
from featurelab.extractors.quiet import import_keras

keras = import_keras()
_array = keras.ops.convert_to_numpy
_TRUSTED = ("keras.", "featurelab.extractors.backbones.")  # Other layers may share their names.


class UnknownLayerError(Exception):
    """A layer, or a setting of one, that has no rule here."""


class Map(NamedTuple):
    """A tensor of the graph, with channels first. A vector is a map of one pixel."""

    name: str
    shape: tuple[int, ...]

    @classmethod
    def like(cls, name: str, tensor: Any) -> "Map":
        """Give it the shape of a Keras tensor."""
        _known(len(tensor.shape) in (2, 4) and None not in tensor.shape[1:])
        return cls(name, (tensor.shape[-1], *(tensor.shape[1:-1] or (1, 1))))


def translate(model: Any) -> onnx.ModelProto:
    """Return the graph of a model from pixels to maps, or raise `UnknownLayerError`."""
    graph, planes = Graph(), Map.like("planes", model.inputs[0])
    graph.input(planes.name, onnx.TensorProto.FLOAT, ["batch", *planes.shape])
    for number, stage in enumerate(_walk(graph, model, model.inputs, [planes]), 1):
        graph.output(f"stage{number}", *stage)
    return graph.finish()


def _walk(graph: Graph, model: Any, given: list[Any], inputs: list[Map]) -> list[Map]:
    """Add a model's layers. Cloning is Keras's public way to visit them in order."""
    flatten = keras.tree.flatten
    _known([x.ndim for x in given] == [x.ndim for x in model.inputs])
    starts = [keras.Input(x.shape[1:]) for x in given]  # The model's own may leave the size open.
    maps = dict(zip(map(id, starts), inputs, strict=True))

    def visit(layer: Any, *arguments: Any, **options: Any) -> Any:
        tensors, kind = flatten(arguments), type(layer)
        _known(kind.__module__.startswith(_TRUSTED) and all(id(x) in maps for x in tensors))
        _known(all(option is None or option is False for option in flatten(options)))
        _known(getattr(layer, "data_format", "channels_last") == "channels_last")
        sources, result = [maps[id(x)] for x in tensors], layer(*arguments, **options)
        if isinstance(layer, keras.Model):
            results = _walk(graph, layer, tensors, sources)
        else:
            _known(kind.__name__ in _RULES)
            shape = Map.like("", result).shape
            x = _RULES[kind.__name__](graph, layer, shape, *sources)
            results = [Map(_activate(graph, layer, x), shape)]
        maps.update(zip(map(id, flatten(result)), results, strict=True))
        return result

    flat = keras.Model(model.inputs, model.outputs)
    clone = keras.models.clone_model(flat, starts, lambda layer: layer, visit)
    return [maps[id(x)] for x in clone.outputs]


def _known(condition: Any) -> None:
    if not condition:
        raise UnknownLayerError


def _activate(graph: Graph, layer: Any, x: str) -> str:
    functions = keras.activations
    function = getattr(layer, "activation", functions.linear)
    if function is functions.linear:
        return x
    if function is functions.silu:
        return graph.add("Mul", x, graph.add("Sigmoid", x))
    if function is functions.gelu:
        return transformer.gelu(graph, x)
    operators = {functions.relu: "Relu", functions.sigmoid: "Sigmoid", functions.tanh: "Tanh"}
    _known(function in operators)
    return graph.add(operators[function], x)


def _same(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(shape == x.shape)
    return x.name


def _pads(layer: Any, shape: tuple, x: Map, window: Any) -> list[int]:
    """Return the pixels added above, left, below and right. Keras puts an odd one last."""
    steps = zip(shape[1:], layer.strides, window, x.shape[1:], strict=True)
    totals = [max(0, (out - 1) * stride + span - side) for out, stride, span, side in steps]
    return [total // 2 for total in totals] + [total - total // 2 for total in totals]


def _convolve(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(not layer.quantization_mode)
    kernel, source, options = _array(layer.kernel), x.name, {}
    if kernel.ndim == 2:
        kernel = kernel[None, None]
    else:
        window = (np.subtract(kernel.shape[:2], 1) * layer.dilation_rate + 1).tolist()
        options = {"strides": layer.strides, "dilations": layer.dilation_rate}
        options["pads"] = _pads(layer, shape, x, window)
    kernel = kernel.reshape(*kernel.shape[:2], -1, shape[0]).transpose(3, 2, 0, 1)
    groups, extra = x.shape[0] // kernel.shape[1], -x.shape[0] % 4
    if x.shape[1:] == (1, 1) and groups == 1 and extra:  # Channels are blocked only in fours.
        kernel = np.pad(kernel, [(0, 0), (0, extra), (0, 0), (0, 0)])
        source = graph.add("Pad", source, graph.constant([0, 0, 0, 0, 0, extra, 0, 0], np.int64))
    weights = [kernel, _array(layer.bias)] if layer.use_bias else [kernel]
    return graph.add("Conv", source, *map(graph.constant, weights), group=groups, **options)


def _pool(operator: str, graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    pads = _pads(layer, shape, x, layer.pool_size)
    return graph.add(
        operator, x.name, kernel_shape=layer.pool_size, strides=layer.strides, pads=pads
    )


def _pad(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    (top, bottom), (left, right) = layer.padding
    pads = graph.constant([0, 0, top, left, 0, 0, bottom, right], np.int64)
    return graph.add("Pad", x.name, pads)


def _scale(graph: Graph, x: Map, scale: Any, shift: Any) -> str:
    """Scale and shift each channel, as the one node that can join the convolution before it."""
    _known(np.ndim(scale) <= 1 and np.ndim(shift) <= 1)
    arrays = [np.broadcast_to(values, x.shape[0]) for values in (scale, shift, 0, 1)]
    return graph.add("BatchNormalization", x.name, *map(graph.constant, arrays), epsilon=0.0)


def _batch_norm(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(layer.axis in (-1, 3))
    scale = _array(layer.gamma) if layer.scale else 1
    scale = scale / np.sqrt(_array(layer.moving_variance) + layer.epsilon)
    shift = _array(layer.beta) if layer.center else 0
    return _scale(graph, x, scale, shift - scale * _array(layer.moving_mean))


def _normalize(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(layer.axis in ((), (-1,), (3,)) and not layer.invert)
    deviation = np.sqrt(_array(layer.variance)).ravel().clip(keras.config.epsilon())
    return _scale(graph, x, 1 / deviation, -_array(layer.mean).ravel() / deviation)


def _relu(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(not layer.negative_slope and not layer.threshold)
    if layer.max_value is None:
        return graph.add("Relu", x.name)
    return graph.add("Clip", x.name, graph.constant(0), graph.constant(layer.max_value))


def _merge(operator: str, graph: Graph, layer: Any, shape: tuple, *maps: Map) -> str:
    """Enlarge a squeeze-and-excite gate to its map's size, in place of broadcasting it."""

    def enlarged(x: Map) -> str:
        if x.shape == shape or x.shape != (shape[0], 1, 1):
            return x.name
        plain: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric"}
        scales = graph.constant([1, 1, *shape[1:]])
        return graph.add("Resize", x.name, "", scales, nearest_mode="floor", **plain)

    _known(isinstance(layer, keras.Layer))  # keras.ops has operations of the same names.
    return reduce(partial(graph.add, operator), map(enlarged, maps))


def _concatenate(graph: Graph, layer: Any, shape: tuple, *maps: Map) -> str:
    _known(shape[0] == sum(x.shape[0] for x in maps))
    return graph.add("Concat", *(x.name for x in maps), axis=1)


def _flatten(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    if shape == x.shape:
        return x.name
    _known(shape[1:] == (1, 1))
    pixels = graph.add("Transpose", x.name, perm=[0, 2, 3, 1])
    return graph.add("Reshape", pixels, graph.constant([-1, *shape], np.int64))


def _grey(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
    _known(np.ravel(layer.axis).tolist() == [-1] and layer.keepdims)
    return graph.add("ReduceMean", x.name, axes=[1])


def _channels_last(rule: Callable[..., str]) -> Callable[..., str]:
    """Adapt a rule that wants channels last. The runtime cancels neighbouring transposes."""

    def adapted(graph: Graph, layer: Any, shape: tuple, x: Map) -> str:
        result = rule(graph, layer, shape, transformer.channels_last(graph, x.name))
        return transformer.channels_first(graph, result)

    return adapted


@_channels_last
def _layer_norm(graph: Graph, layer: Any, shape: tuple, x: str) -> str:
    _known(np.ravel(layer.axis).tolist() in ([-1], [3]) and layer.scale and layer.center)
    _known(not getattr(layer, "rms_scaling", False))
    return transformer.layer_norm(graph, x, _array(layer.gamma), _array(layer.beta), layer.epsilon)


@_channels_last
def _tokens(graph: Graph, layer: Any, shape: tuple, x: str) -> str:
    return transformer.tokens(graph, x, *layer.get_weights())


@_channels_last
def _self_attention(graph: Graph, layer: Any, shape: tuple, x: str) -> str:
    return transformer.self_attention(graph, x, layer.get_weights(), layer.heads, shape[2])


@_channels_last
def _perceptron(graph: Graph, layer: Any, shape: tuple, x: str) -> str:
    return transformer.perceptron(graph, x, layer.get_weights())


@_channels_last
def _patch_map(graph: Graph, layer: Any, shape: tuple, x: str) -> str:
    return transformer.patch_map(graph, x, shape[1], shape[0])


# Each takes the graph, the layer, the shape of its result and its inputs.
_RULES: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("Activation", "Dropout", "Identity", "SpatialDropout2D"), _same),
    **dict.fromkeys(("Conv2D", "Dense", "DepthwiseConv2D"), _convolve),
    **dict.fromkeys(("Flatten", "Reshape"), _flatten),
    "Add": partial(_merge, "Add"),
    "AveragePooling2D": partial(_pool, "AveragePool"),
    "BatchNormalization": _batch_norm,
    "Concatenate": _concatenate,
    "GlobalAveragePooling2D": lambda graph, layer, shape, x: graph.add("GlobalAveragePool", x.name),
    "GlobalMaxPooling2D": lambda graph, layer, shape, x: graph.add("GlobalMaxPool", x.name),
    "LayerNormalization": _layer_norm,
    "MaxPooling2D": partial(_pool, "MaxPool"),
    "Mean": _grey,
    "Multiply": partial(_merge, "Mul"),
    "Normalization": _normalize,
    "PatchMap": _patch_map,
    "Perceptron": _perceptron,
    "ReLU": _relu,
    "Rescaling": lambda graph, layer, shape, x: _scale(graph, x, layer.scale, layer.offset),
    "SelfAttention": _self_attention,
    "Tokens": _tokens,
    "ZeroPadding2D": _pad,
}
