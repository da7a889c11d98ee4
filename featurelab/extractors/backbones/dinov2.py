"""DINOv2: each block's patches, and the last block's after the closing normalisation."""

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv
from featurelab.extractors.backbones.checkpoints import block_keys
from featurelab.extractors.backbones.sublayers import (
    PatchMap,
    Perceptron,
    SelfAttention,
    Tokens,
    layer_norm,
)

_PATCH = 14


def build(x: Tensor, width: int, depth: int, heads: int) -> list[Tensor]:
    """Return the stages. The layer "tokens3" gives all that the blocks after the third need."""
    x = conv(x, "patch_embed.proj", width, _PATCH, _PATCH, "valid", bias=True)
    x, stages = Tokens(["cls_token", "pos_embed"])(x), []
    for index in range(depth):
        attention, perceptron = block_keys(index)
        x = layers.Add()([x, SelfAttention(attention, heads)(x)])
        x = layers.Add(name=f"tokens{index + 1}")([x, Perceptron(perceptron)(x)])
        stages.append(PatchMap()(x))
    return [*stages[:-1], layer_norm(stages[-1], "norm")]
