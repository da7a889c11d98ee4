"""One image's heat map, and what it is a map of."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.export.predictor import OK

_FLAT = 1e-4  # Scaling a map that varies by less than this share would only show its rounding.


@dataclass(frozen=True, eq=False)
class Explanation:
    """Where one image speaks for one class, or for a higher value of a quantity.

    Attributes
    ----------
    pixels : uint8 ndarray of shape (height, width) or (height, width, 3)
        The image, upright and at its own size.
    heat : float32 ndarray of shape (height, width)
        From 0 to 1. All zero if the map is flat.
    predicted : class label, float or None
        The model's answer. None if it gives this image none.
    label : class label or None
        The class that the map is for. None for a quantity, or if there is no class to explain.
    probability : float or None
        Of `label`, if the model answers.
    method : {"attention", "gradcam", "occlusion"}
        How the map was made.
    status : str, default="ok"
        "ok", or why the model gives the image no answer.
    """

    pixels: NDArray[np.uint8] = field(repr=False)
    heat: NDArray[np.float32] = field(repr=False)
    predicted: Any
    label: Any
    probability: float | None
    method: str
    status: str = OK

    @property
    def flat(self) -> bool:
        """Whether no region speaks for the class, or all do so equally."""
        return not self.heat.any()

    @property
    def peak(self) -> tuple[int, int] | None:
        """The row and column of the hottest pixel, or None if the map is flat."""
        return None if self.flat else divmod(int(self.heat.argmax()), self.heat.shape[1])


def class_code(label: Any, classes: list[Any]) -> int:
    """Return a class's position. Labels are compared as text, since commands give them so."""
    if not classes:
        raise InputError(f"The model predicts a quantity, so it has no class {label!r}; give none.")
    names = list(map(str, classes))
    if str(label) not in names:
        raise InputError(f"The model has no class {label!r}; choose from: {', '.join(names)}.")
    return names.index(str(label))


def as_heat(evidence: NDArray) -> NDArray[np.float32]:
    """Keep what speaks for the class, and stretch it from 0 to 1."""
    heat = np.maximum(evidence, 0)
    if not np.ptp(heat) > _FLAT * heat.max():
        return np.zeros_like(heat)
    return (heat - heat.min()) / np.ptp(heat)
