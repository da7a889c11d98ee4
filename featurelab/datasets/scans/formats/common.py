"""What every format's reader returns, and the limits that it keeps."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from featurelab.datasets.scans.geometry import Grid

MAX_PIXELS = 50_000_000
MAX_SLICES = 5_000
MAX_VOXELS = 300_000_000
MAX_BYTES = 4 * MAX_VOXELS
_MAX_ASPECT = 50
MASKS = "segmentation mask(s)"
SCREENSHOTS = "screenshot(s)"
VOLUME_FORMATS = ("nifti", "nrrd", "metaimage")


class Acquisition(NamedTuple):
    """How an MR image was made, as far as its header says. Times are in ms, and 0 if not given."""

    repetition: float = 0.0
    echo: float = 0.0
    inversion: float = 0.0
    terms: frozenset[str] = frozenset()  # DICOM's, such as SE, IR, DIFFUSION or T2_STAR.
    agent: str = ""  # The contrast agent.


class Frame(NamedTuple):
    """One stored plane of a DICOM file. Vectors are in RAS millimetres, and empty if not given."""

    steps: tuple[float, ...] = ()  # To the next row, and then to the next column.
    origin: tuple[float, ...] = ()
    thickness: float = 1.0
    acquisition: Acquisition = Acquisition()
    kind: tuple[float, ...] = ()  # Tells apart the volumes of a series, and sorts them.


@dataclass(slots=True)
class Header:
    """What a file says of itself, before its pixels are decoded."""

    path: Path
    format: str
    name: str = ""
    slices: int = 1  # The stored planes of all its volumes.
    shape: tuple[int, ...] = ()  # Those of one plane, with any channels.
    aspect: float = 1.0  # A pixel's height over its width.
    grid: Grid | None = None  # That of each volume, where the file holds whole ones.
    frames: tuple[Frame, ...] = ()
    skipped_as: str = ""  # What the file is, if it is no scan.
    patient: str = ""
    issuer: str = ""  # Who gave out the patient's id.
    accession: str = ""
    series: str = ""
    series_number: str = ""
    instance: int = 0
    description: str = ""
    scanner: str = ""
    label: str = ""
    space: str = ""  # Files with one frame of reference share their coordinates.
    segments: tuple[str, ...] = ()  # The series that a DICOM segmentation was drawn on.
    capture: bool = False  # A secondary capture with no orientation, as screenshots are.
    unpacked: bool = False  # Its pixels are not those stored, as a mosaic's aren't.
    padded: bool = False  # It names a padding value, and any pixels that have it are NaN.


def check_size(slices: int, height: int, width: int, volumes: int = 1) -> None:
    """Refuse what would take too much memory to decode."""
    for count, limit, unit in (
        (height * width, MAX_PIXELS, "pixels a slice"),
        (slices, MAX_SLICES, "slices"),
        (volumes, MAX_SLICES, "volumes"),
        (volumes * slices * height * width, MAX_VOXELS, "voxels"),
    ):
        if not 0 < count <= limit:
            raise ValueError(f"it has {count:,} {unit}, outside the limit of 1 to {limit:,}")


def square_shape(height: int, width: int, aspect: float) -> tuple[int, int]:
    """Return the shape at which pixels are square, by stretching the coarser axis."""
    if not 1 / _MAX_ASPECT <= aspect <= _MAX_ASPECT:
        raise ValueError(f"its pixels' aspect is {aspect:g}, past the limit of {_MAX_ASPECT} to 1")
    return round(height * max(aspect, 1)), round(width / min(aspect, 1))
