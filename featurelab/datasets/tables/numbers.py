"""Columns of text as numbers, however their writers spell them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featurelab.base.errors import InputError
from featurelab.datasets.tables.columns import MISSING, as_text

_WORDS = {
    **dict.fromkeys((*MISSING, "-", "--", ".", "none", "missing"), "nan"),
    **dict.fromkeys(("true", "yes"), "1"),
    **dict.fromkeys(("false", "no"), "0"),
}
_COMMON_GAPS = pa.array(["", "NA"])  # R writes NA. Rarer words for a gap take the slow path.
_PLAIN = {
    **dict.fromkeys(map(ord, "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}"), "-"),
    **{code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)},  # Full-width forms.
}
_GAP = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")


def _style(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    return re.compile(rf"[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?%?|inf)|nan")


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}


def parse_columns(
    columns: Sequence[pa.Array], where: Callable[[int, int], str]
) -> list[np.ndarray | None]:
    """Return each column as floats, with NaN for gaps, or None if it is mostly not numbers.

    A value such as 1,234 takes the decimal mark of its column, or else of the whole table.
    `where(column, row)` names a cell in messages.
    """
    parsed = [_plain_floats(column) for column in columns]
    texts = {i: _clean(columns[i]) for i, values in enumerate(parsed) if values is None}
    marks = {i: _possible_marks(cells, partial(where, i)) for i, cells in texts.items()}
    used = {"."}
    if any(marks[i] and any("," in cell for cell in texts[i]) for i in texts):
        # Commas are about, so even a plain 1.234 may not be what it seems.
        texts = {i: _clean(c) for i, c in enumerate(columns) if not _holds_numbers(c)}
        marks = {i: _possible_marks(cells, partial(where, i)) for i, cells in texts.items()}
        used = {mark for mark in marks.values() if len(mark) == 1}

    for i, cells in texts.items():
        if not marks[i]:
            continue
        doubtful = [row for row, cell in enumerate(cells) if "," in cell or "." in cell]
        if len(marks[i]) == 2 and len(used) != 1 and doubtful:
            raise InputError(
                f"{where(i, doubtful[0])}: the mark in {cells[doubtful[0]]!r} could stand for "
                "decimals or thousands; save the table with decimal points and no thousands marks."
            )
        mark = min(used) if len(marks[i]) == 2 and used else marks[i][0]
        parsed[i] = np.array([_to_float(cell, mark) for cell in cells])
    return parsed


def is_number(text: str) -> bool:
    """Tell whether a cell holds a number, or a gap, in either style."""
    cell = _clean_cell(text)
    return any(style.fullmatch(cell) for style in _STYLES.values())


def _holds_numbers(column: pa.Array) -> bool:
    return pa.types.is_floating(column.type) or pa.types.is_integer(column.type)


def _plain_floats(column: pa.Array) -> np.ndarray | None:
    if _holds_numbers(column):
        return column.to_numpy(zero_copy_only=False)  # Integers with gaps become floats, with NaN.
    # Arrow is faster than Python's `float`, which would also read the id 12_3 as 123.
    with suppress(pa.ArrowException):
        numbers = pc.if_else(pc.is_in(column, _COMMON_GAPS), "nan", column).cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False, writable=True)
    return None


def _clean(column: pa.Array) -> list[str]:
    return [_clean_cell(cell) for cell in as_text(column.to_pylist())]


def _clean_cell(text: str) -> str:
    cell = _GAP.sub("", text.lower().translate(_PLAIN)).replace(" %", "%")
    return _WORDS.get(cell, cell)


def _possible_marks(cells: list[str], where: Callable[[int], str]) -> str:
    """Return the decimal marks under which every cell is a number: none for a column of text."""
    fits = {mark: [bool(style.fullmatch(c)) for c in cells] for mark, style in _STYLES.items()}
    if marks := "".join(mark for mark in fits if all(fits[mark])):
        return marks
    words = sum(not (point or comma) for point, comma in zip(*fits.values(), strict=True))
    if words >= (len(cells) - cells.count("nan")) / 2:
        return ""
    row = max(fits.values(), key=sum).index(False)
    raise InputError(
        f"{where(row)}: {cells[row]!r} is not a number like the rest of its column; "
        "correct it, or empty the cell."
    )


def _to_float(cell: str, mark: str) -> float:
    plain = cell.replace("," if mark == "." else ".", "").replace(mark, ".")
    return float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
