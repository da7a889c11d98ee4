"""A thread pool for kernels that release the GIL."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from featurelab.base.threads import limit_threads, shared_pool

Result = TypeVar("Result")


def serial_blas() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, so that its rounding doesn't depend on the number of cores."""
    return limit_threads(1, "blas")


def map_threads(job: Callable[[Any], Result], items: Sequence[Any], threads: int) -> list[Result]:
    """Map `job` over `items` on threads. A job must itself run on one thread."""
    if threads == 1 or len(items) < 2:
        return [job(item) for item in items]
    return list(shared_pool(threads).map(job, items))


def blocks(length: int, size: int) -> list[slice]:
    """Cut a range into slices of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def shares(length: int, threads: int) -> list[slice]:
    """Cut a range into one slice a thread."""
    return blocks(length, max(1, -(-length // threads)))
