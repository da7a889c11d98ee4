"""Sets of rows that grow by joining."""

from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np


class DisjointSets:
    """Disjoint sets of rows, each known by its lowest row.

    The search asks after every batch which rows are already joined. SciPy's
    `connected_components` would start afresh each time, and takes long to import.
    """

    def __init__(self, size: int) -> None:
        self._parent = np.arange(size)

    @classmethod
    def sharing(cls, *columns: Iterable[Hashable]) -> Self:
        """Return the sets of rows that share a value in any column. "" matches nothing."""
        firsts = [first_rows(column) for column in columns]
        sets = cls(len(firsts[0]))
        for first in firsts:
            sets.join(np.arange(len(first)), first)
        return sets

    @classmethod
    def linking(cls, pairs: np.ndarray, size: int) -> Self:
        """Return the sets of `size` rows that pairs of them, in two columns, link."""
        sets = cls(size)
        sets.join(*pairs.T)
        return sets

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Return the set of each row."""
        roots = self._parent[rows]
        while not np.array_equal(above := self._parent[roots], roots):
            roots = above
        self._parent[rows] = roots
        return roots

    def labels(self) -> np.ndarray:
        """Return the set of every row."""
        return self.find(np.arange(len(self._parent)))

    def count(self) -> int:
        """Return the number of sets."""
        return len(np.unique(self.labels()))

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        """Merge the sets of `first[i]` and `second[i]`, for every i."""
        while len(first):
            first, second = self.find(first), self.find(second)
            apart = first != second
            first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
            np.minimum.at(self._parent, first, second)


def first_rows(values: Iterable[Hashable]) -> np.ndarray:
    """Return, for each value, the row where it first occurs. An empty string matches nothing."""
    first: dict[Hashable, int] = {}
    return np.array([row if v == "" else first.setdefault(v, row) for row, v in enumerate(values)])


def ranks(ordered: np.ndarray) -> np.ndarray:
    """Number the items of each run of equal values in a sorted array, from 0."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
