"""Images to features a chunk at a time: from the store where it has them, else computed."""

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import cache, partial
from itertools import chain
from typing import Any

import numpy as np

from featurelab.base.cache.pieces import PieceStore
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.base.threads import worker_threads
from featurelab.datasets.scans.pixels import image_key
from featurelab.datasets.scans.preprocessing import as_colour, stack_squares
from featurelab.datasets.scans.references import ImageRef
from featurelab.extractors.decoding import Decoding, Needs
from featurelab.extractors.extraction import Extraction, Runner
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.decoders import decoders
from featurelab.extractors.runtimes.device_pixels import DevicePixels, device_pixels

# A chunk is one piece of the store, and so what a kill can lose. A device's holds twice the rows.
_CHUNK_ROWS = 128
_CHUNK_VALUES = 8 << 20
_DEVICE_CHUNKS = 4  # Under way at once: being decoded, sent, computed and stored.
_HASHED_TOGETHER = 16

Images = Sequence[Any] | np.ndarray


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
    on_device = all(extraction.runs_batches for extraction in extractions)
    step = max(1, min(_CHUNK_ROWS, _CHUNK_VALUES // sum(e.new_rows(1).size for e in extractions)))
    step, ahead = (2 * step, _DEVICE_CHUNKS) if on_device else (step, 1)
    title = " + ".join(extraction.network.name for extraction in extractions)
    # Held for the whole job: with more networks than stay loaded, each chunk would load them all.
    runner_of = cache(lambda which: extractions[which].runner())
    device = _device_for(extractions)
    faults: list[str] = []
    started: deque[Callable[[], _Chunk]] = deque()
    with (
        worker_threads(ahead) as senders,
        decoders(images, n_jobs, on_device) as (pool, share),
        progress_bar(title, len(images), verbose) as advance,
    ):
        for start in range(0, len(images), step):
            some = images[start : start + step]
            chunk = _Chunk(extractions, stores, runner_of, some, pool, share, device)
            finish = partial(chunk.finish, advance, min(step, len(images)))
            started.append(senders.submit(finish).result if on_device else finish)
            # The pool works on the next chunks while this one goes to the device or the disk.
            while len(started) > (ahead if start + step < len(images) else 0):
                chunk = started.popleft()()
                faults += chunk.faults
                if not faults:
                    yield chunk.rows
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
        runner_of: Callable[[int], Runner],
        images: Images,
        pool: Executor,
        share: int,
        device: Callable[[], DevicePixels | None],
    ) -> None:
        self.extractions, self.stores, self.count = extractions, stores, len(images)
        self.keys = _keys(images, pool, share) if any(stores) else []
        self.rows = [extraction.new_rows(len(images)) for extraction in extractions]
        self.faults: list[str] = []
        needs: list[Needs] = [{} for _ in range(len(images))]
        self.runners = {}
        for which, (extraction, store) in enumerate(zip(extractions, stores, strict=True)):
            found = (
                store.read(self.keys, self.rows[which]) if store else np.zeros(len(images), bool)
            )
            if found.all():
                continue
            runner = self.runners[which] = runner_of(which)
            each = None if isinstance(runner, Batches) else partial(_row, extraction, runner)
            for index in np.flatnonzero(~found):
                needs[index][which] = extraction.preprocessing, each
        self.todo = [index for index, need in enumerate(needs) if need]
        jobs = [(images[index], needs[index]) for index in self.todo]
        self.decoding = Decoding(jobs, pool, share, device() if jobs else None)

    def finish(self, advance: Callable[[int], None], fill_to: int) -> "_Chunk":
        """Wait for the pool, run the batches, store what is new, and list unreadable images."""
        advance(self.count - len(self.todo))
        decoded = self.decoding.results(advance)
        self.faults = [result for result in decoded if isinstance(result, str)]
        pairs = zip(self.todo, decoded, strict=True)
        results = {index: result for index, result in pairs if not isinstance(result, str)}
        for which, runner in self.runners.items():
            new = [index for index, result in results.items() if which in result]
            if not new:
                continue
            arrays = [results[index][which] for index in new]
            if isinstance(runner, Batches):
                (outputs,) = runner([stack_squares(arrays)], fill_to)
                rows = _packed(self.extractions[which], outputs)
            else:
                rows = np.stack(arrays)
            self.rows[which][new] = rows
            if store := self.stores[which]:
                store.write([self.keys[index] for index in new], rows)
        return self


def _device_for(extractions: Sequence[Extraction]) -> Callable[[], DevicePixels | None]:
    """Return what finds the device for the pixels. A job that is all in the store never asks."""
    able = all(e.runs_in == "cuda" and e.preprocessing.only_resizes for e in extractions)
    return device_pixels if able else lambda: None


def _row(
    extraction: Extraction, run: Callable[[np.ndarray], np.ndarray], square: np.ndarray
) -> np.ndarray:
    return _packed(extraction, run(as_colour(square))[None])[0]


def _packed(extraction: Extraction, outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise InputError(
            f"{extraction.network.name} gave features that aren't finite. "
            "Check its weights, and turn mixed precision off if it is on."
        )
    return extraction.pack(outputs)


def _keys(images: Images, pool: Executor, share: int) -> list[str]:
    """A reference knows its key. Beside a device, the pool hashes the other kinds of image."""
    if share == 1 or isinstance(images[0], ImageRef):
        return _keys_of(images)
    parts = (images[i : i + _HASHED_TOGETHER] for i in range(0, len(images), _HASHED_TOGETHER))
    return list(chain.from_iterable(pool.map(_keys_of, parts)))


def _keys_of(images: Images) -> list[str]:
    return [store_key(image) for image in images]


def store_key(image: Any) -> str:
    """Return the key of an image's rows, even if it can't be read."""
    try:
        return image_key(image)
    except (InputError, OSError):
        # Reading it fails too, and lists it. If it has appeared by then, no other gets its row.
        return uuid.uuid4().hex
