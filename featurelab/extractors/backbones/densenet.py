"""DenseNet: the stem and four dense blocks, each after its closing normalisation."""

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv, norm, stem_pool

_GROWTH = 32


def build(x: Tensor, depths: tuple[int, ...]) -> list[Tensor]:
    """Return the stages of a network with `depths` layers in its blocks."""
    stages = [norm(conv(x, "features.conv0", 2 * _GROWTH, 7, 2), "features.norm0")]
    x = stem_pool(stages[0])
    for block, depth in enumerate(depths, 1):
        for index in range(1, depth + 1):
            name = f"features.denseblock{block}.denselayer{index}"
            y = conv(norm(x, f"{name}.norm1"), f"{name}.conv1", 4 * _GROWTH)
            y = conv(norm(y, f"{name}.norm2"), f"{name}.conv2", _GROWTH, 3)
            x = layers.Concatenate()([x, y])
        if block < len(depths):
            name = f"features.transition{block}"
            stages.append(norm(x, f"{name}.norm"))
            # The original pools after its 1 x 1 convolution: the same sums, at four times the cost.
            x = conv(layers.AveragePooling2D(2)(stages[-1]), f"{name}.conv", x.shape[-1] // 2)
    return [*stages, norm(x, "features.norm5")]
