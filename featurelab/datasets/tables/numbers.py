"""Columns of text as numbers, however their writers spell them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featurelab.base.errors import InputError
from featurelab.datasets.tables.columns import MISSING
from featurelab.datasets.tables.factors import Cells, distinct_cells
from featurelab.datasets.tables.tall import map_tall

# Among numbers, these mean a gap too.
GAP_WORDS = MISSING | {"-", "--", ".", "none", "missing", "unknown", "nd", "n.d."}

_WORDS = {
    **dict.fromkeys(GAP_WORDS, "nan"),
    **dict.fromkeys(("true", "yes"), "1"),
    **dict.fromkeys(("false", "no"), "0"),
}
_COMMON_GAPS = ["", "NA", "null", "?", "N/A", "n/a"]  # Rarer words take the slow path.
_BATCH_CELLS = 50_000
_SAMPLE_CELLS = 200
_MAX_MIXED_LEVELS = 10
_PLAIN = {
    **dict.fromkeys(map(ord, "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}"), "-"),
    **{code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)},  # Full-width forms.
}
_GAP = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")


def _style(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return re.compile(rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?%?|inf)|nan")


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}


class _Spellings(NamedTuple):
    """A column's distinct cells, cleaned; which of them each row has; and the possible marks."""

    cells: list[str]
    codes: np.ndarray
    marks: str


def parse_columns(
    columns: Sequence[Cells], where: Callable[[int, int], str], only_numbers: bool = False
) -> list[np.ndarray | None]:
    """Return each column as floats, with NaN for gaps, or None if it is text.

    A value such as 1,234 takes the decimal mark of its column, or else of the whole table.
    `where(column, row)` names a cell in messages. With `only_numbers`, text is refused.
    """

    def spell(i: int) -> _Spellings:
        return _spellings(columns[i], partial(where, i), only_numbers)

    parsed = plain_floats(columns)
    spelt = {i: spell(i) for i, values in enumerate(parsed) if values is None}
    used = {"."}
    if any(column.marks and "," in "".join(column.cells) for column in spelt.values()):
        # Commas are about, so even a plain 1.234 may not be what it seems.
        plain = [i for i, values in enumerate(parsed) if values is not None]
        spelt |= {i: spell(i) for i in plain if not holds_numbers(columns[i])}
        used = {column.marks for column in spelt.values() if len(column.marks) == 1}
        used |= {"." for i in plain if pa.types.is_floating(columns[i].type)}

    for i, (cells, codes, marks) in spelt.items():
        if not marks:
            continue
        doubtful = [code for code, cell in enumerate(cells) if "," in cell or "." in cell]
        if len(marks) == 2 and len(used) != 1 and doubtful:
            raise InputError(
                f"{where(i, int(np.argmax(codes == doubtful[0])))}: the mark in "
                f"{cells[doubtful[0]]!r} could stand for decimals or thousands; save the table "
                "with decimal points and no thousands marks."
            )
        mark = min(used) if len(marks) == 2 and used else marks[0]
        parsed[i] = np.array([_to_float(cell, mark) for cell in cells])[codes]
    return parsed


