"""Reading the part of a patient's scans that features describe: the lesion, or the whole head."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from featurelab.datasets.cohorts.scans import PatientScans, Scan, stack_planes
from featurelab.datasets.scans.geometry import interpolate
from featurelab.datasets.scans.intensity import find_window
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.references import ImageRef

_HEAD_LEVEL = 0.1  # Of the way from black to white.
_SAMPLE = 50_000
_QUARTILES_APART = 1.349  # In standard deviations of a normal distribution.


@dataclass(frozen=True)
class Region:
    """The slices of one sequence that hold a lesion, or else all of them.

    Attributes
    ----------
    values : ndarray of shape (slices, height, width)
        Finite, and at the scan's own depth.
    lesion : bool ndarray of that shape, or None
    spacing : (float, float, float)
    depth : (int, int)
        The number of the first of these slices, and how many the scan has.
    """

    values: np.ndarray
    lesion: np.ndarray | None
    spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    depth: tuple[int, int] = (0, 1)

    @cached_property
    def _sample(self) -> tuple[np.ndarray, np.ndarray | None]:
        step = max(1, round((self.values.size / _SAMPLE) ** 0.5))
        some = np.s_[:, ::step, ::step]
        return self.values[some], None if self.lesion is None else self.lesion[some]

    @cached_property
    def _background(self) -> float:
        low, high = find_window(self._sample[0])
        return low + _HEAD_LEVEL * (high - low)

    def head(self) -> np.ndarray:
        """Mark what is brighter than the background, or everything if nothing is."""
        head = self.values > self._background
        return head if head.any() else ~head

    @cached_property
    def tissue(self) -> tuple[float, float]:
        """The median and the robust standard deviation of the head outside the lesion.

        MRI has no units, so intensities are measured against these.
        """
        values, lesion = self._sample
        healthy = values > self._background
        if lesion is not None:
            healthy &= ~lesion
        chosen = values[healthy] if healthy.any() else values
        low, median, high = np.percentile(chosen, (25, 50, 75))
        return float(median), float((high - low) / _QUARTILES_APART or values.std() or 1)


def read_regions(
    patient: PatientScans, sequences: Sequence[str], masked: bool
) -> list[Region | None]:
    """Read each sequence, or give None where it, or a mask that is asked for, is missing."""
    pixels_of = cache(read_pixels)  # The channels of a picture share it.

    def plane(image: ImageRef, channel: int | None) -> np.ndarray:
        return _one_channel(pixels_of(image)[None], channel)[0]

    def read(scan: Scan) -> Region:
        lesion = scan.lesion if masked else None
        count = scan.grid.shape[0] if scan.grid else len(scan.images)
        kept = lesion.box[0] if lesion else slice(0, count)
        if scan.volume and scan.volume.grid and scan.grid:
            whole = _finite(_one_channel(scan.volume.values(), scan.channel))
            values = interpolate(whole, scan.volume.grid, scan.grid, kept)
        else:
            planes = [plane(image, scan.channel) for image in scan.images[kept]]
            largest = np.max([each.shape for each in planes], axis=0)
            values = stack_planes(planes, lesion.shape[1:] if lesion else largest)
        return Region(values, lesion.slab() if lesion else None, scan.spacing, (kept.start, count))

    scans = (patient.scans.get(name) for name in sequences)
    return [read(scan) if scan and (scan.lesion or not masked) else None for scan in scans]


def _one_channel(values: np.ndarray, channel: int | None) -> np.ndarray:
    if values.ndim == 3:
        return values
    return values.mean(axis=3, dtype=np.float32) if channel is None else values[..., channel]


def _finite(values: np.ndarray) -> np.ndarray:
    """Make DICOM's padding, and any other NaN, as dark as the darkest voxel."""
    if values.dtype.kind != "f" or (known := np.isfinite(values)).all():
        return values
    return np.where(known, values, values[known].min() if known.any() else 0)
