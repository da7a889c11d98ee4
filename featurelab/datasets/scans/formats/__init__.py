"""One module a file format, each with `describe` and `decode`, imported only when needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.extras import naming_extra
from featurelab.datasets.scans.formats.common import Header

_SUFFIXES = {
    "pictures": (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "nifti": (".nii", ".nii.gz"),
    "itk": (".nrrd", ".nhdr", ".mha", ".mhd"),
    "figshare": (".mat",),
}


class UnreadableImageError(InputError):
    """A file that should hold an image and doesn't."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"Can't read {self.path}: {self.reason}. Replace or remove it."


def describe(path: Path) -> Header:
    """Read a file's header."""
    with reading(path):
        if name := format_of(path):
            return import_module(f"{__name__}.{name}").describe(path)
        return Header(path, "", skipped_as="file(s) in no image format")


def decode(path: Path) -> np.ndarray:
    """Return all of a file's planes as stored: (planes, height, width[, 3]), at their own depth."""
    with reading(path):
        name = format_of(path) or "pictures"
        values = import_module(f"{__name__}.{name}").decode(path)
        if name in ("nifti", "itk"):
            values = np.abs(values) if values.dtype.kind == "c" else values
            values = values.astype(np.float32) if values.dtype == np.float64 else values
        if values.shape[3:] not in ((), (3,)) or values.dtype.kind not in "buif":
            raise ValueError("its pixels are neither grey nor colour")
        return values


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure in the block as a fault of this file."""
    try:
        with naming_extra():
            yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # Decoders raise every kind of error on damaged files.
        words = (getattr(error, "strerror", None) or str(error) or repr(error)).split()
        raise UnreadableImageError(path, " ".join(words).rstrip(".")) from error


def format_of(path: Path) -> str | None:
    """Name the module that reads a file, if any does."""
    name = path.name.lower()
    for format, suffixes in _SUFFIXES.items():
        if name.endswith(suffixes):
            return format
    # Scanners name DICOM files with no extension, or with a UID whose end looks like one.
    with path.open("rb") as file:
        start = file.read(132)
    without_preamble = start.startswith(b"\x08\x00") and not path.suffix[1:].isalpha()
    return "dicom" if start[128:] == b"DICM" or without_preamble else None
