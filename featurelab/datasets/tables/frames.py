"""Sheets and Parquet files as named columns."""

from collections import Counter
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import as_text, some
from featurelab.datasets.tables.files import reading
from featurelab.datasets.tables.numbers import is_number
from featurelab.datasets.tables.sheets import read_sheet

_BLOCK_ROWS = 256


@dataclass
class Frame:
    """Columns of text or numbers, and how a message points to each row."""

    path: Path
    names: list[str]
    columns: list[pa.Array]
    places: list[str]

    def where(self, column: int, row: int) -> str:
        """Name a cell."""
        return f"{self.path}, {self.places[row]}, {self.names[column]!r}"

    def text(self, column: int) -> list[str]:
        """Return a column as text."""
        return as_text(self.columns[column].to_pylist())

    def transposed(self, notes: list[str]) -> "Frame":
        """Swap rows and columns. The first column holds the new columns' names."""
        samples = [i for i in range(1, len(self.names)) if _mostly_numbers(self.columns[i])]
        if others := sorted(set(range(1, len(self.names))) - set(samples)):
            notes.append(f"Left out columns of text: {some(self.names[i] for i in others)}.")
        if not samples:
            raise InputError(f"{self.path} has no column of numbers; leave out --transpose.")
        ids = [self.names[i] for i in samples]
        cells = pa.concat_arrays([self.columns[i].cast(pa.string()) for i in samples])
        columns = [pa.array(ids), *_columns(cells, len(self.places))]
        return Frame(self.path, ["", *self.text(0)], columns, [f"column {id!r}" for id in ids])


def read_frame(path: Path, sheet: str | None, notes: list[str]) -> Frame:
    """Read a CSV, TSV, Excel or Parquet file."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _read_parquet(path)
    header, rows = read_sheet(path, sheet, notes)
    places, blocks = [], []
    # Packed a block at a time, since Python's own strings take several times the memory.
    while block := list(islice(rows, _BLOCK_ROWS)):
        places += [f"line {line}" for line, _ in block]
        blocks.append(pa.array([cell for _, cells in block for cell in cells]))
    if not blocks:
        raise InputError(f"{path} has no rows under its header; add some.")
    return Frame(path, header, _columns(pa.concat_arrays(blocks), len(header)), places)


def distinct_names(names: list[str], notes: list[str]) -> list[str]:
    """Number the repeats of a name, so that every feature can be told apart."""
    given, distinct = Counter(names), dict[str, None]()
    for name in names:
        numbered = (f"{name} ({number})" for number in count(2))
        free = (other for other in numbered if other not in given and other not in distinct)
        distinct[next(free) if name in distinct else name] = None
    if repeated := [name for name in given if given[name] > 1]:
        notes.append(f"Numbered the features that share a name: {some(repeated)}.")
    return list(distinct)


def _columns(cells: pa.Array, width: int) -> list[pa.Array]:
    """Part cells that run row after row into columns."""
    return [cells.take(np.arange(first, len(cells), width)) for first in range(width)]


def _mostly_numbers(column: pa.Array) -> bool:
    cells = list(filter(None, as_text(column[:200].to_pylist())))
    return sum(map(is_number, cells)) >= len(cells) / 2


def _read_parquet(path: Path) -> Frame:
    from pyarrow import parquet

    with reading(path, "Export it again."), parquet.ParquetFile(path) as file:
        about = file.metadata
        limits.check_shape(path, (about.num_rows, about.num_columns), limits.MAX_CELLS)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check_limit(path, size, limits.MAX_BYTES, "bytes once unpacked")
        table = file.read()
    names = ["index" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [column.combine_chunks() for column in table.columns]
    return Frame(path, names, columns, [f"row {row + 1}" for row in range(len(table))])
