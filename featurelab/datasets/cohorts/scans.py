"""Light references to one patient's scans, which scikit-learn can index and pickle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.scans.assembly import Assembly
from featurelab.datasets.scans.geometry import Grid
from featurelab.datasets.scans.references import ImageRef

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Lesion:
    """A mask that marks something, at one bit for each voxel of the box around it."""

    shape: tuple[int, ...]
    corners: tuple[tuple[int, int], ...]
    bits: bytes

    @classmethod
    def of(cls, mask: np.ndarray) -> Self | None:
        """Pack a boolean volume, or return None if it is empty."""
        if not mask.any():
            return None
        box = bounding_box(mask)
        corners = tuple((side.start, side.stop) for side in box)
        return cls(mask.shape, corners, np.packbits(mask[box]).tobytes())

    @property
    def box(self) -> Box:
        """The slices, rows and columns that it covers."""
        return tuple(slice(*ends) for ends in self.corners)

    def slab(self) -> np.ndarray:
        """Return the mask's whole slices, from the first that it marks to the last."""
        sides = [stop - start for start, stop in self.corners]
        slab = np.zeros((sides[0], *self.shape[1:]), bool)
        inside = np.unpackbits(np.frombuffer(self.bits, np.uint8), count=math.prod(sides))
        slab[:, *self.box[1:]] = inside.reshape(sides)
        return slab


@dataclass(frozen=True, eq=False)
class Scan:
    """One sequence of one patient.

    Attributes
    ----------
    images : tuple of ImageRef
        Its slices, in order.
    volume : Assembly or None
        The whole, where headers place it in the patient. Otherwise it is its images.
    spacing : (float, float, float)
        Between slices, rows and columns of `grid` or the images: millimetres, or 1 if unknown.
    grid : Grid or None
        What `volume` is resampled to: its own grid, or that of the sequence with the mask.
    lesion : Lesion or None
        On `grid`, or on the images.
    channel : int or None
        Which colour it is.
    """

    images: tuple[ImageRef, ...]
    volume: Assembly | None
    spacing: tuple[float, ...]
    grid: Grid | None
    lesion: Lesion | None = None
    channel: int | None = None

    @cached_property
    def key(self) -> str:
        """A hash of all that decides its values and its mask."""
        placed = self.grid and (self.grid.shape, self.grid.affine.tolist())
        mask = (self.lesion.corners, self.lesion.bits) if self.lesion else ()
        keys = [image.key for image in self.images]
        return hash_values(keys, self.volume and self.volume.digest, placed, self.channel, *mask)

    def unmasked(self) -> Self:
        """Return it as it would be had there been no mask."""
        grid = self.volume.grid if self.volume else None
        spacing = tuple(grid.spacing.tolist()) if grid else self.spacing
        return replace(self, grid=grid, spacing=spacing, lesion=None)


@dataclass(frozen=True, eq=False, repr=False)
class PatientScans:
    """One patient's scans: a cell of the column "scans" of `Cohort.X`.

    Attributes
    ----------
    name : str
        The patient's id.
    group : str
        Patients with one group stay on one side of every split.
    scans : dict of str to Scan
        The sequences that the patient has.
    layout : CohortLayout
        What the patient should have.
    """

    name: str
    group: str
    scans: dict[str, Scan]
    layout: CohortLayout

    @cached_property
    def key(self) -> str:
        """A hash of the scans and their masks, and of nothing else."""
        return hash_values({name: scan.key for name, scan in self.scans.items()})

    def missing(self) -> list[str]:
        """Name what the layout has and the patient lacks, such as "sequence t1" or "mask"."""
        lacking = [f"sequence {name}" for name in self.layout.sequences if name not in self.scans]
        bare = [name for name, scan in self.scans.items() if self.layout.masked and not scan.lesion]
        if bare and len(bare) == len(self.scans):
            return [*lacking, "mask"]
        return lacking + [f"mask of {name}" for name in bare]

    def cache_identity(self) -> tuple[str, str]:
        """Return all that a result can depend on: the scans and the group."""
        return self.key, self.group

    def __repr__(self) -> str:
        return f"PatientScans({self.name!r}, {', '.join(self.scans)})"


def bounding_box(mask: np.ndarray) -> Box:
    """Return the least box that holds every mark of a mask that has some."""
    axes = range(mask.ndim)
    used = (np.flatnonzero(mask.any(tuple(a for a in axes if a != axis))) for axis in axes)
    return tuple(slice(int(places[0]), int(places[-1]) + 1) for places in used)


def stack_planes(planes: Sequence[np.ndarray], sides: Sequence[int]) -> np.ndarray:
    """Stack planes in the top left corner of slices with that height and width."""
    volume = np.zeros((len(planes), *sides), planes[0].dtype)
    for place, plane in zip(volume, planes, strict=True):
        place[: plane.shape[0], : plane.shape[1]] = plane
    return volume
