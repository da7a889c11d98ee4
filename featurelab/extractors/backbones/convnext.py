"""ConvNeXt: four groups of blocks."""

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv
from featurelab.extractors.backbones.checkpoints import residual_keys
from featurelab.extractors.backbones.sublayers import Perceptron, layer_norm


def build(x: Tensor, width: int, depths: tuple[int, ...]) -> list[Tensor]:
    """Return the stages of a network whose first group has `width` channels."""
    x = layer_norm(conv(x, "stem.0", width, 4, 4, "valid", bias=True), "stem.1")
    stages = []
    for group, depth in enumerate(depths):
        if group:
            name = f"stages.{group}.downsample"
            x = layer_norm(x, f"{name}.0")
            x = conv(x, f"{name}.1", width << group, 2, 2, "valid", bias=True)
        for index in range(depth):
            name = f"stages.{group}.blocks.{index}"
            y = conv(x, f"{name}.conv_dw", None, 7, bias=True)
            y = Perceptron(residual_keys(name, "norm", "mlp.fc1", "mlp.fc2", "gamma"))(y)
            x = layers.Add()([x, y])
        stages.append(x)
    return stages
