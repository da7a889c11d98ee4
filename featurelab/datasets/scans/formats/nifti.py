"""NIfTI files of one volume or several."""

from math import prod
from pathlib import Path
from typing import cast

import nibabel
import numpy as np

from featurelab.datasets.scans.formats.common import Header, check_size
from featurelab.datasets.scans.geometry import Grid


def describe(path: Path) -> Header:
    """Read the shape and the affine."""
    image, shape, volumes = _open(path)
    grid = Grid(shape, image.affine[:, [2, 1, 0, 3]])
    return Header(path, "nifti", slices=volumes * shape[0], grid=grid)


def decode(path: Path) -> np.ndarray:
    """Return the planes of one volume after another, as they are stored."""
    image, shape, _ = _open(path)
    return np.asanyarray(image.dataobj).T.reshape(-1, *shape[1:])


def _open(path: Path) -> tuple[nibabel.Nifti1Image, tuple[int, ...], int]:
    """Return the image, the shape of each volume with its slowest axis first, and their number."""
    image = cast(nibabel.Nifti1Image, nibabel.load(path, mmap=False))
    if image.get_data_dtype().names:
        raise ValueError("it holds a colour in each voxel, and volumes must be grey")
    columns, rows, slices = map(int, (*image.shape, 1, 1)[:3])
    volumes = prod(map(int, image.shape[3:]))
    check_size(slices, rows, columns, volumes)
    return image, (slices, rows, columns), volumes
