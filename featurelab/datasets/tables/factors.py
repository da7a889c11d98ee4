"""A column as its distinct values, and which of them each row has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias, overload

import numpy as np
import pyarrow as pa

from featurelab.datasets.tables.columns import MISSING, as_text, fold_text

Cells: TypeAlias = "pa.Array | pa.ChunkedArray"

_MANY_ROWS = 1000
_LONGEST_ID = 128
_BLOCK_ROWS = 1 << 15
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying by it loses nothing.
_GAP_KEYS = frozenset(word.rstrip(".") for word in MISSING)


class PackedText(Sequence[str]):
    """Cells that stay in Arrow. Making a million strings takes half as long as parsing the file."""

    def __init__(self, cells: pa.Array) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        found = self._cells[index]
        return _as_list(found) if isinstance(index, slice) else found.as_py()

    def __iter__(self) -> Iterator[str]:
        starts = range(0, len(self), _MANY_ROWS)
        return chain.from_iterable(self[start : start + _MANY_ROWS] for start in starts)


@dataclass
class Factor:
    """Values that differ only in case, spacing or a full stop are one level.

    Attributes
    ----------
    codes : ndarray of shape (n_rows,)
        Each row's level, or -1 for a gap.
    levels : sequence of str
        The commonest spelling of each level.
    merged : list of str
        The other spellings.
    numbered : bool
        True if each level is known to end in a digit.
    """

    codes: np.ndarray
    levels: Sequence[str]
    merged: list[str]
    numbered: bool = False

    @cached_property
    def keys(self) -> list[str]:
        """The form in which each level is compared."""
        return level_keys(self.levels)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows of each level."""
        known = self.codes[self.codes >= 0] if self.n_gaps else self.codes
        return np.bincount(known, minlength=len(self.levels))

    @cached_property
    def n_gaps(self) -> int:
        """The number of rows with no level."""
        return int(np.count_nonzero(self.codes < 0))

    @property
    def repeats(self) -> bool:
        """Whether two rows have one level. Gaps don't count."""
        return len(self.codes) - self.n_gaps > len(self.levels)

    def text(self) -> np.ndarray:
        """Return each row's level as an array of objects, with an empty string for a gap."""
        return np.fromiter(chain(self.levels, [""]), object, len(self.levels) + 1)[self.codes]

    def without(self, is_gap: Callable[[str], bool]) -> "Factor":
        """Return a copy in which more levels are gaps."""
        kept = {code: level for code, level in enumerate(self.levels) if not is_gap(level)}
        renumbered = np.full(len(self.levels) + 1, -1)
        renumbered[list(kept)] = range(len(kept))
        return Factor(renumbered[self.codes], list(kept.values()), self.merged)


def distinct_cells(column: Cells) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct cells as unstripped text, and which of them each row has."""
    distinct, codes = _encode(column)
    return _as_list(distinct), codes


def factorize(column: Cells) -> Factor:
    """Find a column's levels."""
    column = _in_one_piece(column)
    if len(column) > _MANY_ROWS and _are_distinct_ids(column):
        return Factor(np.arange(len(column)), PackedText(column), [], _end_in_digits(column))
    distinct, codes = _encode(column)
    if len(distinct) > _MANY_ROWS and _are_distinct_ids(distinct):
        return Factor(codes, PackedText(distinct), [], _end_in_digits(distinct))
    cells = _as_list(distinct)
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


def _encode(column: Cells) -> tuple[pa.Array, np.ndarray]:
    column = _in_one_piece(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    encoded = column.dictionary_encode("encode")
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.intp)


def _as_list(cells: pa.Array) -> list[str]:
    if not pa.types.is_string(cells.type):
        return as_text(cells.to_pylist())
    return (cells.fill_null("") if cells.null_count else cells).to_numpy(False).tolist()


def _are_distinct_ids(column: pa.Array) -> bool:
    """Tell at a tenth of the cost that cells such as P017 all differ, in any case or spacing.

    They do if they are ASCII without spaces or a final stop, and their hashes differ from each
    other's and from those of the words for a gap. False only means that they may not.
    """
    if not pa.types.is_string(column.type) or column.null_count:
        return False
    if len(head := column[:100]) > len(head.unique()):
        return False
    hashes = np.empty(len(column), np.uint64)
    for start in range(0, len(column), _BLOCK_ROWS):
        text, ends, lengths = _bytes_of(column[start : start + _BLOCK_ROWS])
        if not 0 < lengths.min() <= lengths.max() <= _LONGEST_ID or text.min() <= ord(" "):
            return False
        if (text.take(ends - 1) == ord(".")).any():
            return False
        hashes[start : start + _BLOCK_ROWS] = _caseless_hashes(text, ends, lengths)
    hashes.sort()
    gaps = _caseless_hashes(*_bytes_of(pa.array(list(_GAP_KEYS))))
    has_gap = (hashes[np.searchsorted(hashes[:-1], gaps)] == gaps).any()
    return not has_gap and bool((hashes[1:] != hashes[:-1]).all())


def _end_in_digits(column: pa.Array) -> bool:
    text, ends, _ = _bytes_of(column)
    last = text[ends - 1]
    return bool(ord("0") <= last.min() and last.max() <= ord("9"))


def _bytes_of(column: pa.Array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cells' bytes, which are negative outside ASCII, and each cell's end and length."""
    _, offsets, data = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    text = np.frombuffer(data, np.int8, edges[-1] - edges[0], edges[0])
    return text, edges[1:] - edges[0], np.diff(edges)


def _caseless_hashes(text: np.ndarray, ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Mix each cell's bytes, eight at a time. The last eight go in last, and as they are."""
    padded = np.concatenate([np.zeros(_LONGEST_ID + 8, np.int8), text | 0x20])
    hashes = np.zeros(len(ends), np.uint64)
    for back in reversed(range(0, lengths.max(), 8)):
        words = np.ndarray(len(text) + 1, "<u8", padded, _LONGEST_ID - back, strides=(1,))[ends]
        words >>= (8 * np.clip(8 + back - lengths, 0, 8)).astype(np.uint64)  # The cell before.
        hashes *= _MIXER
        hashes += words
    return hashes


def level_keys(cells: Sequence[str]) -> list[str]:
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
