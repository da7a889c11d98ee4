"""The families of hand-crafted features, each of which describes one region."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from numbers import Integral

import numpy as np

from featurelab.base.checks import check_choice, require
from featurelab.datasets.cohorts.regions import Region
from featurelab.datasets.cohorts.scans import bounding_box
from featurelab.extractors.patients.rows import LESION, Part
from featurelab.extractors.texture.measures import (
    Measures,
    binary_patterns,
    cooccurrences,
    first_order,
    glcm,
)
from featurelab.extractors.texture.shapes import position, shape

OF_INTENSITY = ("first_order", "glcm", "lbp")
OF_MASK = ("shape", "position")
_MOST_BINS = 255


@dataclass(frozen=True)
class Families:
    """Describes a region by some families. `TextureExtractor` gives the meanings."""

    families: tuple[str, ...]
    bins: int
    normalize: bool

    def key(self) -> object:
        return ["texture", *astuple(self)]

    def names(self) -> list[str]:
        return list(_names(self.families))

    def describe(self, region: Region) -> np.ndarray:
        return np.array(list(self.measure(region).values()))

    def measure(self, region: Region) -> Measures:
        """Return the features by name."""
        mask = region.head() if region.lesion is None else region.lesion
        slices, *sides = bounding_box(mask)
        # One pixel more all round, for the patterns at the edge.
        box = slices, *(slice(max(side.start - 1, 0), side.stop + 1) for side in sides)
        values, inside = region.values[box].astype(float), mask[box]
        median, deviation = region.tissue if self.normalize else (0, 1)
        measures = {
            "first_order": lambda: first_order((values[inside] - median) / deviation, self.bins),
            "glcm": lambda: glcm(cooccurrences(values, inside, self.bins)),
            "lbp": lambda: binary_patterns(values, inside),
            "shape": lambda: shape(inside, region.spacing),
            "position": lambda: position(region),
        }
        return {f"{f}_{name}": v for f in self.families for name, v in measures[f]().items()}


@cache
def _names(families: tuple[str, ...]) -> tuple[str, ...]:
    """Measure a speck, so that each feature's name is written only beside its formula."""
    speck = Region(np.ones((1, 1, 2)), np.ones((1, 1, 2), bool))
    return tuple(Families(families, 2, False).measure(speck))


def texture_parts(
    sequences: Sequence[str], families: Sequence[str], bins: int, normalize: bool
) -> list[Part]:
    """Lay out the columns: each sequence's intensities, and then the mask."""
    valid = isinstance(bins, Integral) and 2 <= bins <= _MOST_BINS
    require("bins", bins, valid, f"a whole number from 2 to {_MOST_BINS}")
    require("families", families, len(families), "at least one that the images have")
    for family in families:
        check_choice("family", family, OF_INTENSITY + OF_MASK)
    parts = []
    for names, kinds in ((sequences, OF_INTENSITY), ([LESION], OF_MASK)):
        if chosen := tuple(family for family in kinds if family in families):
            parts += [Part(name, Families(chosen, int(bins), bool(normalize))) for name in names]
    return parts
