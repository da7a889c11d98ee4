"""NIfTI volumes, turned as a radiologist views them."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.orientations import apply_orientation, axcodes2ornt, io_orientation, ornt_transform

from featurelab.datasets.scans.formats.common import Header, Volume, check_size

# Where slices, rows and columns run, for sagittal, coronal and axial slices. DICOM's are alike.
_VIEWS = (("L", "I", "P"), ("P", "I", "L"), ("S", "P", "L"))


def describe(path: Path) -> Header:
    """Count the slices."""
    return Header(path, "nifti", slices=_open(path)[2][0])


def decode(path: Path) -> Volume:
    """Return the volume in one orientation, however it is stored."""
    image, turn, _, spacing = _open(path)
    values = np.asanyarray(image.dataobj).reshape((*image.shape, 1)[:3])
    if values.dtype.kind == "c":
        values = np.abs(values)
    if values.dtype == np.float64:
        values = values.astype(np.float32)
    return Volume(apply_orientation(values, turn), spacing[1] / spacing[2])


def _open(path: Path) -> tuple[Any, np.ndarray, list[int], list[float]]:
    """Return the image, the turn to apply, and its shape and spacing after that turn."""
    image: Any = nibabel.load(path, mmap=False)
    if np.prod(image.shape[3:]) > 1 or image.get_data_dtype().names:
        raise ValueError(
            f"it holds several values a voxel (shape {image.shape}), "
            "and each file must be one 3-D volume"
        )
    shape = np.array((*image.shape, 1)[:3])
    spacing = nibabel.affines.voxel_sizes(image.affine)
    stored = io_orientation(image.affine)
    # Cutting across thick slices would give smears, so those keep the plane they were taken in.
    across = int(shape.argmin())
    thick = spacing[across] >= 2.5 * np.delete(spacing, across).max()
    few = shape[across] <= np.delete(shape, across).min() / 2
    plane = int(stored[across, 0]) if shape[across] == 1 or (thick and few) else 2
    turn = ornt_transform(stored, axcodes2ornt(_VIEWS[plane]))
    order = turn[:, 0].argsort()
    check_size(*shape[order].tolist())
    return image, turn, shape[order].tolist(), spacing[order].tolist()
