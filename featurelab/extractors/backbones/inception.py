"""InceptionV3: the last map at each of its five resolutions."""

from keras import layers

from featurelab.extractors.backbones.blocks import Tensor, conv, norm, pad

_EPSILON = 1e-3
_WIDE, _TALL = (1, 7), (7, 1)

# A convolution is (filters, kernel), or (filters, kernel, stride) where it has no padding.
Step = tuple


def build(x: Tensor) -> list[Tensor]:
    """Return the stages."""
    x = _unit(_unit(x, "Conv2d_1a_3x3", (32, 3, 2)), "Conv2d_2a_3x3", (32, 3, 1))
    first = _unit(x, "Conv2d_2b_3x3", (64, 3))
    x = _unit(layers.MaxPooling2D(3, 2)(first), "Conv2d_3b_1x1", (80, 1))
    second = _unit(x, "Conv2d_4a_3x3", (192, 3, 1))

    x = layers.MaxPooling2D(3, 2)(second)
    for name, pooled in (("5b", 32), ("5c", 64), ("5d", 64)):
        branches = {
            "1x1": [(64, 1)],
            "5x5": [(48, 1), (64, 5)],
            "3x3dbl": [(64, 1), (96, 3), (96, 3)],
        }
        x = _mixed(x, name, branches, pooled)
    third = x

    x = _mixed(x, "6a", {"3x3": [(384, 3, 2)], "3x3dbl": [(64, 1), (96, 3), (96, 3, 2)]})
    for name, n in (("6b", 128), ("6c", 160), ("6d", 160), ("6e", 192)):
        factored: dict[str, list[Step]] = {
            "1x1": [(192, 1)],
            "7x7": [(n, 1), (n, _WIDE), (192, _TALL)],
            "7x7dbl": [(n, 1), (n, _TALL), (n, _WIDE), (n, _TALL), (192, _WIDE)],
        }
        x = _mixed(x, name, factored, 192)
    fourth = x

    long: list[Step] = [(192, 1), (192, _WIDE), (192, _TALL), (192, 3, 2)]
    x = _mixed(x, "7a", {"3x3": [(192, 1), (320, 3, 2)], "7x7x3": long})
    return [first, second, third, fourth, _forked(_forked(x, "Mixed_7b"), "Mixed_7c")]


def _unit(x: Tensor, name: str, step: Step) -> Tensor:
    filters, kernel, stride = (*step, 1)[:3]
    x = conv(x, f"{name}.conv", filters, kernel, stride, "valid" if len(step) == 3 else "even")
    return norm(x, f"{name}.bn", epsilon=_EPSILON)


def _chain(x: Tensor, name: str, steps: list[Step]) -> Tensor:
    for number, step in enumerate(steps, 1):
        x = _unit(x, f"{name}_{number}", step)
    return x


def _averaged(x: Tensor, name: str, filters: int) -> Tensor:
    # The original pools before its 1 x 1 convolution: the same sums, over many more channels.
    x = conv(x, f"{name}.branch_pool.conv", filters)
    x = layers.AveragePooling2D(3, 1)(pad(x, 1))  # PyTorch counts the padding; "same" doesn't.
    return norm(x, f"{name}.branch_pool.bn", epsilon=_EPSILON)


def _mixed(x: Tensor, number: str, branches: dict[str, list[Step]], pooled: int = 0) -> Tensor:
    """Join branches with `pooled` averaged channels, or else with the maximum at stride 2."""
    name = f"Mixed_{number}"
    parts = [
        _chain(x, f"{name}.branch{branch}", steps)
        if len(steps) > 1
        else _unit(x, f"{name}.branch{branch}", steps[0])
        for branch, steps in branches.items()
    ]
    pool = _averaged(x, name, pooled) if pooled else layers.MaxPooling2D(3, 2)(x)
    return layers.Concatenate()([*parts, pool])


def _forked(x: Tensor, name: str) -> Tensor:
    parts = [_unit(x, f"{name}.branch1x1", (320, 1))]
    for branch, steps in (("3x3", [(384, 1)]), ("3x3dbl", [(448, 1), (384, 3)])):
        y = _chain(x, f"{name}.branch{branch}", steps)
        for letter, kernel in (("a", (1, 3)), ("b", (3, 1))):
            parts.append(_unit(y, f"{name}.branch{branch}_{len(steps) + 1}{letter}", (384, kernel)))
    return layers.Concatenate()([*parts, _averaged(x, name, 192)])
