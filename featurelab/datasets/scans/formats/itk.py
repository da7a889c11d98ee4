"""NRRD and MetaImage files of one volume or several, through SimpleITK."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK

from featurelab.datasets.scans.formats.common import Header, check_size
from featurelab.datasets.scans.geometry import LPS_TO_RAS, Grid

_DETACHED = re.compile(rb"^(data ?file:|ElementDataFile *=(?! *local\s))", re.I | re.MULTILINE)
_HEADER_BYTES = 1 << 20
_lock = threading.Lock()  # ITK's NRRD reader keeps its errors in a global.


def describe(path: Path) -> Header:
    """Read the shape, spacing and direction."""
    with path.open("rb") as file:
        # The key of a file's pixels is the hash of its own bytes, which would miss theirs.
        if _DETACHED.search(file.read(_HEADER_BYTES)):
            return Header(path, "", skipped_as="header(s) with no voxels; save as .nrrd or .mha")
    with _reader(path) as (reader, shape, volumes):
        size = reader.GetDimension()
        steps, origin, axes = np.eye(3), np.zeros(3), min(size, 3)
        given = np.reshape(reader.GetDirection(), (size, size)) * reader.GetSpacing()
        steps[:axes, :axes], origin[:axes] = given.T[:axes, :axes], reader.GetOrigin()[:axes]
    grid = Grid.from_steps(shape, steps[::-1] * LPS_TO_RAS, origin * LPS_TO_RAS)
    kind = "nrrd" if _is_nrrd(path) else "metaimage"
    return Header(path, kind, slices=volumes * shape[0], grid=grid)


def decode(path: Path) -> np.ndarray:
    """Return the planes of one volume after another. Each component of a voxel is a volume."""
    with _reader(path) as (reader, shape, _):
        image = reader.Execute()
    values = SimpleITK.GetArrayFromImage(image)
    if image.GetNumberOfComponentsPerPixel() > 1 and values.dtype.kind != "c":
        values = np.moveaxis(values, -1, 0)
    return values.reshape(-1, *shape[1:])


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


@contextmanager
def _reader(path: Path) -> Iterator[tuple[SimpleITK.ImageFileReader, tuple[int, ...], int]]:
    """Yield a reader, the shape of each volume with its slowest axis first, and their number."""
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    with _lock:
        try:
            reader.ReadImageInformation()
            columns, rows, slices, *more = list(reader.GetSize()) + [1] * 2
            complex_ids = SimpleITK.sitkComplexFloat32, SimpleITK.sitkComplexFloat64
            parts = 1 if reader.GetPixelID() in complex_ids else reader.GetNumberOfComponents()
            check_size(slices, rows, columns, volumes := prod(more) * parts)
            yield reader, (slices, rows, columns), volumes
        except RuntimeError as error:  # Its text is a trace through ITK's source.
            raise ValueError("it is cut short, damaged or in another format") from error
