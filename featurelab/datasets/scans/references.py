"""Light references to images, which scikit-learn can index and pickle."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from featurelab.base.cache.keys import hash_values

Window = tuple[float, float]

# Raise this whenever a file comes to read as other pixels, so that no cache serves the old ones.
_READER_VERSION = 2


@dataclass(frozen=True, slots=True, repr=False)
class ImageRef:
    """A picture file, or one slice of a volume.

    Attributes
    ----------
    path : Path
    name : str
        The path relative to the data's root, with ``#N`` for slice N of a volume.
    key : str
        A hash of everything that decides the pixels, and of nothing else.
    group : str
        Images with one group stay on one side of every split.
    index : int or None
        The slice or frame, from 0.
    window : (float, float) or None
        The intensities that become black and white, where a whole volume decides them.
    stamp : int or None
        The file's `file_stamp` when `key` was made, by which a later change is noticed.
    """

    path: Path
    name: str
    key: str
    group: str
    index: int | None = None
    window: Window | None = None
    stamp: int | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"ImageRef({self.name!r}, group={self.group!r})"


def content_key(digest: str, index: int | None = None, window: Window | None = None) -> str:
    """Return the key of one image in the file whose bytes hash to `digest`."""
    return hash_values(f"{_READER_VERSION} {digest} {index} {window}".encode())


def file_stamp(path: Path) -> int:
    """Return a number that changes when the file is written to."""
    status = path.stat()
    return status.st_mtime_ns + status.st_size


def object_array(values: Iterable[object]) -> np.ndarray:
    """Return values as a 1-D object array, even where they are tuples."""
    return np.fromiter(values, dtype=object)
