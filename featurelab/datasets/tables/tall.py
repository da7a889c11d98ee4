"""Work on whole columns, shared between threads where a table is tall enough to gain by it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from featurelab.base.threads import shared_pool, thread_count

TALL_ROWS = 20_000
_BLOCK_CELLS = 2**17  # They stay in the processor's cache while each column is written.

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_tall(job: Callable[[Item], Result], items: Iterable[Item], n_rows: int) -> list[Result]:
    """Apply a job to each item. Arrow and NumPy let other threads run meanwhile."""
    if n_rows < TALL_ROWS or thread_count() == 1:
        return list(map(job, items))
    return list(shared_pool(thread_count()).map(job, items))


def stack_by_column(columns: Sequence[np.ndarray], n_rows: int, dtype: DTypeLike) -> np.ndarray:
    """Return a matrix in which each column lies in one piece."""
    if n_rows < TALL_ROWS:
        return np.array(columns, dtype).reshape(-1, n_rows).T
    X = np.empty((n_rows, len(columns)), dtype, order="F")
    map_tall(lambda place: np.copyto(X[:, place], columns[place]), range(len(columns)), n_rows)
    return X


def stack_by_row(
    columns: Sequence[np.ndarray] | np.ndarray, n_rows: int, dtype: DTypeLike
) -> np.ndarray:
    """Return a matrix in which each row lies in one piece."""
    if n_rows < TALL_ROWS:
        return np.ascontiguousarray(np.asarray(columns, dtype).T)
    X, size = np.empty((n_rows, len(columns)), dtype), max(1024, _BLOCK_CELLS // len(columns))

    def fill(start: int) -> None:
        for place, column in enumerate(columns):
            X[start : start + size, place] = column[start : start + size]

    map_tall(fill, range(0, n_rows, size), n_rows)
    return X
