"""What the training steps read: views of the images, passed through the frozen stages."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from featurelab.base.threads import worker_threads
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.runtimes.decoders import decoders, read_square
from featurelab.extractors.streaming import Images, stream_features
from featurelab.extractors.training.augmentation import Augmentation
from featurelab.extractors.training.branches import Branch


@dataclass
class Inputs:
    """Images decoded once, and for each view one array a branch.

    A branch's array holds pixels where all of it trains, pooled features where none does, and
    otherwise the maps of its last frozen stage, with channels first.

    Parameters
    ----------
    extraction : Extraction
        Gives the preprocessing, store and runtime.
    views : int or None
        The number of views that the epochs take turns with, or None for a new one each time.
    """

    images: Images
    branches: list[Branch]
    extraction: Extraction
    pooling: str
    augmentation: Augmentation
    views: int | None
    n_jobs: int | None
    _kept: dict[int, list[np.ndarray]] = field(default_factory=dict)

    def for_epoch(self, remaining: int) -> list[np.ndarray]:
        """Return the arrays for an epoch that has `remaining` more after it."""
        if self.views is None:
            return self._compute(self.augmentation.n_plain + remaining, keep=False)
        # Ending on the plain images leaves batch normalisation with the statistics of prediction.
        return self.view(remaining % self.views)

    def view(self, number: int) -> list[np.ndarray]:
        """Return the arrays for one view. View 0 is the images themselves."""
        if number not in self._kept:
            self._kept[number] = self._compute(number, keep=True)
        return self._kept[number]

    @cached_property
    def _squares(self) -> np.ndarray:
        read = partial(read_square, steps=self.extraction.preprocessing)
        with decoders(self.images, self.n_jobs, only_decoding=True) as (pool, share):
            return _on_disk(pool.map(read, self.images, chunksize=share))

    def _compute(self, number: int, keep: bool) -> list[np.ndarray]:
        pixels = self._squares
        if number:
            with worker_threads(self.n_jobs) as pool:
                pixels = _on_disk(pool.map(partial(self.augmentation.view, number=number), pixels))
        return [self._prefix(b, pixels, keep) if b.frozen else pixels for b in self.branches]

    def _prefix(self, branch: Branch, pixels: np.ndarray, keep: bool) -> np.ndarray:
        pooling = "flatten" if branch.trains else self.pooling
        prefix = replace(
            self.extraction,
            network=branch.prefix,
            preprocessing=Preprocessing(branch.size),
            blocks=plan_blocks(branch.prefix.shapes(), [branch.frozen], pooling),
            store=self.extraction.store if keep else None,
        )
        chunks = stream_features([prefix], pixels, self.n_jobs)
        return _on_disk(row for (chunk,) in chunks for row in chunk)


def _on_disk(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Stack rows where the system can page them out, so that memory doesn't limit the images."""
    with tempfile.TemporaryFile() as file:
        # Written, not mapped: a full disk raises here, but through a map it kills the process.
        for row in rows:
            file.write(row.tobytes())
        file.flush()
        return np.memmap(file, row.dtype, "r+").reshape(-1, *row.shape)
