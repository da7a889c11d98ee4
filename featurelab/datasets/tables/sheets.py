"""Text files, workbooks and data frames as rows of text, for label sheets and tables alike."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import as_text
from featurelab.datasets.tables.delimited import SAMPLE_ROWS, TOTAL, Row, is_caption, text_rows
from featurelab.datasets.tables.files import WORKBOOKS, Content, read_content

if TYPE_CHECKING:
    from pandas import DataFrame, Series

Source: TypeAlias = "str | Path | DataFrame"


class Sheet(NamedTuple):
    """A header, and an iterator of (line number, cells) with one cell for each of its columns."""

    header: list[str]
    rows: Iterator[Row]


def source_path(source: Source) -> Path:
    """Return a file's path, or the words by which messages name a data frame."""
    if hasattr(source, "columns"):
        return Path("the data frame")
    if not isinstance(source, str | PathLike):
        raise InputError(f"A table is a path or a pandas DataFrame, not {type(source).__name__}.")
    return (source if isinstance(source, Path) else Path(source)).expanduser()


def named_series(frame: "DataFrame", with_index: bool) -> list[tuple[str, "Series"]]:
    """Return a data frame's columns, after its index if that has a name or text, or is wanted."""
    if frame.empty:
        raise InputError("The data frame has no rows or no columns; give a table with both.")
    index = [
        (name or "", frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name not in frame.columns and (with_index or name or frame.index.dtype.kind not in "iu")
    ]
    return [(" ".join(str(name).split()), series) for name, series in [*index, *frame.items()]]


def series_text(series: "Series") -> list[str]:
    """Return a data frame's column as text, with an empty string for any kind of gap."""
    return as_text(series.astype(object).where(series.notna(), None))


def read_sheet(source: Source, sheet: str | None, notes: list[str]) -> Sheet:
    """Read a text file, a workbook or a data frame, whose rows are numbered from 1.

    Cells stay text, so that an id such as ``007`` survives.
    """
    if not hasattr(source, "columns"):
        return find_table(read_content(source_path(source), sheet), notes)
    named = named_series(source, with_index=False)
    rows = zip(*(series_text(series) for _, series in named), strict=True)
    return Sheet([name for name, _ in named], enumerate(map(list, rows), 1))


def find_table(content: Content, notes: list[str]) -> Sheet:
    """Find the table in a file, past any titles, empty rows and empty margins."""
    path = content.path
    if content.suffix in WORKBOOKS:
        from featurelab.datasets.tables.workbooks import workbook_rows  # Slow to import.

        lines: Iterable[Row] = enumerate(workbook_rows(content), 1)
    else:
        lines = text_rows(content)
    stripped = ((line, list(map(str.strip, cells))) for line, cells in lines)
    rows = (row for row in stripped if any(row[1]))
    sample = list(islice(rows, SAMPLE_ROWS))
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
        # A row of numbers that is wider than the header has a fault, which `_body` reports.
        names_follow = not any(cell.lstrip("-").isdigit() for cell in sample[index + 1])
        short = last < _filled(sample[index + 1])[1] and names_follow
        if not (narrow or is_caption(cells[first]) or (short and _are_names(sample[index + 1 :]))):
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
        public = f"Only the table's last row, line {line}, lacks cells; is it cut off?"
        notes.append(Caution(public, f"The file is {path.name}."))


def _without_total(path: Path, rows: Iterator[Row], notes: list[str]) -> Iterator[Row]:
    """Drop a last row of totals. If an earlier row starts alike, the word is data."""
    last, totals = None, 0
    for row in rows:
        if last:
            yield last
        last, totals = row, totals + bool(TOTAL.fullmatch(row[1][0]))
    if last and totals == 1 and TOTAL.fullmatch(last[1][0]):
        public = f"Left out line {last[0]}, as a row of totals."
        notes.append(Note(public, f"The file is {path.name}."))
    elif last:
        yield last
