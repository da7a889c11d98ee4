"""Images to features a chunk at a time: from the store where it has them, else computed."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.pieces import PieceStore
from featurelab.base.progress import progress_bar
from featurelab.datasets.pixels import image_key, read_pixels
from featurelab.extractors.extraction import Extraction
from featurelab.extractors.onnx_runtime import image_threads

# A chunk is one piece of the store, and so the most that a kill can lose.
_CHUNK_ROWS = 128
_CHUNK_BYTES = 32 << 20

Images = Sequence[Any] | np.ndarray


def stream_features(
    extractions: Sequence[Extraction],
    images: Images,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[list[np.ndarray]]:
    """Yield the next rows of each extraction's features, decoding each image at most once.

    Raises
    ------
    InputError
        At the end, naming every image that couldn't be read. Nothing is yielded from the first
        such image on, but the others' features reach the store.
    """
    for extraction in extractions:
        extraction.network.check_unchanged()
    stores = [extraction.pieces() for extraction in extractions]
    step = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES // sum(4 * e.width for e in extractions)))
    title = " + ".join(extraction.network.name for extraction in extractions)
    faults: list[str] = []
    started: deque[_Chunk] = deque()
    with image_threads(n_jobs) as pool, progress_bar(title, len(images), verbose) as advance:
        for start in range(0, len(images), step):
            started.append(_Chunk(extractions, stores, images[start : start + step], pool))
            # The threads work on the next chunk while this one goes to the GPU or the disk.
            while len(started) > (start + step < len(images)):
                rows = started.popleft().finish(advance, faults)
                if not faults:
                    yield rows
    if faults:
        count = f"{len(faults)} images can't be read. " if len(faults) > 1 else ""
        raise InputError(count + " ".join(faults))


class _Chunk:
    """Neighbouring images. Making one reads the store, and sets the threads on what it lacks."""

    def __init__(
        self,
        extractions: Sequence[Extraction],
        stores: Sequence[PieceStore | None],
        images: Images,
        pool: Executor,
    ) -> None:
        self.extractions, self.stores, self.images = extractions, stores, images
        self.keys = [_key(image) for image in images] if any(stores) else []
        self.rows = [np.empty((len(images), e.width), np.float32) for e in extractions]
        self.missing = np.ones((len(extractions), len(images)), dtype=bool)
        for which, store in enumerate(stores):
            if store:
                self.missing[which] = ~store.read(self.keys, self.rows[which])
        needed = np.flatnonzero(self.missing.any(axis=1)).tolist()
        self.runners = {which: extractions[which].runner() for which in needed}
        todo = np.flatnonzero(self.missing.any(axis=0)).tolist()
        self.jobs = {index: pool.submit(self._decode_and_run, index) for index in todo}

    def _decode_and_run(self, index: int) -> dict[int, np.ndarray]:
        pixels = read_pixels(self.images[index])
        needed = np.flatnonzero(self.missing[:, index]).tolist()
        steps = {which: self.extractions[which].preprocessing for which in needed}
        squares = {step: step.apply(pixels) for step in set(steps.values())}
        return {which: self.runners[which].each(squares[step]) for which, step in steps.items()}

    def finish(self, advance: Callable[[int], None], faults: list[str]) -> list[np.ndarray]:
        """Wait for the threads, store what is new, and add unreadable images to `faults`."""
        advance(len(self.images) - len(self.jobs))
        results = {}
        for index, job in self.jobs.items():
            try:
                results[index] = job.result()
            except InputError as error:
                faults.append(str(error))
            advance(1)
        for which, runner in self.runners.items():
            new = [index for index, result in results.items() if which in result]
            if not new:
                continue
            rows = self.rows[which][new] = runner.batch([results[index][which] for index in new])
            if not np.isfinite(rows).all():
                raise InputError(
                    f"{self.extractions[which].network.name} gave features that aren't finite. "
                    "Check its weights, and turn mixed precision off if it is on."
                )
            if store := self.stores[which]:
                store.write([self.keys[index] for index in new], rows)
        return self.rows


def _key(image: Any) -> str:
    try:
        return image_key(image)
    except (InputError, OSError):
        # Reading it fails too, and lists it. If it has appeared by then, no other gets its row.
        return uuid.uuid4().hex
