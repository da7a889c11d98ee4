"""Each format of rows and columns as a `Frame`."""

import io
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.clean_text import clean_columns
from featurelab.datasets.tables.columns import as_text
from featurelab.datasets.tables.delimited import count_byte, text_rows
from featurelab.datasets.tables.factors import Cells
from featurelab.datasets.tables.files import (
    PARQUET,
    WORKBOOKS,
    Content,
    check_file,
    read_content,
    reading,
)
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.numbers import holds_numbers
from featurelab.datasets.tables.sheets import (
    Source,
    find_table,
    named_series,
    series_text,
    source_path,
)

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_GEO_STARTS = (b"!Series_", b"!Sample_", b"!series_matrix_table_begin")


def read_frame(source: Source, sheet: str | None, transpose: bool, notes: list[str]) -> Frame:
    """Read a table with a sample in each row; with `transpose`, from one in each column."""
    path = source_path(source)
    if hasattr(source, "columns"):
        frame = _from_pandas(path, source)
    elif path.suffix.lower() in PARQUET:
        frame = _read_parquet(path)
    else:
        content = read_content(path, sheet)
        start = content.buffer[:40].to_pybytes().removeprefix(b"\xef\xbb\xbf")
        if start.lstrip(b'"').startswith(_GEO_STARTS):
            return _read_geo(content, notes)
        frame = _read_arff(content) if content.suffix == ".arff" else _read(content, notes)
    return frame.transposed(notes) if transpose else frame


def _read(content: Content, notes: list[str]) -> Frame:
    if content.suffix not in WORKBOOKS and (clean := clean_columns(content)):
        names, columns = clean
        return Frame(content.path, names, columns, range(2, len(columns[0]) + 2))
    return Frame.from_rows(content.path, *find_table(content, notes))


def _from_pandas(path: Path, table: "DataFrame") -> Frame:
    # Numbers that came along when the rows were sorted or filtered may be their ids.
    telling = table.index.is_unique and list(table.index) != list(range(len(table)))
    named = named_series(table, with_index=telling)
    columns = [_from_series(series) for _, series in named]
    return Frame(path, [name for name, _ in named], columns, range(1, len(table) + 1), "row")


def _from_series(series: "Series") -> Cells:
    if series.dtype.kind in "iuf":
        return pa.array(
            series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
        )
    cells = pa.array(series_text(series), pa.string())
    return cells.dictionary_encode() if series.dtype.name == "category" else cells


def _from_arrow(column: pa.ChunkedArray) -> Cells:
    if holds_numbers(column):
        return column
    if column.type in (pa.string(), pa.large_string()):
        return column.cast(pa.string())
    cells = pa.array(as_text(column.to_pylist()), pa.string())
    return cells.dictionary_encode() if pa.types.is_dictionary(column.type) else cells


def _read_parquet(path: Path) -> Frame:
    from pyarrow import parquet

    check_file(path)
    with reading(path, "Export it again."), parquet.ParquetFile(path) as file:
        about = file.metadata
        limits.check_shape(path, (about.num_rows, about.num_columns), limits.MAX_CELLS)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.check_limit(path, size, limits.MAX_BYTES, "bytes once unpacked")
        table = file.read()
        columns = list(map(_from_arrow, table.columns))
    if not table.num_rows:
        raise InputError(f"{path} has no rows; add some.")
    names = ["index" if name.startswith("__index_level_") else name for name in table.column_names]
    return Frame(path, names, columns, range(1, len(table) + 1), "row")


def _read_arff(content: Content) -> Frame:
    """Read Weka's format, in which the target comes last and classes are declared."""
    import arff

    path = content.path
    with reading(path, "Mend it, or save it as CSV."):
        text = io.TextIOWrapper(pa.BufferReader(content.buffer), "utf-8-sig")
        relation = arff.load(text, return_type=arff.DENSE_GEN)
        names, kinds = zip(*relation["attributes"], strict=True)
        n_lines = count_byte(content, "\n") - len(names)  # Sparse rows are short.
        limits.check_shape(path, (n_lines, len(names)), limits.MAX_TEXT_CELLS)
        frame = Frame.from_rows(path, list(names), enumerate(map(as_text, relation["data"]), 1))
    columns = [
        column.dictionary_encode() if isinstance(kind, list) else column
        for column, kind in zip(frame.columns, kinds, strict=True)
    ]
    return Frame(path, frame.names, columns, frame.places, "row", usual_target=len(names) - 1)


def _read_geo(content: Content, notes: list[str]) -> Frame:
    """Read a GEO series matrix: probes in rows, under lines that describe the samples."""
    path, data = content.path, content.buffer.to_pybytes()
    data = data if b"\n" in data else data.replace(b"\r", b"\n")
    begin, end = (data.find(b"!series_matrix_table_" + mark) for mark in (b"begin", b"end"))
    if not 0 <= begin < end or data.count(b"\n", begin, end) < 3:
        raise InputError(
            f"{path} is a GEO series matrix that is cut off or has no values. Download it again; "
            "the counts of a sequencing series are in its supplementary files."
        )
    body = data[data.index(b"\n", begin) + 1 : data.rindex(b"\n", 0, end) + 1]
    frame = _read(content.holding(body), notes).transposed(notes)
    notes.append(Note("Read a GEO series matrix, with a sample in each column."))

    n_samples = len(frame.places)
    traits: dict[str, list[str]] = defaultdict(lambda: [""] * n_samples)
    # Descriptions are free text, and old ones are not always UTF-8.
    head = data[:begin].decode(errors="replace").splitlines()
    lines = [line for line in head if line.lstrip('"').startswith("!Sample_")]
    for _, (field, *cells) in text_rows(content.holding("\n".join(lines).encode())):
        for sample, cell in enumerate(cells[:n_samples]):
            if field.startswith("!Sample_characteristics") and cell:
                name, colon, value = cell.partition(":")
                traits[name.strip() if colon else "characteristics"][sample] = (
                    value if colon else cell
                )
            elif field.startswith(("!Sample_title", "!Sample_source_name")):
                traits[field.removeprefix("!Sample_")][sample] = cell
    return frame.described_by(list(traits), [pa.array(cells) for cells in traits.values()])
