"""ResNet: the stem and four groups of residual blocks."""

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv, norm, stem_pool


def build(x: Tensor, depths: tuple[int, ...], bottleneck: bool) -> list[Tensor]:
    """Return the stages of a network with `depths` blocks in its groups."""
    stages = [norm(conv(x, "conv1", 64, 7, 2), "bn1")]
    x = stem_pool(stages[0])
    for group, depth in enumerate(depths):
        width = 64 << group
        for index in range(depth):
            stride = 2 if group and not index else 1
            convs = (
                [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
                if bottleneck
                else [(width, 3, stride), (width, 3, 1)]
            )
            x = _block(x, f"layer{group + 1}.{index}", convs, stride)
        stages.append(x)
    return stages


def _block(x: Tensor, name: str, convs: list[tuple[int, int, int]], stride: int) -> Tensor:
    y = x
    for number, shape in enumerate(convs, 1):
        activation = "relu" if number < len(convs) else None
        y = norm(conv(y, f"{name}.conv{number}", *shape), f"{name}.bn{number}", activation)
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = conv(x, f"{name}.downsample.0", y.shape[-1], 1, stride)
        x = norm(x, f"{name}.downsample.1", None)
    return layers.ReLU()(layers.Add()([y, x]))
