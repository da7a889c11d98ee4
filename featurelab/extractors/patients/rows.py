"""Patients to rows of features: from the store where it has them, else computed.

It needs no scikit-learn, since a saved model predicts through it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.base.threads import limit_threads, worker_threads
from featurelab.base.timed import TIMED_THREADS
from featurelab.datasets.cohorts.regions import Region, read_regions
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.pixels import AnyImage, image_key, read_pixels

#: Stands for whichever sequence has the mask, for features of the mask alone.
LESION = "lesion"
# Raise this whenever a region or a feature comes to be computed otherwise.
_VERSION = 1
_CHUNK = 32  # Patients in one piece of the store, and so the most that a kill can lose.
_REMEMBERED_ROWS = 4096


class Describer(Protocol):
    """Turns one sequence's region into features."""

    def key(self) -> object:
        """Return all that decides them, in types that JSON holds."""

    def names(self) -> list[str]:
        """Name them."""

    def describe(self, region: Region) -> np.ndarray:
        """Compute them. Any thread may call it."""


class Part(NamedTuple):
    """Neighbouring columns: what one describer says of one sequence."""

    sequence: str
    describer: Describer


class Subject(Protocol):
    """What one row describes."""

    def key(self, sequence: str) -> str | None:
        """Return a hash of a sequence's region, or None if it has none."""

    def read(self, sequences: Sequence[str]) -> Sequence[Region | None]:
        """Read some of its regions."""


@dataclass(frozen=True)
class Patient:
    """A patient's lesion, or with `masked` off their whole scans."""

    scans: PatientScans
    masked: bool

    def key(self, sequence: str) -> str | None:
        scan = self.scans.scans.get(self._resolved(sequence))
        return f"{scan.key}{self.masked:d}" if scan and (scan.lesion or not self.masked) else None

    def read(self, sequences: Sequence[str]) -> list[Region | None]:
        names = list(map(self._resolved, sequences))
        distinct = list(dict.fromkeys(names))
        regions = read_regions(self.scans, distinct, self.masked)
        return [regions[distinct.index(name)] for name in names]

    def _resolved(self, sequence: str) -> str:
        masked = (name for name, scan in self.scans.scans.items() if scan.lesion)
        return next(masked, "") if sequence == LESION else sequence


@dataclass(frozen=True)
class Picture:
    """One image in grey, within its mask if it has one."""

    image: AnyImage
    mask: np.ndarray | None

    def key(self, sequence: str) -> str | None:
        if self.mask is not None and not self.mask.any():
            return None
        return hash_values(image_key(self.image), self.mask)

    def read(self, sequences: Sequence[str]) -> list[Region]:
        pixels = read_pixels(self.image)
        values = pixels if pixels.ndim == 2 else pixels.mean(axis=2, dtype=np.float32)
        mask = np.ones(values.shape, bool) if self.mask is None else self.mask
        if mask.shape != values.shape:
            raise InputError(
                f"A mask has shape {mask.shape}, and its image {values.shape}; make them alike."
            )
        return [Region(values[None], mask[None])] * len(sequences)


class _Memory(dict[str, np.ndarray]):
    """Stands in for a store, so that folds share features even without one."""

    def read(self, keys: Sequence[str], out: np.ndarray) -> np.ndarray:
        rows = list(map(self.get, keys))
        for place, row in zip(out, rows, strict=True):
            place[:] = np.nan if row is None else row
        return np.array([row is not None for row in rows], dtype=bool)

    def write(self, keys: Sequence[str], rows: np.ndarray) -> None:
        if len(self) > _REMEMBERED_ROWS:
            self.clear()
        self.update(zip(keys, rows, strict=True))


@lru_cache(maxsize=8)
def _memory(key: str) -> _Memory:
    return _Memory()


def _open(describer: Describer, store: str | Path | None, keep: bool) -> PieceStore | _Memory:
    if not keep or TIMED_THREADS.get():
        return _Memory()
    key = hash_values(_VERSION, describer.key())
    return PieceStore(Path(store).expanduser() / "patients" / key) if store else _memory(key)


def describe_all(
    parts: Sequence[Part],
    subjects: Sequence[Subject],
    store: str | Path | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    keep: bool = True,
) -> np.ndarray:
    """Return a row for each subject, with NaN where a sequence or a mask is missing."""
    caches = [_open(describer, store, keep) for _, describer in parts]
    keys = [[subject.key(sequence) or "" for subject in subjects] for sequence, _ in parts]
    blocks = [np.full((len(subjects), len(d.names())), np.nan, np.float32) for _, d in parts]
    todo = np.array(keys, dtype=str) != ""
    for cache, names, block, wanted in zip(caches, keys, blocks, todo, strict=True):
        wanted &= ~cache.read(names, block)

    def compute(row: int) -> None:
        needed = np.flatnonzero(todo[:, row]).tolist()
        regions = subjects[row].read([parts[which].sequence for which in needed])
        for which, region in zip(needed, regions, strict=True):
            assert region
            blocks[which][row] = parts[which].describer.describe(region)

    if not len(rows := np.flatnonzero(todo.any(axis=0))):
        return np.hstack(blocks)
    with (
        worker_threads(n_jobs) as pool,
        limit_threads(1, "blas"),
        progress_bar("Describing scans", len(rows), verbose) as advance,
    ):
        results = pool.map(compute, rows)
        for chunk in np.split(rows, range(_CHUNK, len(rows), _CHUNK)):
            for _ in zip(chunk, results, strict=False):
                advance(1)
            for cache, names, block, wanted in zip(caches, keys, blocks, todo, strict=True):
                new = chunk[wanted[chunk]]
                cache.write([names[row] for row in new], block[new])
    return np.hstack(blocks)
