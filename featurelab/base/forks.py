"""Jobs side by side in forked processes, for work that threads would take in turns.

A fork starts in milliseconds, with all that this process has imported and loaded, where a new
interpreter takes seconds. But it copies no threads, and so is safe only in a program that knows
what its threads are doing. The command is one; a user's own program may not be.
"""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from featurelab.base.threads import limit_threads, thread_count

Result = TypeVar("Result")

# Their threads, and a GPU, don't survive a fork.
_FRAMEWORKS = ("keras", "tensorflow", "jax", "torch")
_ALLOWED = ContextVar("forks_allowed", default=False)
_inherited_jobs: list[Callable[[], Any]] = []
# All the processes together may take about this much, so large studies go one fold at a time.
_MOST_BYTES = 2 * 2**30
_PROCESS_BYTES = 300 * 2**20
_BYTES_A_FEATURE = 32  # A fold's copies of its table: scaled, binned, and in double precision.
_KERNEL_ROWS, _BYTES_A_PAIR = 8000, 12  # An SVM's.


@contextmanager
def forks_allowed() -> Iterator[None]:
    """Let studies fork in this block."""
    token = _ALLOWED.set(True)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def fork_count(n_jobs: int, may_use_keras: bool) -> int:
    """Return how many processes may share so many jobs. 1 means that none may be forked.

    Once a framework is loaded, only jobs that never use it may be.
    """
    loaded = may_use_keras and any(name in sys.modules for name in _FRAMEWORKS)
    # On macOS the system's own libraries don't survive one, and Windows has none.
    usable = _ALLOWED.get() and sys.platform == "linux" and not loaded
    usable = usable and not multiprocessing.current_process().daemon
    return max(1, min(n_jobs, thread_count())) if usable else 1


def forks_for(n_rows: int, n_features: int, may_use_keras: bool) -> int:
    """Return how many processes may each fit models to a table of this size."""
    each = _BYTES_A_FEATURE * n_rows * n_features + _BYTES_A_PAIR * min(n_rows, _KERNEL_ROWS) ** 2
    return fork_count(_MOST_BYTES // (_PROCESS_BYTES + each), may_use_keras)


@contextmanager
def side_by_side(
    jobs: Sequence[Callable[[], Result]], processes: int
) -> Iterator[Iterator[tuple[int, Result]]]:
    """Start jobs in their order, and yield an iterator of each one's number and result as it ends.

    The processes share the cores, and none outlives the block. With one, the jobs run here.
    """
    if processes == 1:
        yield ((number, job()) for number, job in enumerate(jobs))
        return
    others = set(multiprocessing.active_children())
    # A fork is handed the jobs as they are, so only their results need to be pickled.
    arguments = jobs, max(1, thread_count() // processes)
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _settle, arguments)
    try:
        with warnings.catch_warnings():  # Of threads that these jobs don't use.
            warnings.filterwarnings("ignore", ".*fork")
            numbers = {pool.submit(_run, number): number for number in range(len(jobs))}
        yield ((numbers[future], future.result()) for future in as_completed(numbers))
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _settle(jobs: Sequence[Callable[[], Any]], threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the process that started this.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _ALLOWED.set(False)
    _inherited_jobs[:] = jobs
    os.environ["OMP_NUM_THREADS"] = str(threads)
    limit_threads(threads, "blas")
    limit_threads(1, "openmp")  # It would wait for ever for the parent's threads.


def _end_with_parent() -> None:
    """An orphan would work on for nobody, and keep the lock on its study's folder."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(number: int) -> Any:
    return _inherited_jobs[number]()
