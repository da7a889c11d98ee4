"""Work that joblib's active backend spreads: over processes, or over a Dask cluster."""

import threading
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs, parallel_config
from sklearn.utils import _safe_indexing, gen_batches
from sklearn.utils.parallel import Parallel, delayed

from featurelab.base.errors import InputError

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_NO_WORKER_SECONDS = 25
_IMAGES_A_TASK = 256


def run_jobs(
    jobs: Iterable[Callable[[], Result]], n_jobs: int | None = None
) -> Iterator[tuple[int, Result]]:
    """Run jobs, and yield each one's number and result as it finishes."""
    run = Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    nested = effective_n_jobs(n_jobs) > 1
    return run(delayed(_Numbered(number, job, nested))() for number, job in enumerate(jobs))


class _Numbered:
    """A job that holds its own data.

    The Dask backend would scatter large arguments, and scattered data dies with its worker. Data
    inside the callable stays with the scheduler, which can then run the job again elsewhere.
    """

    def __init__(self, number: int, job: Callable[[], Any], nested: bool) -> None:
        self.number, self.job, self.nested, self.__name__ = number, job, nested, "featurelab"

    def __call__(self) -> tuple[int, Any]:
        # A FeatureUnion inside the job would otherwise scatter its data over the cluster.
        with parallel_config("threading", n_jobs=1) if self.nested else nullcontext():
            return self.number, self.job()


def transform_in_parts(extractor: Any, images: Any) -> np.ndarray:
    """Transform images with a fitted extractor, in parts if a backend has been configured."""
    if effective_n_jobs(None) == 1:
        return extractor.transform(images)
    parts = (_safe_indexing(images, rows) for rows in gen_batches(len(images), _IMAGES_A_TASK))
    done = dict(run_jobs(partial(extractor.transform, part) for part in parts))
    return np.vstack([done[number] for number in sorted(done)])


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at `address`, or with None keep it here."""
    if address is None:
        yield
        return
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}; give its address, as in tcp://HOST:8786."
        ) from None
    lost, finished = threading.Event(), threading.Event()
    threading.Thread(target=_watch, args=(client, lost, finished), daemon=True).start()
    try:
        with parallel_config(backend=_dask_backend(client)):
            yield
    except (Exception, CancelledError) as error:
        if lost.is_set() or not _has_workers(client):
            raise InputError(
                f"The Dask scheduler at {address} has stopped, or has no worker left. Start them "
                "again and repeat the command; finished work is kept."
            ) from error
        raise
    finally:
        finished.set()
        with suppress(OSError):
            client.close(timeout=_CONNECT_SECONDS)


def _dask_backend(client: Any) -> Any:
    from joblib._dask import DaskDistributedBackend

    class Remote(DaskDistributedBackend):
        def effective_n_jobs(self, n_jobs: int | None) -> int:
            """Count at least two, or joblib would keep the work from a worker with one thread."""
            return max(2, super().effective_n_jobs(n_jobs))

    return Remote(client=client)


def _watch(client: Any, lost: threading.Event, finished: threading.Event) -> None:
    """Close a client whose cluster is gone, since Dask would wait for a worker for ever."""
    last_seen = time.monotonic()
    while not finished.wait(1):
        if _has_workers(client):
            last_seen = time.monotonic()
        elif client.status == "closed" or time.monotonic() - last_seen > _NO_WORKER_SECONDS:
            lost.set()
            client.close(timeout=_CONNECT_SECONDS)
            return


def _has_workers(client: Any) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads())
    except (OSError, RuntimeError, AttributeError):
        return False
