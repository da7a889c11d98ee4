"""PyTorch's layers in Keras, each named after its weights in timm's checkpoints."""

from typing import Any

from keras import layers

Tensor = Any


def layer_name(key: str) -> str:
    """Turn a name in a checkpoint into a layer's name; Keras on PyTorch forbids dots."""
    return key.replace(".", "_")


def conv(
    x: Tensor,
    name: str,
    filters: int | None,
    kernel: int | tuple[int, int] = 1,
    stride: int = 1,
    padding: str = "even",
    bias: bool = False,
) -> Tensor:
    """Convolve, depthwise where `filters` is None.

    Padding "even" is PyTorch's. At stride 2, Keras's "same" puts the odd pixel after the image,
    which shifts the result.
    """
    if padding == "even":
        padding = "same"
        if stride > 1 and isinstance(kernel, int):
            x, padding = pad(x, kernel // 2), "valid"
    options = {"strides": stride, "padding": padding, "use_bias": bias, "name": layer_name(name)}
    if filters is None:
        return layers.DepthwiseConv2D(kernel, depthwise_initializer="zeros", **options)(x)
    # Zeros, since drawing weights that a checkpoint then replaces takes seconds.
    return layers.Conv2D(filters, kernel, kernel_initializer="zeros", **options)(x)


def norm(x: Tensor, name: str, activation: str | None = "relu", epsilon: float = 1e-5) -> Tensor:
    """Apply batch normalisation, with PyTorch's momentum, then an activation."""
    x = layers.BatchNormalization(momentum=0.9, epsilon=epsilon, name=layer_name(name))(x)
    return layers.Activation(activation)(x) if activation else x


def pad(x: Tensor, pixels: int) -> Tensor:
    """Add zeros on every side."""
    return layers.ZeroPadding2D(pixels)(x) if pixels else x


def stem_pool(x: Tensor) -> Tensor:
    """Take the padded 3 x 3 maximum at stride 2. After a ReLU, zeros pad as well as -inf."""
    return layers.MaxPooling2D(3, 2)(pad(x, 1))
