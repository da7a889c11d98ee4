"""Matching the rows of a second file, which holds the target, to the table's."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.datasets.tables.columns import fold_text, some
from featurelab.datasets.tables.factors import first_rows
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.identifiers import (
    ID_ROLES,
    counts_rows,
    is_named_as_id,
    is_row_index,
)
from featurelab.datasets.tables.numbers import is_number
from featurelab.datasets.tables.targets import choose_target

_MIN_UNNAMED_IDS = 6  # Fewer values may all differ, or match, by chance.


class Join(NamedTuple):
    """The sheet's column of labels, and its row for each of the table's, or -1.

    `table_key` is the table's column that was matched, or None if the order was.
    """

    label: int
    rows: np.ndarray
    table_key: int | None = None


def with_first_row(sheet: Frame, n_rows: int) -> Frame:
    """Give a bare list of labels its first one back, which was read as a header."""
    first = sheet.names[0]
    bare = len(sheet.names) == 1 and len(sheet.places) == n_rows - 1
    if not bare or not (first in sheet.text(0) or is_number(first)):
        return sheet
    return Frame(sheet.path, ["label"], [pa.array([first, *sheet.text(0)])], [1, *sheet.places])


def join_sheet(
    table: Frame, sheet: Frame, target: str | None, id_column: int | None, notes: list[str]
) -> Join:
    """Join on the ids that the two files share, or row by row if one of them has none."""
    bare = len(sheet.names) == 1 and not target and sheet.roles[0] not in ID_ROLES
    label = 0 if bare else choose_target(sheet, target)
    sheet_keys = [column for column in range(len(sheet.names)) if column != label]
    sheet_keys = [column for column in sheet_keys if _could_be_key(sheet, column)]
    table_keys = _table_keys(table, sheet, sheet_keys) if id_column is None else [id_column]
    pair = _best_pair(table, sheet, table_keys, sheet_keys, named=id_column is not None)
    if label is None:
        label = _only_other_column(sheet, pair[1] if pair else None)

    if pair is None or (id_column is None and _only_by_place(table, sheet, *pair)):
        sheet_ids = [i for i in sheet_keys if i != label and _holds_ids(sheet, i)]
        table_ids = [i for i in table_keys if _holds_ids(table, i)]
        # Where the sheet's ids are the table's row numbers, order and id may well disagree.
        doubtful = [i for i in table_keys if any(_shared(table, i, sheet, j) for j in sheet_ids)]
        if sheet_ids and (found := table_ids or doubtful):
            ours, theirs = some(table.text(found[0], 3)), some(sheet.text(sheet_ids[0], 3))
            raise InputError(
                f"The ids in {sheet.path} ({theirs}) match none of the table's, which has {ours}"
                f"{'' if table_ids else ' only as row numbers'}. Spell them alike, name the "
                "table's with --id-column, or remove them to match by order."
            )
    if pair is None:
        return Join(label, _by_order(table, sheet, notes))
    if id_column is None and is_row_index(sheet, pair[1]):
        _check_indexes(table, sheet, *pair)
    return Join(label, _by_id(table, sheet, label, *pair, notes), pair[0])


def _only_by_place(table: Frame, sheet: Frame, ours: int, theirs: int) -> bool:
    """Tell whether a pair of columns is no more than the rows' numbers, now or earlier."""
    in_order = counts_rows(table, ours) and counts_rows(sheet, theirs)
    return is_row_index(sheet, theirs) or (in_order and not _holds_ids(sheet, theirs))


def _check_indexes(table: Frame, sheet: Frame, ours: int, theirs: int) -> None:
    """Refuse row numbers that one file kept through a sorting, and the other may have lost."""
    if counts_rows(table, ours) or counts_rows(sheet, theirs):
        raise InputError(
            f"{sheet.path} shares no ids with the table, and its row numbers "
            f"({some(sheet.text(theirs, 3))}) differ from the table's ({some(table.text(ours, 3))})"
            f". To match by those, give --id-column {table.names[ours]!r}; to match by order, "
            "remove them."
        )


def _is_text(frame: Frame, column: int) -> bool:
    return not all(map(is_number, frame.text(column, 3)))


def _mostly_distinct(frame: Frame, column: int) -> bool:
    factor = frame.factor(column)
    return 0 < 0.9 * factor.counts.sum() <= len(factor.levels)


def _could_be_key(sheet: Frame, column: int) -> bool:
    """Rule out a category, such as sex, that both files happen to have."""
    return sheet.roles[column] in ID_ROLES or _mostly_distinct(sheet, column)


def _holds_ids(frame: Frame, column: int) -> bool:
    if is_row_index(frame, column):
        return False
    named = frame.roles[column] in ID_ROLES and is_named_as_id(frame, column)
    distinct = len(frame.places) >= _MIN_UNNAMED_IDS and _mostly_distinct(frame, column)
    return named or (distinct and (is_named_as_id(frame, column) or _is_text(frame, column)))


