"""Sheets and Parquet files as named columns."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import some
from featurelab.datasets.tables.numbers import is_number
from featurelab.datasets.tables.sheets import read_sheet

_BLOCK_ROWS = 16


@dataclass
class Frame:
    """Columns of text or numbers, and how a message points to each row."""

    path: Path
    names: list[str]
    columns: list[np.ndarray]
    places: list[str]

    def where(self, column: int, row: int) -> str:
        """Name a cell."""
        return f"{self.path}, {self.places[row]}, {self.names[column]!r}"

    def text(self, column: int) -> list[str]:
        """Return a column as text."""
        return as_text(self.columns[column])

    def transposed(self, notes: list[str]) -> "Frame":
        """Swap rows and columns. The first column holds the new columns' names."""
        samples: list[int] = []
        others: list[int] = []
        for column in range(1, len(self.names)):
            cells = as_text(self.columns[column][:200])
            numeric = sum(is_number(cell) for cell in cells if cell)
            (samples if numeric >= sum(map(bool, cells)) / 2 else others).append(column)
        if others:
            notes.append(f"Left out columns of text: {some(self.names[i] for i in others)}.")
        if not samples:
            raise InputError(f"{self.path} has no column of numbers; leave out --transpose.")
        rows = [self.columns[i] for i in samples]
        if any(row.dtype.kind == "T" for row in rows):
            rows = [row.astype(StringDType(), copy=False) for row in rows]
        ids = [self.names[i] for i in samples]
        columns = [np.array(ids, dtype=StringDType()), *np.stack(rows, axis=1)]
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
        blocks.append(np.array([cells for _, cells in block], dtype=StringDType()))
    if not blocks:
        raise InputError(f"{path} has no rows under its header; add some.")
    return Frame(path, header, list(np.concatenate(blocks).T), places)


def as_text(values: np.ndarray) -> list[str]:
    """Return values as text: whole numbers without a fraction, and NaN as an empty string."""
    if values.dtype.kind == "f":
        return ["" if v != v else str(int(v) if v.is_integer() else v) for v in values.tolist()]
    return [(v.decode() if isinstance(v, bytes) else str(v)).strip() for v in values.tolist()]


def distinct_names(names: list[str], notes: list[str]) -> list[str]:
    """Number the repeats of a name, so that every feature can be told apart."""
    taken, seen, result = set(names), Counter[str](), []
    for name in names:
        unique = name
        while seen[name] and unique in taken:
            seen[name] += 1
            unique = f"{name} ({seen[name]})"
        seen[name] = seen[name] or 1
        taken.add(unique)
        result.append(unique)
    if repeated := [name for name, count in seen.items() if count > 1]:
        notes.append(f"Numbered the features that share a name: {some(repeated)}.")
    return result


def _read_parquet(path: Path) -> Frame:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            about = file.metadata
            limits.check_shape(path, (about.num_rows, about.num_columns), limits.MAX_CELLS)
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            limits.check_limit(path, size, limits.MAX_BYTES, "bytes once unpacked")
            table = file.read()
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Can't read {path}: {reason}. Export it again.") from error
    columns = []
    for column in table.columns:
        # Integers with gaps become floats, with NaN.
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            columns.append(column.to_numpy())
        else:
            cells = ["" if cell is None else str(cell).strip() for cell in column.to_pylist()]
            columns.append(np.array(cells, dtype=StringDType()))
    names = ["index" if name.startswith("__index_level_") else name for name in table.column_names]
    return Frame(path, names, columns, [f"row {row + 1}" for row in range(len(table))])
