"""What the training steps read: views of the images, passed through the frozen stages."""

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np

from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.columns import plan_blocks
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.runtimes.decoders import decoders, read_square
from featurelab.extractors.runtimes.onnx import image_threads
from featurelab.extractors.streaming import Images, stream_features
from featurelab.extractors.training.augmentation import Augmentation
from featurelab.extractors.training.branches import Branch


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

    def __init__(
        self,
        images: Images,
        branches: list[Branch],
        extraction: Extraction,
        pooling: str,
        augmentation: Augmentation,
        views: int | None,
        n_jobs: int | None,
    ) -> None:
        self.branches, self.extraction, self.augmentation = branches, extraction, augmentation
        self.pooling, self.n_jobs = pooling, n_jobs
        plain = augmentation.n_plain
        self.views = views if augmentation.is_random else min(views or plain, plain)
        self._kept: dict[int, list[np.ndarray]] = {}
        steps = extraction.preprocessing
        self.squares = _on_disk((len(images), steps.size, steps.size, 3), np.uint8)
        with decoders(images, n_jobs, only_decoding=True) as (pool, share):
            squares = pool.map(partial(read_square, steps=steps), images, chunksize=share)
            for row, square in enumerate(squares):
                self.squares[row] = square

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

    def _compute(self, number: int, keep: bool) -> list[np.ndarray]:
        pixels = self.squares
        if number:
            pixels = _on_disk(pixels.shape, np.uint8)
            with image_threads(self.n_jobs) as pool:
                views = pool.map(partial(self.augmentation.view, number=number), self.squares)
                for row, square in enumerate(views):
                    pixels[row] = square
        return [self._prefix(b, pixels, keep) if b.frozen else pixels for b in self.branches]

    def _prefix(self, branch: Branch, pixels: np.ndarray, keep: bool) -> np.ndarray:
        assert branch.network
        pooling = "flatten" if branch.trains else self.pooling
        prefix = replace(
            self.extraction,
            network=branch.network,
            preprocessing=Preprocessing(branch.size),
            blocks=plan_blocks(branch.shapes, [branch.frozen], pooling),
            store=self.extraction.store if keep else None,
        )
        rows, start = _on_disk((len(pixels), prefix.width), np.float32), 0
        for (chunk,) in stream_features([prefix], pixels, self.n_jobs):
            rows[start : start + len(chunk)] = chunk
            start += len(chunk)
        return rows


def _on_disk(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return an array that the system can page out, so that memory doesn't limit the images."""
    with tempfile.TemporaryFile() as file:
        # Written, not sparse: a full disk raises here, but through a map it kills the process.
        row = np.zeros(shape[1:], dtype).tobytes()
        file.writelines(row for _ in range(shape[0]))
        file.flush()
        return np.memmap(file, dtype, "r+", shape=shape)
