"""Which stage, pooling and channel each column of features comes from."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.extractors.poolings import POOLINGS, Pooling


class Block(NamedTuple):
    """Neighbouring columns: one stage (from 1) of shape (rows, columns, channels), one pooling."""

    stage: int
    pooling: Pooling
    shape: tuple[int, int, int]

    @property
    def width(self) -> int:
        return math.prod(self.shape) if self.pooling.keeps_positions else self.shape[2]

    def names(self, backbone: str) -> list[str]:
        """Name the columns. Flattened ones run through each channel's rows in turn."""
        prefix = f"{backbone}_stage{self.stage}_{self.pooling.name}"
        rows, columns, channels = map(range, self.shape)
        if self.pooling.keeps_positions:
            return [f"{prefix}_{c}_y{y}_x{x}" for c, y, x in product(channels, rows, columns)]
        return [f"{prefix}_{channel}" for channel in channels]


def plan_blocks(
    shapes: Sequence[tuple[int, int, int]], layers: Any, pooling: str
) -> tuple[Block, ...]:
    """Lay out the columns for `layers` and `pooling`, given the shape of every stage."""
    check_choice("pooling", pooling, POOLINGS)
    every = list(range(1, len(shapes) + 1))
    if isinstance(layers, str):
        stages = {"all": every, "last": every[-1:]}.get(layers, [])
    else:
        stages = list(layers) if isinstance(layers, Iterable) else [layers]
    valid = all(isinstance(stage, Integral) and stage in every for stage in stages)
    if not stages or not valid or len(set(stages)) < len(stages):
        raise InputError(
            f'layers is {layers!r}; give "last", "all", or different stages from 1 to {len(every)}.'
        )
    return tuple(
        Block(int(stage), pool, shapes[stage - 1]) for stage in stages for pool in POOLINGS[pooling]
    )
