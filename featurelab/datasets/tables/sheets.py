"""CSV, TSV and Excel files as rows of text, for label sheets and feature tables alike."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits, workbooks
from featurelab.datasets.tables.files import reading

_DELIMITERS = "\t;|,"  # A tie goes to the first, since commas also turn up inside numbers.
_SAMPLE_ROWS = 50
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)

Row = tuple[int, list[str]]


class Sheet(NamedTuple):
    """A header, and an iterator of (line number, cells) with one cell for each of its columns."""

    header: list[str]
    rows: Iterator[Row]


def read_sheet(path: Path, sheet: str | None, notes: list[str]) -> Sheet:
    """Find the table in a file, past any titles, empty rows and empty margins.

    Cells stay text, so that an id such as ``007`` survives.
    """
    suffix = path.suffix.lower()
    if suffix in (".gz", ".bz2", ".xz", ".zst", ".zip"):
        raise InputError(f"{path} is a {suffix} archive, which isn't read; unpack it first.")
    if suffix in workbooks.SUFFIXES:
        lines: Iterable[Row] = enumerate(workbooks.workbook_rows(path, sheet), 1)
    elif sheet:
        raise InputError(f"{path} is not an Excel file, so it has no {sheet!r}; leave --sheet out.")
    else:
        lines = _text_rows(path)
    stripped = ((line, list(map(str.strip, cells))) for line, cells in lines)
    rows = (row for row in stripped if any(row[1]))
    sample = list(islice(rows, _SAMPLE_ROWS))
    start = _find_header([cells for _, cells in sample])
    if len(sample) < start + 2:
        raise InputError(f"{path} has no rows under a header; give column names, then the rows.")

    header = sample[start][1]
    used = [i for _, cells in sample[start:] for i in _filled(cells) if i < len(header)]
    margin, end = min(used), max(used) + 1
    body = _body(path, chain(sample[start + 1 :], rows), header[:end], margin, notes)
    names = [" ".join(name.split()) for name in header[margin:end]]
    return Sheet(names, _without_total(path, body, notes) if len(names) > 1 else body)


def _filled(cells: list[str]) -> list[int]:
    """Return the first and last places that hold something."""
    places = [index for index, cell in enumerate(cells) if cell]
    return [places[0], places[-1]]


def _find_header(sample: list[list[str]]) -> int:
    """Skip titles and comments: rows that are narrower than the table under them."""
    counts = [sum(map(bool, cells)) for cells in sample]
    for index, cells in enumerate(sample[:-1]):
        first, last = _filled(cells)
        below = sorted(counts[index + 1 :])[(len(counts) - index - 1) * 3 // 4]
        narrow = counts[index] <= below / 2 and (first, last) != (1, 1)
        caption = cells[first].endswith(":") or cells[first].startswith(("# ", "sep="))
        # A row of numbers that is wider than the header has a fault, which `_body` reports.
        names_follow = not any(cell.lstrip("-").isdigit() for cell in sample[index + 1])
        short = last < _filled(sample[index + 1])[1] and names_follow
        if not (narrow or caption or (short and _are_names(sample[index + 1 :]))):
            return index
    return max(len(sample) - 1, 0)


def _are_names(rows: list[list[str]]) -> bool:
    """Tell whether no cell of the first row is a number, or comes again in its column."""
    numbers = any(re.fullmatch(r"[-+\d.,eE]*\d", cell) for cell in rows[0])
    again = any(a and a == b for row in rows[1:] for a, b in zip(rows[0], row, strict=False))
    return not numbers and not again


def _body(
    path: Path, rows: Iterable[Row], header: list[str], margin: int, notes: list[str]
) -> Iterator[Row]:
    width = len(header)
    # Joined files repeat their header. In a bare list, or among numbers, a repeat is data.
    repeatable = width > 1 and not "".join(header).isdigit()
    first_short, line = None, 0
    for count, (line, cells) in enumerate(rows, 1):
        limits.check_shape(path, (count, width), limits.MAX_TEXT_CELLS)
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {line} has {_filled(cells)[1] + 1} cells under {width} column "
                "names; name every column, and put quotes around values that hold the separator."
            )
        if len(cells) < width:
            first_short = first_short or line
        cells = cells[:width] + [""] * (width - len(cells))
        if not (repeatable and cells == header):
            yield line, cells[margin:]
    if first_short == line:
        notes.append(f"Only the last row of {path.name}, line {line}, lacks cells; is it cut off?")


def _without_total(path: Path, rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    """Drop a last row of totals. If an earlier row starts alike, the word is data."""
    last, totals = None, 0
    for row in rows:
        if last:
            yield last
        last, totals = row, totals + bool(_TOTAL.fullmatch(row[1][0]))
    if last and totals == 1 and _TOTAL.fullmatch(last[1][0]):
        notes.append(f"Left out line {last[0]} of {path.name}, as a row of totals.")
    elif last:
        yield last


def _text_rows(path: Path) -> Iterator[Row]:
    with reading(path, "Save it as 'CSV UTF-8' or .xlsx."):
        limits.check_limit(path, path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes")
        content = path.read_bytes()
        file = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")
        sample = list(islice(file, _SAMPLE_ROWS))
        delimiter = max(_DELIMITERS, key=lambda mark: _fit(sample, mark))
        width = median_low([text.count(delimiter) + 1 for text in sample] or [0])
        length = content.count(b"\n") or content.count(b"\r")
        limits.check_shape(path, (length, width), limits.MAX_TEXT_CELLS)
        reader = csv.reader(chain(sample, file), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for cells in reader:
            if reader.line_num > line and any(_swallows(c, delimiter, cells) for c in cells):
                raise InputError(f"{path}, line {line}: a quote is never closed; mend that line.")
            yield line, cells
            line = reader.line_num + 1


def _swallows(cell: str, delimiter: str, cells: list[str]) -> bool:
    """Tell whether a cell holds whole rows, as it does after a stray quote."""
    lines = cell.splitlines()[1:]
    return bool(lines) and all(line.count(delimiter) >= max(1, len(cells) - 1) for line in lines)


def _fit(lines: list[str], delimiter: str) -> int:
    """Score a delimiter by the lines that it splits, and again by those that it splits alike."""
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines)).splitlines()
    widths = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
    return widths.total() + max(widths.values(), default=0)
