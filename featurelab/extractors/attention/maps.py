"""A frozen network's maps, kept in the store at one byte a value, and read back in any order."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, Self

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.pieces import PieceStore
from featurelab.base.timed import TIMED_THREADS
from featurelab.extractors.extraction import Extraction, Runner
from featurelab.extractors.streaming import Images, fill_store, store_key

#: A channel's value furthest from its mean gets this code, or its negative.
TOP_CODE = 127
#: The least step between two codes, which a constant channel would otherwise make zero.
LEAST_STEP = 1e-20
# Raise this whenever a record changes, so that no store serves the old ones.
_FORMAT = 1

_temporary_stores: dict[int, Path] = {}  # By process, since a fork inherits this.


@dataclass(frozen=True)
class MapExtraction(Extraction):
    """An extraction that stores whole maps. Its features are their exact averages.

    A stage's record holds `mean` and `step` for each channel and `codes` for each channel and
    position, and the map is ``mean + step * codes``. Each image and channel has a scale of its
    own, so a few huge channels, as transformers have, cost the others no precision.
    """

    @classmethod
    def of(cls, averaging: Extraction, *more: Any) -> Self:
        """Take the same network and stages by way of their maps. `more` is for a subclass."""
        return cls(*(getattr(averaging, field.name) for field in fields(Extraction)), *more)

    @cached_property
    def record(self) -> np.dtype:
        """The type of an image's row: one record for each stage."""
        stages = []
        for stage, _, (rows, columns, channels) in self.blocks:
            scales = [(name, "<f4", (channels,)) for name in ("mean", "step")]
            codes = ("codes", "i1", (channels, rows * columns))
            stages.append((f"stage{stage}", np.dtype([*scales, codes], align=True)))
        return np.dtype(stages)

    def stages(self, rows: np.ndarray) -> list[np.ndarray]:
        """View stored rows as each stage's records."""
        records = rows.view(self.record)[:, 0]
        return [records[name] for name in self.record.names or ()]

    def new_rows(self, count: int) -> np.ndarray:
        return np.zeros((count, self.record.itemsize), np.uint8)

    def pack(self, outputs: np.ndarray) -> np.ndarray:
        rows, start = self.new_rows(len(outputs)), 0
        for stage in self.stages(rows):
            stop = start + stage["codes"][0].size
            # An image at a time, which stays in the processor's cache.
            for record, values in zip(stage, outputs[:, start:stop], strict=True):
                values = values.reshape(record["codes"].shape)
                record["mean"] = values.mean(axis=1)
                offsets = values - record["mean"][:, None]
                record["step"] = np.maximum(np.abs(offsets).max(axis=1) / TOP_CODE, LEAST_STEP)
                record["codes"] = np.rint(offsets / record["step"][:, None])
            start = stop
        return rows

    def unpack(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([stage["mean"] for stage in self.stages(rows)])

    def with_maps(self) -> Self:
        return self

    def maps(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        maps = {}
        for block, stage in zip(self.blocks, self.stages(rows), strict=True):
            values = stage["mean"][..., None] + stage["step"][..., None] * stage["codes"]
            maps[block.stage] = values.reshape(len(rows), -1, *block.shape[:2])
        return maps

    def pieces(self) -> PieceStore | None:
        """Open the maps in the store or, to read only, those that this process has fitted on."""
        store = self.store or _temporary_stores.get(os.getpid())
        if not store or TIMED_THREADS.get():
            return None
        key = hash_values(_FORMAT, self.network.key, self.flattened().provenance())
        return PieceStore(Path(store).expanduser() / "maps" / key, writable=bool(self.store))

    def kept(self) -> Self:
        """Return this extraction with somewhere to write: its store, or a temporary one."""
        return replace(self, store=self.store or _temporary_store())

    def runner(self) -> Runner:
        return self.flattened().runner()


class StoredMaps:
    """The maps of some images. They are read from disk each time, so they take no memory.

    Making one extracts the maps that the store lacks, and verifies the rest.
    """

    def __init__(
        self, extraction: MapExtraction, images: Images, n_jobs: int | None, verbose: bool
    ) -> None:
        self.extraction = extraction.kept()
        pieces = self.extraction.pieces()
        assert pieces, "Nothing is fitted while it is being timed."
        self.keys = [store_key(image) for image in images]
        if not pieces.holds(self.keys):
            fill_store(self.extraction, images, n_jobs, verbose)
        self._places = pieces.locate(self.keys)

    def rows(self, numbers: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return some images' rows. Any thread may call it."""
        rows = np.empty((len(numbers), self.extraction.record.itemsize), np.uint8)
        for number, row in zip(numbers, rows, strict=True):
            self._places[number].read_into(row)
        return rows

    def stages(self, numbers: Sequence[int] | np.ndarray) -> list[np.ndarray]:
        """Return some images' records, an array for each stage."""
        return self.extraction.stages(self.rows(numbers))


def _temporary_store() -> Path:
    """Return a private folder that lasts as long as this process, so that its folds share maps."""
    if os.getpid() not in _temporary_stores:
        folder = Path(tempfile.mkdtemp(prefix="featurelab-maps-"))
        # Unlike atexit, this runs in forked workers too, and only in the process that asked for it.
        Finalize(None, shutil.rmtree, (folder, True), exitpriority=0)
        _temporary_stores.setdefault(os.getpid(), folder)
    return _temporary_stores[os.getpid()]
