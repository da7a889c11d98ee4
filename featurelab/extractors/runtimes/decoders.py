"""Who decodes the images: threads, or beside a GPU, processes for the formats that need them."""

import multiprocessing
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from featurelab.base.threads import thread_count, worker_threads
from featurelab.datasets.scans.pixels import jpeg_name, read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing

_MANY_CORES = 4
_MANY_IMAGES = 1000  # Enough to repay starting the processes.
_IMAGES_A_TASK = 8
_IDLE_SECONDS = 60


@contextmanager
def decoders(
    images: Sequence[Any] | np.ndarray, n_jobs: int | None, only_decoding: bool
) -> Iterator[tuple[Executor, int]]:
    """Yield a pool, and how many images to give it at a time.

    The readers of most formats hold the interpreter's lock so long that over four threads gain
    nothing. JPEG's doesn't, and slices stay with threads too, which share one decoded volume.
    """
    cores = thread_count(n_jobs)
    worth_it = only_decoding and cores > _MANY_CORES and len(images) >= _MANY_IMAGES
    # A daemon, such as a Dask worker, may not start processes.
    if (
        worth_it
        and all(map(_is_slow_file, images))
        and not multiprocessing.current_process().daemon
    ):
        try:
            yield _processes(cores, os.getpid(), Path.cwd()), _IMAGES_A_TASK
        except BrokenExecutor:
            _processes.cache_clear()
            raise
    else:
        with worker_threads(n_jobs) as pool:
            yield pool, _IMAGES_A_TASK if only_decoding else 1


def read_square(image: Any, steps: Preprocessing) -> np.ndarray:
    """Read and preprocess an image."""
    return steps.apply(read_pixels(image))


def _is_slow_file(image: Any) -> bool:
    is_slice = isinstance(getattr(image, "index", None), int)
    return not (isinstance(image, np.ndarray) or is_slice or jpeg_name(image))


@cache
def _processes(count: int, process: int, folder: Path) -> Executor:
    """Keep a pool for each process and working folder, against which paths are resolved."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=signal.signal,  # Ctrl-C is for the process that started them.
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"OMP_NUM_THREADS": "1"},
    )
