"""A column as its distinct values, and which of them each row has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from featurelab.datasets.tables.columns import MISSING, as_text, fold_text

Cells: TypeAlias = "pa.Array | pa.ChunkedArray"

_MANY_ROWS = 1000
_GAP_KEYS = frozenset(word.rstrip(".") for word in MISSING)


@dataclass
class Factor:
    """Values that differ only in case, spacing or a full stop are one level.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Each row's level, or -1 for a gap.
    levels : list of str
        The commonest spelling of each level.
    merged : list of str
        The other spellings.
    numbered : bool
        True if each level is known to end in a digit.
    """

    codes: np.ndarray
    levels: list[str]
    merged: list[str]
    numbered: bool = False

    @cached_property
    def keys(self) -> list[str]:
        """The form in which each level is compared."""
        return level_keys(self.levels)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows of each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    @property
    def n_gaps(self) -> int:
        """The number of rows with no level."""
        return len(self.codes) - int(self.counts.sum())

    @property
    def repeats(self) -> bool:
        """Whether two rows have one level. Gaps don't count."""
        return bool(self.counts.sum() > len(self.levels))

    def text(self) -> np.ndarray:
        """Return each row's level as an array of objects, with an empty string for a gap."""
        return np.fromiter(chain(self.levels, [""]), object, len(self.levels) + 1)[self.codes]

    def without(self, is_gap: Callable[[str], bool]) -> "Factor":
        """Return a copy in which more levels are gaps."""
        kept = [code for code, level in enumerate(self.levels) if not is_gap(level)]
        renumbered = np.full(len(self.levels) + 1, -1)
        renumbered[kept] = range(len(kept))
        return Factor(renumbered[self.codes], [self.levels[code] for code in kept], self.merged)


def distinct_cells(column: Cells) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct cells as unstripped text, and which of them each row has."""
    column = _in_one_piece(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode("encode")
    if pa.types.is_string(column.type):
        distinct = encoded.dictionary
        distinct = distinct.fill_null("") if distinct.null_count else distinct
        cells = distinct.to_numpy(zero_copy_only=False).tolist()
    else:
        cells = as_text(encoded.dictionary.to_pylist())
    return cells, encoded.indices.to_numpy().astype(np.intp)


def factorize(column: Cells) -> Factor:
    """Find a column's levels."""
    if len(column) > _MANY_ROWS and _are_distinct_ids(column := _in_one_piece(column)):
        return Factor(np.arange(len(column)), column.to_numpy(False).tolist(), [], numbered=True)
    cells, codes = distinct_cells(column)
    cells = list(map(str.strip, cells))
    keys = level_keys(cells)
    if len(distinct := set(keys)) == len(keys) and distinct.isdisjoint(_GAP_KEYS):
        return Factor(codes, cells, [])

    usual: dict[str, str] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable"):
        usual.setdefault(keys[code], cells[code])
    kept = [key for key in dict.fromkeys(keys) if key not in _GAP_KEYS]
    numbers = {key: number for number, key in enumerate(kept)}
    merged = [c for c, key in zip(cells, keys, strict=True) if key in numbers and usual[key] != c]
    codes = np.array([numbers.get(key, -1) for key in keys])[codes]
    return Factor(codes, [usual[key] for key in kept], merged)


def _in_one_piece(column: Cells) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _are_distinct_ids(column: pa.Array) -> bool:
    """Tell at a tenth of the cost that cells such as P017 all differ, in any case or spacing.

    They do if they are ASCII without spaces, end in a digit, and differ in their last eight bytes.
    """
    if (
        not pa.types.is_string(column.type)
        or column.null_count
        or not column[0].as_py()[-1:].isdigit()
    ):
        return False
    _, offsets, data = column.buffers()
    ends = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    text = np.frombuffer(data, np.int8, ends[-1] - ends[0], ends[0])
    lengths, ends = np.diff(ends), ends[1:] - ends[0]
    if text.min() <= ord(" ") or not lengths.all() or not text[ends - 1].tobytes().isdigit():
        return False
    lower = np.r_[np.zeros(8, np.int8), text | 0x20]
    tails = np.ndarray(len(text) + 1, "<u8", lower, strides=(1,))[ends]
    tails >>= (8 * np.maximum(8 - lengths, 0)).astype(np.uint64)  # The bytes of the cell before.
    tails.sort()
    return bool((tails[1:] != tails[:-1]).all())


def level_keys(cells: list[str]) -> list[str]:
    """Return the form in which each stripped cell is compared."""
    # Folded as one string, which is ten times as fast for a million ids.
    joined = "\0".join(cells)
    if joined.count("\0") >= len(cells):
        return [fold_text(cell).removesuffix(".") for cell in cells]
    return f"{fold_text(joined)}\0".replace(".\0", "\0").split("\0")[:-1]


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Return the first row that has each code. The codes count from 0, and have no gaps."""
    first = np.zeros(codes.max() + 1, dtype=np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first
