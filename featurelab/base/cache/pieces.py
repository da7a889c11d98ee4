"""A cache of fixed-width rows, in HDF5 files that never change once they have their name."""

import errno
import io
import os
import uuid
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from featurelab.base.atomic import atomic_file

# What h5py raises for a damaged file depends on where the damage lies.
DAMAGE = (OSError, KeyError, ValueError, RuntimeError, IndexError, TypeError)
_REMEMBERED_PIECES = 4096


class Place(NamedTuple):
    """Where a row's bytes lie."""

    piece: Path
    offset: int

    def read_into(self, row: np.ndarray) -> None:
        """Fill `row`, far sooner than HDF5 would, and without its lock or the checksum."""
        with io.FileIO(self.piece) as file:
            file.seek(self.offset)
            if file.readinto(row.data) < row.nbytes:
                raise OSError(errno.EIO, "The store was cut short while in use", str(self.piece))


class PieceStore:
    """Rows of one shape and type, found by key.

    Each `write` adds one piece and renames it into place, so a kill or a full disk loses only
    that piece, and processes can share a folder without locks. A damaged piece is deleted when
    it is met, and its keys read as missing.

    Parameters
    ----------
    folder : str or Path
        Made on the first write. Use one folder for each kind of row.
    writable : bool, default=True
        If not, `write` does nothing.
    """

    def __init__(self, folder: str | Path, writable: bool = True) -> None:
        self.folder, self.writable = Path(folder), writable
        self._indexed: set[str] = set()
        self._places: dict[bytes, tuple[Path, int]] = {}

    def read(self, keys: Sequence[str], out: np.ndarray) -> np.ndarray:
        """Fill `out[i]` with the row stored under `keys[i]`, and return which were found."""
        self._index_new_pieces()
        encoded = [key.encode() for key in keys]
        wanted = defaultdict(list)
        for target, key in enumerate(encoded):
            if key in self._places:
                piece, source = self._places[key]
                wanted[piece].append((source, target))

        found = np.zeros(len(keys), dtype=bool)
        for piece, pairs in wanted.items():
            sources, targets = np.transpose(pairs)
            try:
                rows = _read_rows(piece, sources, [encoded[target] for target in targets])
            except DAMAGE as error:
                self._discard(piece, error)
            else:
                out[targets], found[targets] = rows, True
        return found

    def holds(self, keys: Sequence[str]) -> bool:
        """Tell whether all these rows are there and intact. A process verifies a piece once."""
        self._index_new_pieces()
        if not all(key.encode() in self._places for key in keys):
            return False
        for piece in {self._places[key.encode()][0] for key in keys}:
            try:
                _verify(piece, _stamp(piece))
            except DAMAGE as error:
                self._discard(piece, error)
                return False
        return True

    def locate(self, keys: Sequence[str]) -> list[Place]:
        """Find rows that have just been verified or written, to read them many times."""
        self._index_new_pieces()
        if not all(key.encode() in self._places for key in keys):
            raise OSError(errno.ENOENT, "The store was emptied while in use", str(self.folder))
        places = [self._places[key.encode()] for key in keys]
        layouts = {piece: _layout(piece) for piece in {piece for piece, _ in places}}
        return [Place(piece, layouts[piece][0] + row * layouts[piece][1]) for piece, row in places]

    def write(self, keys: Sequence[str], rows: np.ndarray) -> None:
        """Store `rows[i]` under `keys[i]`, as one new piece."""
        if not len(keys) or not self.writable:
            return
        encoded = [key.encode() for key in keys]
        # HDF5 recovers badly from a failed write, so it works in memory and Python does the rest.
        image = io.BytesIO()
        with h5py.File(image, "w", libver="v110") as file:  # v110 checksums the file's structure.
            file["keys"] = np.array(encoded)
            file["rows"] = rows
            file["checksums"] = _checksums(encoded, rows)
        with atomic_file(self.folder / f"{uuid.uuid4().hex}.h5") as temporary:
            temporary.write_bytes(image.getbuffer())

    def _index_new_pieces(self) -> None:
        names: set[str] = set()
        with suppress(OSError):
            names.update(os.listdir(self.folder))  # noqa: PTH208 (far sooner than making paths)
        names -= self._indexed
        self._indexed |= names
        for piece in (self.folder / name for name in names if name.endswith(".h5")):
            try:
                keys = _keys(piece, _stamp(piece))
                self._places.update((key, (piece, row)) for row, key in enumerate(keys))
            except DAMAGE as error:
                self._discard(piece, error)

    def _discard(self, piece: Path, error: Exception) -> None:
        self._places = {key: place for key, place in self._places.items() if place[0] != piece}
        # An error number means that the system refused the read, and the piece may well be whole.
        if not getattr(error, "errno", None):
            with suppress(OSError):
                piece.unlink()


def _stamp(piece: Path) -> tuple[int, int]:
    status = piece.stat()
    return status.st_size, status.st_ctime_ns


@lru_cache(maxsize=_REMEMBERED_PIECES)
def _keys(piece: Path, stamp: tuple[int, int]) -> list[bytes]:
    with h5py.File(piece, locking=False) as file:
        return file["keys"][()].tolist()


@lru_cache(maxsize=_REMEMBERED_PIECES)
def _verify(piece: Path, stamp: tuple[int, int]) -> None:
    keys = _keys(piece, stamp)
    _read_rows(piece, np.arange(len(keys)), keys)


def _layout(piece: Path) -> tuple[int, int]:
    """Return where a piece's rows start, and the bytes in each."""
    with h5py.File(piece, locking=False) as file:
        rows = file["rows"]
        return rows.id.get_offset(), rows.nbytes // len(rows)


def _read_rows(piece: Path, numbers: np.ndarray, keys: list[bytes]) -> np.ndarray:
    first, stop = numbers.min(), numbers.max() + 1
    with h5py.File(piece, locking=False) as file:
        rows = file["rows"][first:stop]
        if not np.array_equal(numbers, np.arange(first, stop)):
            rows = rows[numbers - first]
        checksums = file["checksums"][()][numbers]
    if not np.array_equal(checksums, _checksums(keys, rows)):
        raise ValueError(f"{piece} fails its checksum")
    return rows


def _checksums(keys: list[bytes], rows: np.ndarray) -> np.ndarray:
    """Cover each key with its row, so that a row can't turn up under another's key."""
    flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
    sums = [zlib.crc32(row.data, zlib.crc32(key)) for key, row in zip(keys, flat, strict=True)]
    return np.array(sums, dtype=np.uint32)
