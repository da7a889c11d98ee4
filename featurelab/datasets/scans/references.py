"""Light references to images, which scikit-learn can index and pickle."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.datasets.scans.assembly import Assembly
from featurelab.datasets.scans.layout import Reading, ScanLayout

Window = tuple[float, float]

# Raise this whenever a file comes to read as other pixels, so that no cache serves the old ones.
_READER_VERSION = 2


@dataclass(frozen=True, slots=True, repr=False)
class ImageRef:
    """A picture file, or one slice of a volume.

    Attributes
    ----------
    path : Path
        Its file. A slice that is cut across a DICOM series has the series' first file.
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
        The file's size and time when `key` was made, by which a later change is noticed.
    layout : ScanLayout or None
        How the images that it was loaded with were chosen, cut and scaled.
    reading : Reading or None
        Its own sequence, plane and scaling.
    source : (Assembly, int) or None
        The volume that it is read from, and its place there. A plain picture needs none.
    channel : int or None
        The one colour to read, where the colours are sequences. `key` is that of all three.
    """

    path: Path
    name: str
    key: str
    group: str
    index: int | None = None
    window: Window | None = None
    stamp: int | None = field(default=None, compare=False)
    layout: ScanLayout | None = field(default=None, compare=False)
    reading: Reading | None = field(default=None, compare=False)
    source: tuple[Assembly, int] | None = field(default=None, compare=False)
    channel: int | None = None

    @property
    def pixels_key(self) -> str:
        """`key`, or that of its one channel."""
        return self.key if self.channel is None else content_key(self.key, self.channel)

    def __repr__(self) -> str:
        return f"ImageRef({self.name!r}, group={self.group!r})"

    def cache_identity(self) -> tuple[str, str]:
        """Return all that a result can depend on: the pixels and the group."""
        return self.pixels_key, self.group


def content_key(digest: str, index: int | None = None, window: Window | None = None) -> str:
    """Return the key of one image in the file or assembly that hashes to `digest`."""
    return hash_values(f"{_READER_VERSION} {digest} {index} {window}".encode())


def object_array(values: Iterable[object]) -> np.ndarray:
    """Return values as a 1-D object array, even where they are tuples."""
    return np.fromiter(values, dtype=object)
