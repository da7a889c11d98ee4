"""What every format's reader returns, and the limits that it keeps."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_PIXELS = 50_000_000
MAX_SLICES = 5_000
MAX_VOXELS = 300_000_000
MAX_BYTES = 4 * MAX_VOXELS
_MAX_ASPECT = 50
MASKS = "segmentation mask(s)"


@dataclass(slots=True)
class Header:
    """What a file says of itself, before its pixels are decoded."""

    path: Path
    format: str
    name: str = ""
    slices: int = 1
    shape: tuple[int, ...] = ()
    skipped_as: str = ""  # What the file is, if it is no scan.
    patient: str = ""
    accession: str = ""
    series: str = ""
    series_number: str = ""
    description: str = ""
    scanner: str = ""
    position: tuple[float, ...] = ()  # Sorts the files of a series.
    label: str = ""


class Volume(NamedTuple):
    """Values of shape (slices, height, width[, 3]), and a pixel's height over its width."""

    values: np.ndarray
    aspect: float = 1.0


def check_size(slices: int, height: int, width: int) -> None:
    """Refuse what would take too much memory to decode."""
    for count, limit, unit in (
        (height * width, MAX_PIXELS, "pixels a slice"),
        (slices, MAX_SLICES, "slices"),
        (slices * height * width, MAX_VOXELS, "voxels"),
    ):
        if not 0 < count <= limit:
            raise ValueError(f"it has {count:,} {unit}, outside the limit of 1 to {limit:,}")


def square_shape(height: int, width: int, aspect: float) -> tuple[int, int]:
    """Return the shape at which pixels are square, by stretching the coarser axis."""
    if not 1 / _MAX_ASPECT <= aspect <= _MAX_ASPECT:
        raise ValueError(f"its pixels' aspect is {aspect:g}, past the limit of {_MAX_ASPECT} to 1")
    return round(height * max(aspect, 1)), round(width / min(aspect, 1))
