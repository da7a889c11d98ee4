"""Columns of text as numbers, however their writers spell them."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featurelab.base.errors import InputError
from featurelab.datasets.tables.columns import MISSING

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
    columns: Sequence[np.ndarray], where: Callable[[int, int], str]
) -> list[np.ndarray | None]:
    """Return each column as floats, with NaN for gaps, or None if it is mostly not numbers.

    A value such as 1,234 takes the decimal mark of its column, or else of the whole table.
    `where(column, row)` names a cell in messages.
    """
    parsed = [_plain_floats(column) for column in columns]
    texts = {i: _clean(columns[i]) for i, values in enumerate(parsed) if values is None}
    marks = {i: _possible_marks(cells, partial(where, i)) for i, cells in texts.items()}
    if not any(marks[i] and any("," in cell for cell in texts[i]) for i in texts):
        used = {"."}
    else:  # Commas are about, so even a plain 1.234 may not be what it seems.
        for i, column in enumerate(columns):
            if i not in texts and column.dtype.kind == "T":
                texts[i] = _clean(column)
                marks[i] = _possible_marks(texts[i], partial(where, i))
        used = {own for own in marks.values() if len(own) == 1}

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


def _plain_floats(column: np.ndarray) -> np.ndarray | None:
    if column.dtype.kind != "T":
        return column
    # Arrow is faster than Python's `float`, which would also read the id 12_3 as 123.
    cells = pa.array(column.tolist(), pa.string())
    try:
        numbers = pc.if_else(pc.is_in(cells, _COMMON_GAPS), "nan", cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def _clean(column: np.ndarray) -> list[str]:
    return [_clean_cell(cell) for cell in column.tolist()]


def _clean_cell(text: str) -> str:
    cell = _GAP.sub("", text.lower().translate(_PLAIN)).replace(" %", "%")
    return _WORDS.get(cell, cell)


def _possible_marks(cells: list[str], where: Callable[[int], str]) -> str:
    """Return the decimal marks under which every cell is a number: none for a column of text."""
    fits = {mark: [bool(style.fullmatch(c)) for c in cells] for mark, style in _STYLES.items()}
    if marks := "".join(mark for mark, own in fits.items() if all(own)):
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
