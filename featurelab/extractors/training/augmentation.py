"""Random views of an image."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from PIL import Image

from featurelab.base.checks import check_count, check_number, require


@dataclass
class Augmentation:
    """The limits of each change. A view draws each one uniformly.

    Parameters
    ----------
    flip : bool
        Mirror every other view, left to right.
    rotate : float
        Degrees either way.
    zoom : (float, float)
        The share of the side that stays in sight, as in Keras: below 1 enlarges.
    shift, shear : float
        Shares of the side, either way.
    contrast : float
        Gain and gamma each lie between ``exp(-contrast)`` and ``exp(contrast)``.
    """

    flip: bool = False
    rotate: float = 0.0
    zoom: tuple[float, float] = (1.0, 1.0)
    shift: float = 0.0
    shear: float = 0.0
    contrast: float = 0.0

    def __post_init__(self) -> None:
        for name, most in {"rotate": 180, "shift": 1, "shear": 1, "contrast": 2}.items():
            check_number(name, getattr(self, name), 0, most)
        require("zoom", self.zoom, np.shape(self.zoom) == (2,), "a range, such as [0.85, 1.15]")
        for factor in self.zoom:
            check_number("zoom", factor, 0.1, 10)
        self.zoom = min(self.zoom), max(self.zoom)

    @property
    def n_plain(self) -> int:
        """The number of views, from view 0, that are only the image or its mirror."""
        return 2 if self.flip else 1

    @property
    def is_random(self) -> bool:
        """Whether later views differ from the plain ones."""
        return self != Augmentation(self.flip)

    def view(self, square: np.ndarray, number: int) -> np.ndarray:
        """Return one view of a uint8 image.

        It depends only on the pixels and its number, so every fold shares its cached activations.
        """
        rng = np.random.default_rng([zlib.crc32(square.tobytes()), number])
        if self.flip and number % 2:
            square = square[:, ::-1]
        if number < self.n_plain or not self.is_random:
            return square

        limits = [np.radians(self.rotate), self.shear, *[self.shift] * 2, *[self.contrast] * 2]
        angle, shear, across, down, gain, gamma = rng.uniform(-1, 1, 6) * limits
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = rng.uniform(*self.zoom) * turn @ [[1, shear], [0, 1]]
        size = len(square)
        offset = size * (0.5 + np.array([across, down]) - matrix @ [0.5, 0.5])
        moved = Image.fromarray(square).transform(
            (size, size),
            Image.Transform.AFFINE,
            np.c_[matrix, offset].ravel().tolist(),
            Image.Resampling.BILINEAR,
        )
        levels = np.exp(gain) * np.linspace(0, 1, 256) ** np.exp(gamma)
        return np.asarray(moved.point(np.rint(255 * levels.clip(0, 1)).astype(int).tolist() * 3))


_LIGHT = Augmentation(flip=True, rotate=15, zoom=(0.8, 1.1), shift=0.08, contrast=0.25)


def resolve_views(augmentation: Any, views: Any) -> tuple[Augmentation, int | None]:
    """Check `FineTunedCNN`'s parameters of these names. Fresh views are counted as None."""
    if views != "fresh":
        check_count('views, unless it is "fresh",', views, 1)
    names = [field.name for field in fields(Augmentation)]
    known = isinstance(augmentation, Mapping) and set(augmentation) <= set(names)
    wanted = f'"light", "none" or a dict of: {", ".join(names)}'
    require("augmentation", augmentation, known or augmentation in ("light", "none"), wanted)
    limits = _LIGHT if augmentation == "light" else Augmentation(**(augmentation if known else {}))
    if not limits.is_random:  # Later views would repeat the plain ones.
        views = limits.n_plain if views == "fresh" else min(views, limits.n_plain)
    return limits, None if views == "fresh" else int(views)
