"""Putting the stored planes of one file or many together as a laid-out volume."""

import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from featurelab.base.cache.keys import hash_file
from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import decode, reading
from featurelab.datasets.scans.geometry import Grid, Turn, turn_values


class File(NamedTuple):
    """A file as it was when it was loaded."""

    path: Path
    stamp: int
    digest: str

    @classmethod
    def at(cls, path: Path) -> Self:
        """Hash a file as it is now."""
        with reading(path):
            return cls(path, file_stamp(path), hash_file(path))

    def decode(self) -> np.ndarray:
        """Decode it, unless it has changed: new pixels' features would get the old ones' key."""
        with reading(self.path):
            same = file_stamp(self.path) == self.stamp or hash_file(self.path) == self.digest
        if not same:
            raise changed_error(self.path)
        return decode(self.path)


class Part(NamedTuple):
    """Some planes of a file. `shared` says that other images come from the rest."""

    file: File
    planes: tuple[int, ...]
    shared: bool


@dataclass(frozen=True, eq=False, slots=True)
class Assembly:
    """All that it takes to read a laid-out volume, or one frame that needs no other.

    `grid` and `aspect` are those of the result. `digest`, with an index in the file, identifies
    its values.
    """

    parts: tuple[Part, ...]
    turn: Turn
    aspect: float
    grid: Grid | None
    digest: str

    def values(self) -> np.ndarray:
        """Return (slices, height, width[, 3]) at their own depth. It is shared: don't write to it.

        A DICOM file's padding is NaN.
        """
        first = self.parts[0]
        if len(self.parts) == len(first.planes) == 1:
            return self.build()
        return _once(_volume_slot((first, self.digest)), self.build)

    def build(self, read: Callable[[Part], np.ndarray] | None = None) -> np.ndarray:
        """Take each part's planes from its file's values, which `read` gives, and turn them."""
        pieces = [take_planes((read or read_part)(part), part.planes) for part in self.parts]
        return turn_values(pieces[0] if len(pieces) == 1 else np.concatenate(pieces), self.turn)


def read_part(part: Part) -> np.ndarray:
    """Return the values of a part's whole file, which is kept for a while if it is shared."""
    return _once(_file_slot(part.file), part.file.decode) if part.shared else part.file.decode()


def take_planes(values: np.ndarray, planes: tuple[int, ...]) -> np.ndarray:
    """Return `values[planes]`, with no copy where they are in a row."""
    start, stop = planes[0], planes[0] + len(planes)
    return values[start:stop] if planes == tuple(range(start, stop)) else values[list(planes)]


def file_stamp(path: Path) -> int:
    """Return a number that changes when the file is written to."""
    return stamp_of(path.stat())


def stamp_of(status: os.stat_result) -> int:
    """Return the same from a file's status."""
    return status.st_mtime_ns + status.st_size


def changed_error(path: Path) -> InputError:
    """Return the refusal of a file whose bytes are no longer those that were loaded."""
    return InputError(f"{path} has changed since it was loaded; load the images again.")


_Slot = tuple["threading.Lock", list[np.ndarray]]
_slots_lock = threading.Lock()


def _recent_slots() -> Callable[[Hashable], _Slot]:
    """Keep places for a few recent volumes."""

    @lru_cache(maxsize=3)
    def slots(key: Hashable) -> _Slot:
        return threading.Lock(), []

    def slot(key: Hashable) -> _Slot:
        with _slots_lock:
            return slots(key)

    return slot


_file_slot, _volume_slot = _recent_slots(), _recent_slots()


def _once(slot: _Slot, make: Callable[[], np.ndarray]) -> np.ndarray:
    """The first thread to want a volume fills its place for the rest."""
    lock, held = slot
    with lock:
        if not held:
            held.append(make())
    return held[0]
