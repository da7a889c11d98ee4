"""The fast path for delimited text: a clean file goes through Arrow, straight into columns."""

import csv
import re
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from featurelab.datasets.tables import limits
from featurelab.datasets.tables.delimited import (
    TOTAL,
    count_byte,
    find_delimiter,
    has_row_names,
    is_caption,
    text_lines,
)
from featurelab.datasets.tables.files import Content

# Surely a fraction, where 1.234 could be a thousand, 17.0 an id, and 1.10 a lesion's number.
_MEASUREMENT = re.compile(r"-?(0\.\d{3}|\d+\.\d{4,}|\d\.\d+[eE][-+]?\d+)")
_FLOAT, _TEXT = pa.float64(), pa.string()
_BLOCK_BYTES = 1 << 20


def clean_columns(content: Content) -> tuple[list[str], list[pa.ChunkedArray]] | None:
    """Return the names and columns of a file with a header and then only whole rows, a line each.

    Returns None for any file that needs `find_table` to tidy it.
    """
    try:
        return _clean_columns(content)
    except (UnicodeDecodeError, csv.Error, pa.ArrowInvalid):
        return None


def _clean_columns(content: Content) -> tuple[list[str], list[pa.ChunkedArray]] | None:
    data, start = content.buffer, list(islice(text_lines(content), 3))
    if len(start) < 2:
        return None
    delimiter = find_delimiter(start)
    names = next(csv.reader(start[:1], delimiter=delimiter), [])
    if start[1].count(delimiter) >= len(names) and has_row_names(start, delimiter):
        names.insert(0, "")
    names = [" ".join(name.split()) for name in names]
    if f'{delimiter} "' in start[0] or len(names) < 2:
        return None
    if not all(names[1:]) or is_caption(names[0] or names[1]):
        return None
    ending = data[-64:].to_pybytes()
    n_rows = count_byte(content, "\n") - ending[len(ending.rstrip()) :].count(b"\n")
    limits.check_shape(content.path, (n_rows, len(names)), limits.MAX_TEXT_CELLS)
    first = next(csv.reader(start[1:2], delimiter=delimiter), [])
    if len(first) != len(names):
        return None
    kinds = [
        _FLOAT if _MEASUREMENT.fullmatch(cell) and name[-2:].lower() != "id" else _TEXT
        for name, cell in zip(names, first, strict=True)
    ]
    try:
        table = _read_columns(data, delimiter, kinds, len(start[1]))
    except pa.ArrowInvalid:  # As text, an odd cell can be cleaned or named.
        table = _read_columns(data, delimiter, [_TEXT] * len(names), len(start[1]))
    if not 0 < table.num_rows == n_rows:
        return None
    columns = table.columns
    clean = _only_data(names, columns) and not _keeps_quotes(data, delimiter, columns)
    return (names, columns) if clean else None


def _read_columns(
    data: pa.Buffer, delimiter: str, kinds: list[pa.DataType], length: int
) -> pa.Table:
    keys = list(map(str, range(len(kinds))))
    # A block holds many lines of this length, since each costs something for every column.
    block = min(max(_BLOCK_BYTES, 512 * length), 1 << 30)
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        arrow_csv.ReadOptions(
            use_threads=len(data) > block, block_size=block, skip_rows=1, column_names=keys
        ),
        arrow_csv.ParseOptions(delimiter=delimiter),
        arrow_csv.ConvertOptions(
            column_types=dict(zip(keys, kinds, strict=True)),
            null_values=["", "NA"],
            strings_can_be_null=True,
        ),
    )


def _only_data(names: list[str], columns: list[pa.ChunkedArray]) -> bool:
    """Tell by the outer columns that there is no margin, total, empty row or second header."""
    first, last = columns[0], columns[-1]
    if TOTAL.fullmatch(str(first[-1].as_py()).strip()):
        return False
    if first.null_count and (
        not names[0] or pc.any(pc.and_(first.is_null(), last.is_null())).as_py()
    ):
        return False
    # A header among the rows would have kept any column from being read as numbers.
    if _FLOAT in (column.type for column in columns):
        return True
    return not pc.any(pc.match_substring(last, names[-1])).as_py() or not any(
        (a or "").strip() == names[0] and (b or "").strip() == names[-1]
        for a, b in zip(first.to_pylist(), last.to_pylist(), strict=True)
    )


def _keeps_quotes(data: pa.Buffer, delimiter: str, columns: list[pa.ChunkedArray]) -> bool:
    """Tell whether a cell has a space before its quotes, which Arrow then takes for its text."""
    if len(data) > _BLOCK_BYTES:  # Most of a large file is numbers, which have no quotes.
        chunks = (chunk for column in columns if column.type == _TEXT for chunk in column.chunks)
        if not any(b'"' in bytes(chunk.buffers()[2] or b"") for chunk in chunks):
            return False
    return f'{delimiter} "'.encode() in data.to_pybytes()
