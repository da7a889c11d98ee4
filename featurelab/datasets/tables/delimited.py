"""Text with a separator between its cells, as rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median_low

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import role_of
from featurelab.datasets.tables.files import Content

SAMPLE_ROWS = 50
TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
Row = tuple[int, list[str]]

_BLOCK_BYTES = 1 << 19
_DELIMITERS = "\t;|,"  # A tie goes to the first, since commas also turn up inside numbers.
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_NAMES = re.compile(r'"[^"]*"( "[^"]*")+\s*')


def text_rows(content: Content) -> Iterator[Row]:
    """Yield each row's line number and cells."""
    path, line = content.path, 1
    try:
        lines = text_lines(content)
        sample = list(islice(lines, SAMPLE_ROWS))
        delimiter = find_delimiter(sample)
        width = median_low([text.count(delimiter) + 1 for text in sample] or [0])
        length = count_byte(content, "\n") or count_byte(content, "\r")
        limits.check_shape(path, (length, width), limits.MAX_TEXT_CELLS)
        if has_row_names(sample, delimiter):
            header = next(place for place, text in enumerate(sample) if text.strip())
            sample[header] = '""' + delimiter + sample[header]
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


def is_caption(cell: str) -> bool:
    """Tell whether a row that starts with this cell is a caption or a comment."""
    return cell.endswith(":") or cell.startswith(("# ", "sep="))


def text_lines(content: Content) -> Iterator[str]:
    """Decode a file a line at a time."""
    from pyarrow import BufferReader  # Slow to import, and `predict` on scans reads no sheet.

    return io.TextIOWrapper(BufferReader(content.buffer), "utf-8-sig", newline="")


def count_byte(content: Content, character: str) -> int:
    """Count an ASCII character, three times as fast as `bytes.count` does."""
    text = np.frombuffer(content.buffer, np.uint8)
    blocks = (text[start : start + _BLOCK_BYTES] for start in range(0, len(text), _BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord(character))) for block in blocks)


def find_delimiter(sample: list[str]) -> str:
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


def has_row_names(sample: list[str], delimiter: str) -> bool:
    """Tell whether each row starts with a name that has no cell in the header, as R writes it."""
    sample = [line.strip(" \r\n") for line in sample if line.strip()]
    if all(line.endswith(delimiter) for line in sample):
        sample = [line[:-1] for line in sample]
    header, *rows = [*csv.reader(sample, delimiter=delimiter)] or [[]]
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
