"""Text with a separator between its cells: any such file by rows, and a clean one by columns."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import role_of
from featurelab.datasets.tables.files import Content

SAMPLE_ROWS = 50
TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
Row = tuple[int, list[str]]

_DELIMITERS = "\t;|,"  # A tie goes to the first, since commas also turn up inside numbers.
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')
# Surely a fraction, where 1.234 could be a thousand, 17.0 an id, and 1.10 a lesion's number.
_MEASUREMENT = re.compile(r"-?(0\.\d{3}|\d+\.\d{4,}|\d\.\d+[eE][-+]?\d+)")
_FLOAT, _TEXT = pa.float64(), pa.string()
_BLOCK_BYTES = 1 << 20


def text_rows(content: Content) -> Iterator[Row]:
    """Yield each row's line number and cells."""
    path, line = content.path, 1
    try:
        lines = _lines(content)
        sample = list(islice(lines, SAMPLE_ROWS))
        delimiter = _find_delimiter(sample)
        width = median_low([text.count(delimiter) + 1 for text in sample] or [0])
        length = content.data.count(b"\n") or content.data.count(b"\r")
        limits.check_shape(path, (length, width), limits.MAX_TEXT_CELLS)
        if _has_row_names(sample, delimiter):
            sample[0] = '""' + delimiter + sample[0]
        reader = csv.reader(chain(sample, lines), delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if reader.line_num > line and any(_swallows(c, delimiter, cells) for c in cells):
                raise csv.Error("a quote is opened and never closed")
            yield line, cells
            line = reader.line_num + 1
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or .xlsx.") from None
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; mend that line.") from None


def clean_columns(content: Content) -> tuple[list[str], list[pa.ChunkedArray]] | None:
    """Return the names and columns of a file with a header and then only whole rows, a line each.

    This is the fast path. It returns None for any file that needs `read_sheet` to tidy it.
    """
    try:
        return _clean_columns(content)
    except (UnicodeDecodeError, csv.Error, pa.ArrowInvalid):
        return None


def _clean_columns(content: Content) -> tuple[list[str], list[pa.ChunkedArray]] | None:
    data, start = content.data, list(islice(_lines(content), 3))
    if len(start) < 2:
        return None
    delimiter = _find_delimiter(start)
    names = next(csv.reader(start[:1], delimiter=delimiter), [])
    if start[1].count(delimiter) >= len(names) and _has_row_names(start, delimiter):
        names.insert(0, "")
    names = [" ".join(name.split()) for name in names]
    if len(names) < 2 or not all(names[1:]) or is_caption(names[0] or names[1]):
        return None
    if b'"' in data and f'{delimiter} "'.encode() in data:  # Arrow would keep these quotes.
        return None
    ending = data[-64:]
    n_rows = _count_lines(data) - ending[len(ending.rstrip()) :].count(b"\n")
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
    return (names, columns) if _only_data(names, columns) else None


def _read_columns(data: bytes, delimiter: str, kinds: list[pa.DataType], length: int) -> pa.Table:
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
            check_utf8=not data.isascii(),
        ),
    )


def is_caption(cell: str) -> bool:
    """Tell whether a row that starts with this cell is a caption or a comment."""
    return cell.endswith(":") or cell.startswith(("# ", "sep="))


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


def _count_lines(data: bytes) -> int:
    """Count line feeds, three times as fast as `bytes.count` does."""
    text = np.frombuffer(data, np.uint8)
    blocks = (text[start : start + _BLOCK_BYTES] for start in range(0, len(text), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _lines(content: Content) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content.data), "utf-8-sig", newline="")


def _find_delimiter(sample: list[str]) -> str:
    """Score each delimiter by the lines that it splits, and again by those that it splits alike."""
    if sample and _SPACED_NAMES.fullmatch(sample[0]):  # R's write.table, left to its defaults.
        return " "
    text = _QUOTED.sub("", "".join(sample))
    unquoted = text.splitlines()

    def score(delimiter: str) -> int:
        widths = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        return widths.total() + max(widths.values())

    if present := [delimiter for delimiter in _DELIMITERS if delimiter in text]:
        return max(present, key=score) if len(present) > 1 else present[0]
    # A bare list has spaces too, but not in a header of several words over rows of numbers.
    spaced = all(re.search(r" -?[\d.]+ ", f"{line} ") for line in unquoted[1:] if line)
    return " " if spaced and unquoted and unquoted[0].count(" ") > 1 else "\t"


def _has_row_names(sample: list[str], delimiter: str) -> bool:
    """Tell whether each row starts with a name that has no cell in the header, as R writes it."""
    header, *rows = [*filter(None, csv.reader(sample, delimiter=delimiter))] or [[]]
    if len(header) < 2 or not all(header) or {len(row) for row in rows} != {len(header) + 1}:
        return False
    if len({row[0] for row in rows}) < len(rows) or not any(row[-1] for row in rows):
        return False
    if sample[0].startswith('"') and sample[1].startswith('"'):
        return True
    # A decimal comma among commas adds a cell too, and a title can stand over a table.
    numbers = any(re.fullmatch(r"-?[\d.,]+", cell) for cell in rows[0][1:])
    named = not rows[0][0].lstrip("-").isdigit() and role_of(header[0]) in (None, "label")
    return numbers and (delimiter != "," or named)


def _swallows(cell: str, delimiter: str, cells: list[str]) -> bool:
    """Tell whether a cell holds whole rows, as it does after a stray quote."""
    lines = cell.splitlines()[1:]
    return bool(lines) and all(line.count(delimiter) >= max(1, len(cells) - 1) for line in lines)
