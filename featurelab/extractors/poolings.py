"""The ways to turn a stage's map into features, each written once for every runtime."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from featurelab.extractors.quiet import import_keras

#: Applies an ONNX operator, given by its name, to tensors of whichever runtime is in use.
Operator = Callable[..., Any]


class Pooling(NamedTuple):
    """A function from maps to maps, whose values become features.

    Attributes
    ----------
    name : str
        It goes into the features' names and the store's keys.
    apply : callable
        Takes an `Operator` and the maps. It may use the operators that `pool_in_keras` lists.
    keeps_positions : bool, default=False
        Whether the result has the map's positions, and not one value a channel.
    """

    name: str
    apply: Callable[[Operator, Any], Any]
    keeps_positions: bool = False


def _average(operator: Operator, maps: Any) -> Any:
    return operator("GlobalAveragePool", maps)


def _maximum(operator: Operator, maps: Any) -> Any:
    return operator("GlobalMaxPool", maps)


def _unchanged(operator: Operator, maps: Any) -> Any:
    return maps


#: The values of an extractor's `pooling`.
POOLINGS = {
    "avg": [Pooling("avg", _average)],
    "max": [Pooling("max", _maximum)],
    "both": [Pooling("avg", _average), Pooling("max", _maximum)],
    "flatten": [Pooling("flatten", _unchanged, keeps_positions=True)],
}


def pool_in_keras(pooling: Pooling, maps: Any) -> Any:
    """Return the features of Keras maps, whose channels are last, in the order that ONNX gives."""
    keras = import_keras()
    ops = keras.ops
    operators = {"Add": ops.add, "Sub": ops.subtract, "Mul": ops.multiply, "Div": ops.divide}
    operators |= {"Abs": ops.abs, "Exp": ops.exp, "Log": ops.log, "Sqrt": ops.sqrt}
    operators["GlobalAveragePool"] = partial(ops.mean, axis=(1, 2), keepdims=True)
    operators["GlobalMaxPool"] = partial(ops.max, axis=(1, 2), keepdims=True)
    pooled = pooling.apply(lambda name, *x: operators[name](*x), ops.cast(maps, "float32"))
    return keras.layers.Flatten()(ops.transpose(pooled, (0, 3, 1, 2)))
