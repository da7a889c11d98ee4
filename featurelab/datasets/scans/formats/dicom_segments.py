"""DICOM segmentations, which store only the frames that a segment touches, as whole volumes."""

import re

import numpy as np
from pydicom import Dataset

from featurelab.datasets.scans.formats.common import check_size
from featurelab.datasets.scans.formats.dicom_frames import frame_tags, number, read_frame, text
from featurelab.datasets.scans.geometry import Grid

_NO_LESION = re.compile(r"(whole |entire )?(brain|head|skull|background)([-_ ]?mask)?", re.I)


def segmentation_grid(data: Dataset, count: int) -> tuple[Grid, np.ndarray]:
    """Return the grid that holds all `count` frames, and the slice of it that each one is."""
    frames = [read_frame(data, index) for index in range(count)]
    if not all(frame.origin for frame in frames):
        raise ValueError("it is a segmentation whose frames have no positions")
    steps = np.reshape(frames[0].steps, (2, 3))
    normal = np.cross(*steps) / np.linalg.norm(np.cross(*steps))
    depths = np.array([frame.origin for frame in frames]) @ normal
    gaps = np.diff(np.unique(depths))
    gap = frames[0].thickness
    if (gaps := gaps[gaps > 0.01]).size:  # Even the least may span slices that have no frame.
        least = gaps.min() / max(1, int(gaps.min() / gap + 0.05))
        gap = np.ptp(depths) / round(np.ptp(depths) / least)
    places = np.rint((depths - depths.min()) / gap).astype(int)
    shape = int(places.max()) + 1, data.Rows, data.Columns
    check_size(*shape)
    origin = np.array(frames[depths.argmin()].origin)
    return Grid.from_steps(shape, np.vstack([normal * gap, steps]), origin), places


def whole_organs(data: Dataset) -> list[float]:
    """Return the numbers of the segments that outline the brain or head, and so no lesion."""
    segments = data.get("SegmentSequence") or ()
    organs = (item for item in segments if _NO_LESION.fullmatch(text(item, "SegmentLabel")))
    return [number(segment, "SegmentNumber") for segment in organs]


def join_segments(data: Dataset, frames: np.ndarray) -> np.ndarray:
    """Return 1 wherever a segment lies, other than one of the whole brain or head."""
    grid, places = segmentation_grid(data, len(frames))
    others = whole_organs(data)
    kind, least = text(data, "SegmentationType"), number(data, "MaximumFractionalValue") / 2
    volume = np.zeros(grid.shape, np.uint8)
    for index, (place, frame) in enumerate(zip(places, frames, strict=True)):
        tags = frame_tags(data, "SegmentIdentificationSequence", index)
        if kind == "LABELMAP":
            volume[place] |= ~np.isin(frame, [0, *others])
        elif number(tags, "ReferencedSegmentNumber") not in others:
            volume[place] |= frame > least
    return volume
