"""A table's target: its values, and its rows when it comes in a second file."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.datasets.tables.columns import choose_column, fold_text, role_of, some, unify
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.numbers import is_number, parse_columns


def parse_target(labels: list[str], path: Path, notes: list[str]) -> np.ndarray:
    """Return numbers if every label is one, and otherwise text. Codes such as 007 stay text."""
    if all(is_number(v) and re.search(r"\d", v) and not re.match(r"0\d", v) for v in set(labels)):
        (values,) = parse_columns([pa.array(labels)], lambda _, row: f"{path}, label {row + 1}")
        if values is not None:
            whole = (values == np.round(values)).all() and np.abs(values).max() < 2**53
            return values.astype(int) if whole else values
    return np.array(unify(labels, "labels", notes))


def labels_from_file(
    frame: Frame, target: str | None, keys: list[list[str]], n_rows: int, notes: list[str]
) -> tuple[int, list[int]]:
    """Return the target's column, and the row that labels each of the table's (-1 for none).

    `keys` are the table's columns that may hold ids.
    """
    _restore_first_row(frame, n_rows)
    path, names = frame.path, frame.names
    label = choose_column(path, names, "label", target, "--target")
    others = [column for column in range(len(names)) if column != label]
    id_column, ids = _shared_ids(frame, others, keys) if len(names) > 1 else (None, [])
    if label is None:
        free = [i for i in others if i != id_column and role_of(names[i]) in (None, "group")]
        if len(free) != 1 and len(names) > 1:
            raise InputError(f"{path} has no 'label'; choose one of {some(names)} with --target.")
        label = free[0] if free else 0

    if id_column is None:
        named = [i for i in others if i != label and role_of(names[i]) in ("id", "patient", "file")]
        if keys and named:
            raise InputError(
                f"The ids in {path} ({some(frame.text(named[0]), 3)}) match none of the table's "
                f"({some(keys[0], 3)}); spell them alike, or remove them to match by order."
            )
        if len(frame.places) != n_rows:
            raise InputError(
                f"{path} has {len(frame.places)} labels for {n_rows} samples, and shares no ids "
                "with the table. Give one label a sample; if samples are columns, add --transpose."
            )
        notes.append(f"Took the target from {path.name}, row by row.")
        return label, list(range(n_rows))

    labels = frame.text(label)
    rows: dict[str, int] = {}
    for row, key in enumerate(frame.text(id_column)):
        earlier = rows.setdefault(fold_text(key), row)
        if key and fold_text(labels[earlier]) != fold_text(labels[row]):
            raise InputError(
                f"{path} gives {key!r} two labels, at {frame.places[earlier]} and "
                f"{frame.places[row]}; keep one."
            )
    rows.pop("", None)
    notes.append(f"Took the target {names[label]!r} from {path.name}, by {names[id_column]!r}.")
    if unmatched := sorted(rows.keys() - set(ids)):
        notes.append(f"{len(unmatched):,} id(s) in {path.name} match no sample: {some(unmatched)}.")
    return label, [rows.get(key, -1) for key in ids]


def _restore_first_row(frame: Frame, n_rows: int) -> None:
    """Give a bare list of labels its first one back, which was read as a header."""
    first = frame.names[0]
    bare = len(frame.names) == 1 and len(frame.places) == n_rows - 1
    if bare and (first in frame.text(0) or is_number(first)):
        frame.columns = [pa.array([first, *frame.text(0)])]
        frame.names, frame.places = ["label"], ["line 1", *frame.places]


def _shared_ids(
    frame: Frame, columns: list[int], keys: list[list[str]]
) -> tuple[int | None, list[str]]:
    """Find the column that shares most distinct values with one of the table's."""
    best: tuple[int | None, list[str]] = (None, [])
    most = 0
    folded = [list(map(fold_text, key)) for key in keys]
    for column in columns:
        values = [value for value in map(fold_text, frame.text(column)) if value]
        distinct = set(values)
        if role_of(frame.names[column]) is None and len(distinct) < 0.9 * len(values):
            continue  # A category, such as sex, that both files happen to have.
        for ids in folded:
            if (count := len(distinct.intersection(ids))) > most:
                best, most = (column, ids), count
    return best
