"""How much of a heat map falls inside a lesion's mask."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from featurelab.base.errors import InputError


class Overlap(NamedTuple):
    """Shares that fall inside a mask: of a map's heat, of a centred blob's, and of the pixels."""

    heat: float
    blob: float
    area: float


def heat_in_mask(heat: ArrayLike, mask: ArrayLike) -> Overlap | None:
    """Measure a map against a mask, beside a control that knows nothing of the image.

    The control has the map's own values, moved so that the hottest are nearest the centre. It is
    exactly as concentrated as the map, so only pointing the right way can beat it.

    Parameters
    ----------
    heat : array-like of shape (height, width)
        A map with no negative value, such as `Explanation.heat`.
    mask : array-like of shape (height, width)
        Above zero inside the lesion.

    Returns
    -------
    Overlap, or None if the map is flat or the mask is empty.
    """
    values, inside = np.asarray(heat, dtype=np.float64), np.asarray(mask) > 0
    if values.ndim != 2 or values.shape != inside.shape:
        raise InputError(
            f"The map has shape {values.shape} and the mask {inside.shape}; "
            "give both the image's height and width."
        )
    if not values.any() or not inside.any():
        return None
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in values.shape)
    outside_first = np.argsort(-np.hypot(rows[:, None], columns), axis=None, kind="stable")
    blob = np.sort(values, axis=None)[inside.ravel()[outside_first]]
    shares = values[inside].sum() / values.sum(), blob.sum() / values.sum(), inside.mean()
    return Overlap(*map(float, shares))
