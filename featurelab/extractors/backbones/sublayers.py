"""The parts of transformers and ConvNeXt that Keras lacks, with arrays in timm's layout.

Each is one layer, so that it goes to ONNX in one piece. Tokens are held as a map of one row, the
class token first.
"""

import math
from typing import Any

from keras import layers, ops

from featurelab.extractors.backbones.blocks import Tensor, layer_name
from featurelab.extractors.backbones.checkpoints import NORM_EPSILON, residual_shapes


class _Stored(layers.Layer):
    """A layer whose weights are named by their `keys` in a checkpoint."""

    def __init__(self, keys: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.keys = tuple(keys)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"keys": list(self.keys)}

    def build(self, shape: tuple[int, ...]) -> None:
        for key, each in zip(self.keys, self._shapes(shape), strict=True):
            self.add_weight(each, "zeros", name=layer_name(key))

    def _shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        raise NotImplementedError

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape


class _Residual(_Stored):
    """What is added to the trunk: normalise, project, mix, project and scale."""

    def call(self, x: Tensor) -> Tensor:
        gamma, beta, first, first_bias, second, second_bias, scale = self.weights
        x = ops.layer_normalization(x, gamma, beta, epsilon=NORM_EPSILON)
        x = self._mix(_project(x, first, first_bias))
        return _project(x, second, second_bias) * scale

    def _mix(self, x: Tensor) -> Tensor:
        raise NotImplementedError


class Perceptron(_Residual):
    """Mixes each position's channels, through four times as many and a GELU."""

    def _shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return residual_shapes(shape[-1], 4 * shape[-1], 4 * shape[-1])

    def _mix(self, x: Tensor) -> Tensor:
        return ops.gelu(x, approximate=False)


class SelfAttention(_Residual):
    """Mixes the tokens."""

    def __init__(self, keys: list[str], heads: int, **options: Any) -> None:
        super().__init__(keys, **options)
        self.heads = heads

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"heads": self.heads}

    def _shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return residual_shapes(shape[-1], 3 * shape[-1], shape[-1])

    def _mix(self, x: Tensor) -> Tensor:
        count, width = x.shape[2], x.shape[3] // 3
        parts = ops.reshape(x, (-1, count, 3, self.heads, width // self.heads))
        query, key, value = ops.unstack(ops.transpose(parts, (2, 0, 3, 1, 4)), 3)
        scores = ops.matmul(query * (width // self.heads) ** -0.5, ops.swapaxes(key, 2, 3))
        mixed = ops.matmul(ops.softmax(scores), value)
        return ops.reshape(ops.swapaxes(mixed, 1, 2), (-1, 1, count, width))


class Tokens(_Stored):
    """Puts the class token before a map's patches, and adds each one's position."""

    def _shapes(self, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
        return [(1, 1, shape[-1]), self.compute_output_shape(shape)[1:]]

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[0], 1, 1 + shape[1] * shape[2], shape[3])

    def call(self, x: Tensor) -> Tensor:
        token, positions = self.weights
        patches = ops.reshape(x, (-1, 1, x.shape[1] * x.shape[2], x.shape[3]))
        return ops.concatenate([ops.zeros_like(x[:, :1, :1]) + token, patches], 2) + positions


class PatchMap(layers.Layer):
    """Drops the class token, and lays the others out as their patches lie."""

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        side = math.isqrt(shape[2] - 1)
        return (shape[0], side, side, shape[3])

    def call(self, x: Tensor) -> Tensor:
        return ops.reshape(x[:, :, 1:], (-1, *self.compute_output_shape(x.shape)[1:]))


def layer_norm(x: Tensor, name: str) -> Tensor:
    """Normalise each position's channels."""
    return layers.LayerNormalization(epsilon=NORM_EPSILON, name=layer_name(name))(x)


def _project(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    return ops.matmul(x, ops.transpose(weights)) + bias