def _table_keys(table: Frame, sheet: Frame, sheet_keys: list[int]) -> list[int]:
    """Return the columns that could be ids: by their names, as text, or by the sheet's values."""
    names = {fold_text(sheet.names[column]) for column in sheet_keys}
    sheet_ids = [set(_keys(sheet, column)) for column in sheet_keys if _holds_ids(sheet, column)]

    def holds(column: int, ids: set[str]) -> bool:
        if ids.isdisjoint(table.text(column, 3)):
            return False
        values = set(_keys(table, column))
        return len(values & ids) >= max(0.9 * len(values | ids), _MIN_UNNAMED_IDS)

    return [
        column
        for column, name in enumerate(table.names)
        if fold_text(name) in names
        or is_named_as_id(table, column)
        or _is_text(table, column)
        or any(holds(column, ids) for ids in sheet_ids)
    ]


def _keys(frame: Frame, column: int) -> list[str]:
    """Return a column's distinct ids. pandas writes 17.0 for 17 once the column has a gap."""
    return [re.sub(r"^(\d+)\.0$", r"\1", key) for key in frame.factor(column).keys]


def _shared(table: Frame, ours: int, sheet: Frame, theirs: int) -> int:
    return len(set(_keys(table, ours)).intersection(_keys(sheet, theirs)))


def _best_pair(
    table: Frame, sheet: Frame, table_keys: list[int], sheet_keys: list[int], named: bool
) -> tuple[int, int] | None:
    """Choose the columns to match. Row numbers say nothing of who is in the row."""
    ranked = []
    for ours in table_keys:
        for theirs in sheet_keys:
            shared = _shared(table, ours, sheet, theirs)
            same_name = fold_text(table.names[ours]) == fold_text(sheet.names[theirs])
            nameless = not same_name and not _holds_ids(table, ours)
            our_index = is_row_index(table, ours) or (nameless and counts_rows(table, ours))
            their_index = is_row_index(sheet, theirs)
            in_order = counts_rows(table, ours) and counts_rows(sheet, theirs)
            # An index that was shuffled or filtered with its rows still tells where they were.
            kept_index = our_index and their_index and not in_order
            if not shared or (not named and (our_index or their_index) and not kept_index):
                continue
            ids = _holds_ids(table, ours) + _holds_ids(sheet, theirs)
            most = shared >= min(len(_keys(table, ours)), len(_keys(sheet, theirs))) / 2
            if ids == 2 or most or named:
                rank = (not their_index, most, ids, not in_order, same_name, shared)
                ranked.append((rank, -ours, -theirs))
    return (-max(ranked)[1], -max(ranked)[2]) if ranked else None


def _only_other_column(sheet: Frame, key: int | None) -> int:
    free = [
        column
        for column, role in enumerate(sheet.roles)
        if column != key and role in (None, "group") and not is_row_index(sheet, column)
    ]
    if len(free) != 1:
        raise InputError(
            f"{sheet.path} has no 'label'; choose one of {some(sheet.names, 12)} with --target."
        )
    return free[0]


def _by_order(table: Frame, sheet: Frame, notes: list[str]) -> np.ndarray:
    if len(sheet.places) != len(table.places):
        raise InputError(
            f"{sheet.path} has {len(sheet.places)} labels for {len(table.places)} samples, and "
            "shares no ids with the table. Give one label a sample; if samples are columns, add "
            "--transpose."
        )
    public = "Took the target from a second file row by row, since they share no ids."
    notes.append(Note(public, f"The file is {sheet.path.name}."))
    return np.arange(len(table.places))


def _by_id(
    table: Frame, sheet: Frame, label: int, ours: int, theirs: int, notes: list[str]
) -> np.ndarray:
    ids, labels = sheet.factor(theirs), sheet.factor(label).codes
    first = first_rows(ids.codes + 1)[1:]
    if (differ := (ids.codes >= 0) & (labels != labels[first[ids.codes]])).any():
        row = int(differ.argmax())
        raise InputError(
            f"{sheet.path} gives {ids.levels[ids.codes[row]]!r} two labels, at "
            f"{sheet.place(first[ids.codes[row]])} and {sheet.place(row)}; keep one."
        )
    public = f"Took the target from a second file, by {sheet.names[theirs] or 'its index'!r}."
    notes.append(Note(public, f"The file is {sheet.path.name}."))
    rows = dict(zip(_keys(sheet, theirs), first, strict=True))
    wanted = _keys(table, ours)
    if unmatched := sorted(rows.keys() - set(wanted)):
        public = f"{len(unmatched):,} id(s) of the second file match no sample."
        misspelt = not rows.keys() >= set(wanted)  # Ids are left over on both sides.
        notes.append((Caution if misspelt else Note)(public, f"They are {some(unmatched)}."))
    return np.array([*(rows.get(key, -1) for key in wanted), -1])[table.factor(ours).codes]
