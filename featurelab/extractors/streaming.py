"""Images to features a chunk at a time: from the store where it has them, else computed."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from featurelab.base.cache.pieces import PieceStore
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.datasets.scans.pixels import image_key, read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors.extraction import Extraction, runs_in_keras
from featurelab.extractors.runtimes.decoders import decoders

# A chunk is one piece of the store, and so the most that a kill can lose.
_CHUNK_ROWS = 128
_CHUNK_VALUES = 8 << 20

Images = Sequence[Any] | np.ndarray
# For each extraction that needs an image: its preprocessing, and its runner's `each`.
Needs = dict[int, tuple[Preprocessing, Callable[[np.ndarray], np.ndarray]]]


def stream_features(
    extractions: Sequence[Extraction],
    images: Images,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Iterator[list[np.ndarray]]:
    """Yield each extraction's next rows, as it stores them, decoding each image at most once.

    Raises
    ------
    InputError
        At the end, naming every image that couldn't be read. Nothing is yielded from the first
        such image on, but the others' features reach the store.
    """
    for extraction in extractions:
        extraction.network.check_unchanged()
    stores = [extraction.pieces() for extraction in extractions]
    step = max(1, min(_CHUNK_ROWS, _CHUNK_VALUES // sum(e.new_rows(1).size for e in extractions)))
    title = " + ".join(extraction.network.name for extraction in extractions)
    faults: list[str] = []
    started: deque[_Chunk] = deque()
    with (
        decoders(images, n_jobs, all(runs_in_keras(e.runtime) for e in extractions)) as pool,
        progress_bar(title, len(images), verbose) as advance,
    ):
        for start in range(0, len(images), step):
            started.append(_Chunk(extractions, stores, images[start : start + step], *pool))
            # The pool works on the next chunk while this one goes to the GPU or the disk.
            while len(started) > (start + step < len(images)):
                rows = started.popleft().finish(advance, faults)
                if not faults:
                    yield rows
    if faults:
        count = f"{len(faults)} images can't be read. " if len(faults) > 1 else ""
        raise InputError(count + " ".join(faults))


def fill_store(extraction: Extraction, images: Images, n_jobs: int | None, verbose: bool) -> None:
    """Extract what the store lacks, if there is one, and keep nothing in memory."""
    if extraction.pieces():
        deque(stream_features([extraction], images, n_jobs, verbose), maxlen=0)


class _Chunk:
    """Neighbouring images. Making one reads the store, and sets the pool on what it lacks."""

    def __init__(
        self,
        extractions: Sequence[Extraction],
        stores: Sequence[PieceStore | None],
        images: Images,
        pool: Executor,
        share: int,
    ) -> None:
        self.extractions, self.stores, self.images = extractions, stores, images
        self.keys = [_key(image) for image in images] if any(stores) else []
        self.rows = [extraction.new_rows(len(images)) for extraction in extractions]
        self.missing = np.ones((len(extractions), len(images)), dtype=bool)
        for which, store in enumerate(stores):
            if store:
                self.missing[which] = ~store.read(self.keys, self.rows[which])
        needed = np.flatnonzero(self.missing.any(axis=1)).tolist()
        self.runners = {which: extractions[which].runner() for which in needed}
        self.todo = np.flatnonzero(self.missing.any(axis=0)).tolist()
        wanted = [images[index] for index in self.todo]
        self.results = pool.map(
            _decode_and_run, wanted, map(self._needs, self.todo), chunksize=share
        )

    def _needs(self, index: int) -> Needs:
        return {
            which: (self.extractions[which].preprocessing, runner.each)
            for which, runner in self.runners.items()
            if self.missing[which, index]
        }

    def finish(self, advance: Callable[[int], None], faults: list[str]) -> list[np.ndarray]:
        """Wait for the pool, store what is new, and add unreadable images to `faults`."""
        advance(len(self.images) - len(self.todo))
        results = {}
        for index, result in zip(self.todo, self.results, strict=True):
            if isinstance(result, str):
                faults.append(result)
            else:
                results[index] = result
            advance(1)
        for which, runner in self.runners.items():
            new = [index for index, result in results.items() if which in result]
            if not new:
                continue
            outputs = runner.batch([results[index][which] for index in new])
            if not np.isfinite(outputs).all():
                raise InputError(
                    f"{self.extractions[which].network.name} gave features that aren't finite. "
                    "Check its weights, and turn mixed precision off if it is on."
                )
            rows = self.rows[which][new] = self.extractions[which].pack(outputs)
            if store := self.stores[which]:
                store.write([self.keys[index] for index in new], rows)
        return self.rows


def _decode_and_run(image: Any, needs: Needs) -> dict[int, np.ndarray] | str:
    """Return what each extraction needs of an image, or the reason why it can't be read."""
    try:
        pixels = read_pixels(image)
    except InputError as error:
        return str(error)
    squares = {steps: steps.apply(pixels) for steps in {steps for steps, _ in needs.values()}}
    return {which: each(squares[steps]) for which, (steps, each) in needs.items()}


def _key(image: Any) -> str:
    try:
        return image_key(image)
    except (InputError, OSError):
        # Reading it fails too, and lists it. If it has appeared by then, no other gets its row.
        return uuid.uuid4().hex
