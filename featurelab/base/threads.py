"""How many threads to use, and the pools that hold them."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache, lru_cache
from typing import Any

from featurelab.base.timed import TIMED_THREADS


def thread_count(n_jobs: int | None = None) -> int:
    """Resolve `n_jobs` as scikit-learn does, except that None means every free core.

    joblib's workers set `OMP_NUM_THREADS` to their share of the cores, so honouring it keeps an
    estimator nested in a parallel search from oversubscribing the machine.
    """
    if timed := TIMED_THREADS.get():
        return timed
    if n_jobs and n_jobs > 0:
        return n_jobs
    cores = _cores()
    if n_jobs is None:
        share = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(cores, int(share))) if share.isdigit() else cores
    return max(1, cores + 1 + n_jobs)


@cache
def _cores() -> int:
    """Count the cores that affinity and a container's quota leave."""
    from joblib import cpu_count

    return cpu_count()


def limit_threads(threads: int, api: str | None = None) -> AbstractContextManager[Any]:
    """Limit "blas", "openmp" or both, from this call on. OpenMP's limit is this thread's alone."""
    return _controller(len(sys.modules)).limit(limits=threads, user_api=api)


@lru_cache(maxsize=1)
def _controller(n_modules: int) -> Any:
    """Finding the libraries is slow, so do it again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def worker_threads(n_jobs: int | None = None, **options: Any) -> Iterator[ThreadPoolExecutor]:
    """Yield a thread a core. On an error or Ctrl-C, jobs that are still waiting are dropped."""
    pool = ThreadPoolExecutor(thread_count(n_jobs), **options)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def shared_pool(threads: int) -> ThreadPoolExecutor:
    """Return a pool that is kept, since starting threads takes longer than many of their jobs."""
    return _pool(threads, os.getpid())  # Threads don't survive a fork, so each process has its own.


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="featurelab")