def plain_floats(columns: Sequence[Cells]) -> list[np.ndarray | None]:
    """Return as floats the columns that need no cleaning, and None for the others."""
    parsed: list[np.ndarray | None] = [None] * len(columns)
    by_type = defaultdict(list)
    for i, column in enumerate(columns):
        by_type[column.type.id].append(i)
    batches = []
    for alike in by_type.values():
        if len(alike) < _SAMPLE_CELLS and not holds_numbers(columns[alike[0]]):
            # A cast is slow to fail, so a column that starts with a word is not tried.
            alike = [i for i in alike if is_number(columns[i][0].as_py() or "")]
        # Short columns go many to a call, since a call costs as much as a thousand cells.
        size = max(1, _BATCH_CELLS // len(columns[0]))
        batches += [alike[start : start + size] for start in range(0, len(alike), size)]
    n_rows = len(columns[0]) if columns else 0
    cast = map_tall(lambda batch: _cast([columns[i] for i in batch]), batches, n_rows)
    for i, values in zip(chain(*batches), chain(*cast), strict=True):
        parsed[i] = values
    return parsed


def is_number(text: str) -> bool:
    """Tell whether a cell holds a number, or a gap, in either style."""
    cell = _clean_cell(text.strip())
    return any(style.fullmatch(cell) for style in _STYLES.values())


def is_numeral(text: str) -> bool:
    """Tell whether a cell holds a number in digits, rather than a word for one or for a gap."""
    return any(map(str.isdigit, text)) and is_number(text) and text.lower() not in GAP_WORDS


def holds_numbers(column: Cells) -> bool:
    """Tell whether a column is stored as numbers rather than as text."""
    return pa.types.is_floating(kind := column.type) or pa.types.is_integer(kind)


def _cast(columns: list[Cells]) -> Sequence[np.ndarray | None]:
    """Convert through Arrow. Python's `float` is slower, and would read the id 12_3 as 123."""
    with suppress(pa.ArrowException):
        cells = pa.chunked_array([part for c in columns for part in getattr(c, "chunks", [c])])
        return list(_floats(cells).reshape(len(columns), -1))
    if len(columns) == 1:
        return [None]
    return [*_cast(columns[: len(columns) // 2]), *_cast(columns[len(columns) // 2 :])]


def _floats(cells: pa.ChunkedArray) -> np.ndarray:
    if holds_numbers(cells):
        return cells.combine_chunks().to_numpy(False)  # Integers with gaps become floats, with NaN.
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy()
    gaps = pc.is_in(cells, pa.array(_COMMON_GAPS))
    return pc.if_else(gaps, "nan", cells).cast(pa.float64()).to_numpy()


def _shows_number(text: str) -> bool:
    """Tell whether a cell is a number, even with a sign that leaves it in doubt: <2 or (0.5)."""
    return is_numeral(text.strip(" ()<>=≤≥~*").rstrip("-"))


def _clean_cell(text: str) -> str:
    cell = _GAP.sub("", text.lower().translate(_PLAIN)).replace(" %", "%")
    return _WORDS.get(cell, cell)


def _spellings(column: Cells, where: Callable[[int], str], only_numbers: bool) -> _Spellings:
    """Find the decimal marks under which every cell is a number: none for a column of text."""
    written, codes = distinct_cells(column)
    sample = written[:: 1 + len(written) // _SAMPLE_CELLS]
    in_words = not only_numbers and not any(map(_shows_number, sample))
    if in_words and len(sample) < len(written):
        return _Spellings([], codes, "")  # This spares cleaning each of a million names.
    written = list(map(str.strip, written))
    cells = list(map(_clean_cell, written))
    fits = {mark: [bool(style.fullmatch(c)) for c in cells] for mark, style in _STYLES.items()}
    marks = "".join(mark for mark in fits if all(fits[mark]))
    # Beside "mild" or "yes", and no numbers, "none" is a value rather than a gap.
    if in_words and "none" in map(str.lower, written):
        marks = ""
    if marks or in_words:
        return _Spellings(cells, codes, marks)

    counts = np.bincount(codes, minlength=len(cells))
    unfit = ~np.logical_or(fits["."], fits[","])
    words = counts[unfit & ~np.array(list(map(_shows_number, written)))].sum()
    filled = counts[[cell != "nan" for cell in cells]].sum()
    # A few values that recur, such as 1, 2, 3a and 3b, or <50 and >50, are a category.
    levels = len(cells) <= _MAX_MIXED_LEVELS and counts[unfit].sum() >= max(3, filled / 20)
    if not only_numbers and (words >= filled / 2 or (levels and filled >= 2 * len(cells))):
        return _Spellings(cells, codes, "")
    odd = max(fits.values(), key=lambda fitting: counts[fitting].sum()).index(False)
    raise InputError(
        f"{where(int(np.argmax(codes == odd)))}: {written[odd]!r} is not a number like the rest "
        "of its column; correct it, or empty the cell."
    )


def _to_float(cell: str, mark: str) -> float:
    plain = cell.replace("," if mark == "." else ".", "").replace(mark, ".")
    return float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
