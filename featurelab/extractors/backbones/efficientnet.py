"""EfficientNet: seven stages and the head."""

import math

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv, norm

# B0's stages: blocks, kernel, stride, expansion, channels.
_STAGES = (
    (1, 3, 1, 1, 16),
    (2, 3, 2, 6, 24),
    (2, 5, 2, 6, 40),
    (3, 3, 2, 6, 80),
    (3, 5, 1, 6, 112),
    (4, 5, 2, 6, 192),
    (1, 3, 1, 6, 320),
)


def build(x: Tensor, width: float, depth: float, ported: bool) -> list[Tensor]:
    """Return the stages of B0 scaled by `width` and `depth`."""
    padding, epsilon = ("same", 1e-3) if ported else ("even", 1e-5)

    def block(x: Tensor, name: str, kernel: int, stride: int, expansion: int, out: int) -> Tensor:
        channels = x.shape[-1]
        norms = (f"{name}.bn{number}" for number in (1, 2, 3))
        y = x
        if expansion > 1:
            y = norm(conv(y, f"{name}.conv_pw", channels * expansion), next(norms), "silu", epsilon)
        y = conv(y, f"{name}.conv_dw", None, kernel, stride, padding)
        y = _excite(norm(y, next(norms), "silu", epsilon), f"{name}.se", channels // 4)
        y = conv(y, f"{name}.conv_pwl" if expansion > 1 else f"{name}.conv_pw", out)
        y = norm(y, next(norms), None, epsilon)
        return layers.Add()([y, x]) if stride == 1 and channels == out else y

    x = norm(conv(x, "conv_stem", _scale(32, width), 3, 2, padding), "bn1", "silu", epsilon)
    stages = []
    for stage, (blocks, kernel, stride, expansion, channels) in enumerate(_STAGES):
        for index in range(math.ceil(blocks * depth)):
            name = f"blocks.{stage}.{index}"
            x = block(x, name, kernel, 1 if index else stride, expansion, _scale(channels, width))
        stages.append(x)
    return [*stages, norm(conv(x, "conv_head", _scale(1280, width)), "bn2", "silu", epsilon)]


def _excite(x: Tensor, name: str, squeezed: int) -> Tensor:
    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = layers.Activation("silu")(conv(gate, f"{name}.conv_reduce", squeezed, bias=True))
    gate = layers.Activation("sigmoid")(conv(gate, f"{name}.conv_expand", x.shape[-1], bias=True))
    return layers.Multiply()([x, gate])


def _scale(channels: int, width: float) -> int:
    """Round to a multiple of 8, losing no more than a tenth."""
    rounded = int(channels * width + 4) // 8 * 8
    return rounded + 8 if rounded < 0.9 * channels * width else rounded
