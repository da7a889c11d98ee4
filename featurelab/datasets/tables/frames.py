"""A table as named columns, whatever it was read from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.datasets.tables.columns import as_text, role_of, some
from featurelab.datasets.tables.delimited import Row
from featurelab.datasets.tables.factors import Cells, Factor, factorize
from featurelab.datasets.tables.numbers import is_number
from featurelab.datasets.tables.tall import TALL_ROWS, map_tall

_BLOCK_CELLS = 200_000


@dataclass
class Frame:
    """Columns of text or numbers.

    Attributes
    ----------
    places, unit
        How a message points to each row, as in "line 7".
    n_measured : int or None
        The columns from this one on only describe the samples, and are never features.
    usual_target : int or None
        The column that the format makes the target, where none is named like one.
    """

    path: Path
    names: list[str]
    columns: list[Cells]
    places: Sequence[object]
    unit: str = "line"
    n_measured: int | None = None
    usual_target: int | None = None
    _factors: dict[int, Factor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_rows(cls, path: Path, names: list[str], rows: Iterator[Row]) -> "Frame":
        """Gather rows of text, each with a cell for every name."""
        lines, blocks = [], []
        # Packed a block at a time, since Python's own strings take several times the memory.
        while block := list(islice(rows, 1 + _BLOCK_CELLS // len(names))):
            lines += [line for line, _ in block]
            blocks.append(pa.array([cell for _, cells in block for cell in cells], pa.string()))
        if not blocks:
            raise InputError(f"{path} has no rows under its header; add some.")
        return cls(path, names, _columns(pa.chunked_array(blocks), len(names)), lines)

    @cached_property
    def roles(self) -> list[str | None]:
        """What each column's name says that it holds."""
        return list(map(role_of, self.names))

    def place(self, row: int) -> str:
        """Name a row."""
        return f"{self.unit} {self.places[row]!r}"

    def where(self, column: int, row: int) -> str:
        """Name a cell."""
        return f"{self.path}, {self.place(row)}, {self.names[column]!r}"

    def text(self, column: int, n_rows: int | None = None) -> list[str]:
        """Return a column, or its first rows, as text."""
        return as_text(self.columns[column][:n_rows].to_pylist())

    def factor(self, column: int) -> Factor:
        """Return a column's levels."""
        if column not in self._factors:
            self._factors[column] = factorize(self.columns[column])
        return self._factors[column]

    def factor_ahead(self) -> None:
        """Find the levels of a tall table's ids, labels and words all at once, on every core."""
        if len(self.places) < TALL_ROWS:
            return
        firsts = {
            column: cells[0].as_py() or ""
            for column, cells in enumerate(self.columns)
            if pa.types.is_string(cells.type)
        }
        likely = [
            column
            for column, first in firsts.items()
            if not is_number(first) or (self.roles[column] and first.isdecimal())
        ]
        map_tall(self.factor, likely, len(self.places))

    def take(self, rows: np.ndarray) -> "Frame":
        """Return these rows."""
        columns = pa.table(self.columns, self.names).take(rows).columns if self.columns else []
        return replace(self, columns=columns, places=[self.places[row] for row in rows])

    def described_by(self, names: list[str], columns: list[Cells]) -> "Frame":
        """Return a copy with more columns, which are never features."""
        n_measured = len(self.names) if self.n_measured is None else self.n_measured
        return replace(
            self, names=self.names + names, columns=self.columns + columns, n_measured=n_measured
        )

    def transposed(self, notes: list[str]) -> "Frame":
        """Swap rows and columns. The first column holds the new columns' names."""
        samples = [i for i in range(1, len(self.names)) if _mostly_numbers(self.text(i, 200))]
        if others := sorted(set(range(1, len(self.names))) - set(samples)):
            left_out = some(self.names[i] for i in others)
            notes.append(Note("Left out columns of text.", f"They are {left_out}."))
        if not samples:
            raise InputError(f"{self.path} has no column of numbers; leave out --transpose.")
        rows = [self.columns[i] for i in samples]
        if len({row.type for row in rows}) > 1:
            rows = [row.cast(pa.string()) for row in rows]
        cells = pa.chunked_array([part for row in rows for part in getattr(row, "chunks", [row])])
        ids = [self.names[i] for i in samples]
        columns = [pa.array(ids), *_columns(cells, len(self.places))]
        return Frame(self.path, ["sample id", *self.text(0)], columns, ids, "column")


def distinct_names(names: list[str], notes: list[str]) -> list[str]:
    """Name each blank by its place and number each repeat, so that columns can be told apart."""
    names = [name or f"column {place}" for place, name in enumerate(names, 1)]
    if len(set(names)) == len(names):
        return names
    given, distinct = set(names), dict[str, None]()
    numbers = {name: count(2) for name in repeated_names(names)}
    for name in names:
        unique = name
        while unique in distinct or (unique != name and unique in given):
            unique = f"{name} ({next(numbers[name])})"
        distinct[unique] = None
    notes.append(Note(f"Numbered the columns that share a name: {some(numbers)}."))
    return list(distinct)


def repeated_names(names: list[str]) -> list[str]:
    """Return the names that several columns have."""
    return [name for name, times in Counter(names).items() if name and times > 1]


def _columns(cells: pa.ChunkedArray, width: int) -> list[Cells]:
    """Part cells that run row after row into columns."""
    if pa.types.is_string(cells.type) and cells.nbytes >= 2**31:
        cells = cells.cast(pa.large_string())
    height = len(cells) // width
    order = np.arange(len(cells), dtype=np.int32).reshape(height, width).T.ravel()
    by_column = cells.combine_chunks().take(order)
    return [by_column.slice(start, height) for start in range(0, len(cells), height)]


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, filter(None, cells))) >= sum(map(bool, cells)) / 2
