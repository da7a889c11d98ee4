"""A network's maps of a lesion's crops, averaged inside the mask and over the slices."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from featurelab.base.checks import check_count, check_number
from featurelab.base.errors import InputError
from featurelab.datasets.cohorts.regions import Region
from featurelab.datasets.cohorts.scans import bounding_box
from featurelab.datasets.scans.intensity import to_uint8

#: From uint8 pixels of shape (size, size, 3) to every stage's map, flattened, channels first.
Network = Callable[[np.ndarray], np.ndarray]
Shapes = Sequence[Sequence[int]]

# Black and white, in the tissue's standard deviations. Lesions are more often bright than dark.
_WINDOW = (-4, 6)
_LEAST_PIXELS = 16  # Across a crop, so that a speck is seen with its surroundings.


def split_maps(outputs: np.ndarray, shapes: Shapes) -> list[np.ndarray]:
    """Part a network's outputs into each stage's (channels, positions)."""
    if not np.isfinite(outputs).all():
        raise InputError("The network gave features that aren't finite; check its weights.")
    parts = np.split(outputs, np.cumsum([math.prod(shape) for shape in shapes[:-1]], dtype=int))
    return [part.reshape(shape[2], -1) for part, shape in zip(parts, shapes, strict=True)]


@dataclass(frozen=True)
class Cropping:
    """Which slices are cut out, and how. `LesionExtractor` gives the meanings."""

    size: int
    margin: float
    n_slices: int

    def __post_init__(self) -> None:
        check_number("margin", self.margin, 0, 2)
        check_count("n_slices", self.n_slices, 1)

    def crops(self, region: Region) -> list[tuple[np.ndarray, Image.Image, float]]:
        """Return each chosen slice's pixels, its mask, and its share of the lesion."""
        assert region.lesion is not None
        areas = region.lesion.sum(axis=(1, 2)).cumsum()
        # Each slice is the middle of an equal share of the lesion's volume.
        middles = (np.arange(self.n_slices) + 0.5) / self.n_slices * areas[-1]
        chosen, counts = np.unique(np.searchsorted(areas, middles), return_counts=True)
        _, rows, columns = bounding_box(region.lesion[chosen])
        starts, stops = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        pixel = np.array(region.spacing[:0:-1])
        side = max(
            ((stops - starts) * pixel).max() * (1 + 2 * self.margin), _LEAST_PIXELS * min(pixel)
        )
        sides = np.ceil(side / pixel - 1e-3).astype(int)
        corner = (starts + stops - sides) // 2
        box = tuple(np.concatenate([corner, corner + sides]).tolist())
        median, deviation = region.tissue
        window = median + _WINDOW[0] * deviation, median + _WINDOW[1] * deviation

        crops = []
        for index, count in zip(chosen, counts, strict=True):
            grey = Image.fromarray(to_uint8(region.values[index], window)).crop(box)
            pixels = grey.resize((self.size, self.size), Image.Resampling.BICUBIC).convert("RGB")
            mask = Image.fromarray(region.lesion[index].astype(np.float32)).crop(box)
            crops.append((np.asarray(pixels), mask, count / self.n_slices))
        return crops


@dataclass(frozen=True)
class LesionPooling:
    """Describes a region by each channel's average inside the lesion."""

    cropping: Cropping
    shapes: Shapes
    run: Network
    channel_names: Sequence[str]
    network_key: str = ""

    def key(self) -> object:
        return ["lesion", self.network_key, vars(self.cropping), list(self.channel_names)]

    def names(self) -> list[str]:
        return list(self.channel_names)

    def describe(self, region: Region) -> np.ndarray:
        total = np.zeros(len(self.channel_names), np.float32)
        for pixels, mask, share in self.cropping.crops(region):
            maps = split_maps(self.run(pixels), self.shapes)
            covers = (_cover(mask, *shape[:2]) for shape in self.shapes)
            total += share * np.concatenate([m @ c for m, c in zip(maps, covers, strict=True)])
        return total


def _cover(mask: Image.Image, rows: int, columns: int) -> np.ndarray:
    """Return the share of the lesion that lies at each position of a map."""
    cover = np.asarray(mask.resize((columns, rows), Image.Resampling.BOX)).ravel()
    return cover / cover.sum()
