"""Feature tables, as a matrix with its target and groups."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from featurelab.base.errors import InputError
from featurelab.datasets.tables import matrices
from featurelab.datasets.tables.columns import (
    WEAK_LABELS,
    choose_column,
    find_column,
    fold_text,
    is_missing,
    is_placeholder,
    role_of,
    some,
    unify,
)
from featurelab.datasets.tables.frames import Frame, distinct_names, read_frame
from featurelab.datasets.tables.numbers import is_number, parse_columns
from featurelab.datasets.tables.targets import labels_from_file, parse_target

_MIN_GROUPS = 5
_ENDS_IN_ID = re.compile(r".*([\W_][iI][dD]|[a-z]I[dD])")
_ID_ROLES = ("patient", "id", "accession", "series", "file")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A feature table.

    Attributes
    ----------
    X : float ndarray or sparse matrix of shape (n_samples, n_features)
        NaN marks a missing value.
    target : ndarray of shape (n_samples,)
        Numbers if every label is one, and otherwise text.
    groups : ndarray of str, or None
    feature_names : ndarray of str
        Distinct. Those of a bare matrix are x0, x1 and so on.
    notes : list of str
        Which columns were used as what, and what was left out and why.
    """

    X: Any
    target: np.ndarray
    groups: np.ndarray | None
    feature_names: np.ndarray
    notes: list[str]


def load_table(
    path: str | Path,
    target: str | None = None,
    groups: str | None = None,
    id_column: str | None = None,
    labels: str | Path | None = None,
    transpose: bool = False,
    sheet: str | None = None,
) -> Table:
    """Load a CSV, TSV, Excel, Parquet, MATLAB, .npz or HDF5 table.

    Parameters
    ----------
    path : str or Path
    target : str, optional
        The column or variable to predict. By default, one named like "label", "class" or "Y".
    groups : str, optional
        The column or variable whose equal values stay together in every split. By default, a
        patient or subject id that repeats.
    id_column : str, optional
        A column that names the rows, and is neither a feature nor the groups.
    labels : str or Path, optional
        A second sheet with the target. It joins on ids if it shares them, and else row by row.
    transpose : bool
        Whether features are in rows, and samples in columns.
    sheet : str, optional
        The worksheet, where an Excel file has several.

    Returns
    -------
    Table
    """
    path = Path(path).expanduser()
    notes: list[str] = []
    second = None if labels is None else read_frame(Path(labels).expanduser(), None, notes)
    # A named group column may be in either file.
    groups_beside = bool(second and groups and fold_text(groups) in map(fold_text, second.names))
    in_table = (None if second else target, None if groups_beside else groups)
    if path.suffix.lower() in matrices.SUFFIXES:
        X, names, y, grouping, ids = matrices.read_matrix(path, *in_table, transpose, notes)
        keys = [ids] if ids else []
    else:
        frame = read_frame(path, sheet, notes)
        frame = frame.transposed(notes) if transpose else frame
        X, names, y, grouping, keys = _split_frame(
            frame, *in_table, id_column, second, target, notes
        )
    if second:
        column, rows = labels_from_file(second, target, keys, X.shape[0], notes)
        y = _take(second.text(column), rows)
        if groups_beside or grouping is None:
            found = _group_column(second, groups if groups_beside else None, {column}, y, notes)
            grouping = None if found is None else _take(second.text(found), rows)
    if y is None or all(map(is_missing, y)):
        raise InputError(f"{path} has no labels; name them with --target, or give --labels.")

    kept = [row for row, label in enumerate(y) if not is_missing(label)]
    if len(kept) < len(y):
        notes.append(f"Left out {len(y) - len(kept):,} row(s) with no label.")
        X, y, grouping = X[kept], _take(y, kept), grouping and _take(grouping, kept)
    _check_finite(path, X, names)
    return Table(
        X,
        parse_target(y, path, notes),
        None if grouping is None else _check_groups(path, grouping, notes),
        np.array(distinct_names(names, notes), dtype=object),
        notes,
    )


def _take(values: list[str], rows: list[int]) -> list[str]:
    return ["" if row < 0 else values[row] for row in rows]


def _split_frame(
    frame: Frame,
    target: str | None,
    groups: str | None,
    id_column: str | None,
    second: Frame | None,
    target_beside: str | None,
    notes: list[str],
) -> tuple[np.ndarray, list[str], list[str] | None, list[str] | None, list[list[str]]]:
    """Return the features, their names, the target, the groups and the columns of ids."""
    path, names = frame.path, frame.names
    counted = names == [str(index) for index in range(len(names))]  # As pandas names them.
    if not counted and all(name and is_number(name) for name in names):
        raise InputError(f"{path} starts with numbers ({some(names, 3)}); add a row of names.")
    label = None if second else choose_column(path, names, "label", target, "--target")
    if label is None and not second:
        raise InputError(
            f"{path} has no column named 'label'; choose one of {some(names, 12)} with --target, "
            "or give --labels."
        )
    y = None if label is None else frame.text(label)
    if label is not None:
        notes.append(f"The target is {names[label]!r}.")
    named_id = None if id_column is None else find_column(path, names, id_column)
    group = _group_column(frame, groups, {label, named_id}, y or [], notes)

    reasons = {}
    for column, name in enumerate(names):
        if column == named_id or _is_id(frame, column):
            reasons[column] = "ids"
        elif name == target_beside or (
            role_of(name) in ("label", "fold", "split", "group")
            and (second or name.lower() not in WEAK_LABELS)
        ):
            reasons[column] = "labels, groups or folds"
    others = [i for i in range(len(names)) if i not in {label, group, *reasons}]
    parsed = parse_columns(
        [frame.columns[i] for i in others], lambda i, r: frame.where(others[i], r)
    )
    features = {}
    for column, values in zip(others, parsed, strict=True):
        if values is None or np.isnan(values).all():
            reasons[column] = "text" if values is None else "no values"
        else:
            features[column] = values
    left_out = defaultdict(list)
    for column in sorted(reasons.keys() - {label, group}):
        left_out[reasons[column]].append(names[column] or f"column {column + 1}")
    notes += [
        f"Left out the columns that hold {why}: {some(v, 50)}." for why, v in left_out.items()
    ]
    if not features:
        raise InputError(f"{path} has no column of numbers to use as a feature. {' '.join(notes)}")

    dtype = np.result_type(np.float32, *{values.dtype for values in features.values()})
    X = np.stack(list(features.values()), axis=1, dtype=dtype)
    keys = [i for i, why in reasons.items() if why in ("ids", "text")] + [group]
    ids = [frame.text(i) for i in (keys if named_id is None else [named_id]) if i is not None]
    grouping = None if group is None else frame.text(group)
    return X, [names[i] or f"column {i + 1}" for i in features], y, grouping, ids


def _is_id(frame: Frame, column: int) -> bool:
    """Tell whether a column is named as an id, and its values could be ids."""
    name = frame.names[column]
    role = role_of(name)
    if role not in _ID_ROLES and not _ENDS_IN_ID.fullmatch(name):
        return False
    values = [value for value in frame.text(column) if not is_missing(value)]
    if not values or any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", value) for value in values):
        return False
    # A vague name, such as "number" or "index", may be a measurement's unless no value repeats.
    plain = role == "patient" or name.lower().endswith(("id", "sample", "file"))
    return plain or len(set(values)) == len(values)


def _group_column(
    frame: Frame, named: str | None, used: set[int | None], y: list[str], notes: list[str]
) -> int | None:
    """Find the column that the user named, or else the broadest id of people that repeats."""
    if named is not None:
        column = find_column(frame.path, frame.names, named)
    else:
        found = []
        for column, name in enumerate(frame.names):
            role = role_of(name)
            if column in used or role not in ("group", *_ID_ROLES):
                continue
            values = frame.text(column)
            count = len(set(map(fold_text, values)))
            # With few values, these are the arms of a study, not people.
            if role == "group" or name.lower() == "case":
                few = count < _MIN_GROUPS or count <= len(set(y)) < len(y) / 3
                suits = not few or name.lower().endswith("id")
            else:
                suits = _is_id(frame, column)
            if suits and count < len(values):
                found.append((role != "patient", count, column))
        if not found:
            return None
        column = min(found)[2]
    notes.append(f"Rows with the same {frame.names[column]!r} stay together in every split.")
    return column


def _check_groups(path: Path, groups: list[str], notes: list[str]) -> np.ndarray:
    blank = [row for row, group in enumerate(groups) if is_placeholder(group)]
    if blank or len(set(groups)) == 1:
        fault = f"no real id in data row {blank[0] + 1}" if blank else f"one id, {groups[0]!r}"
        raise InputError(
            f"The groups of {path} have {fault}. Fill in the ids, choose another column with "
            "--groups, or set this one aside with --id-column."
        )
    return np.array(unify(groups, "groups", notes))


def _check_finite(path: Path, X: Any, names: list[str]) -> None:
    columns = X.indices[np.isinf(X.data)] if sparse.issparse(X) else np.isinf(X).nonzero()[1]
    if len(columns):
        raise InputError(
            f"{path} has infinite values in {some(names[i] for i in sorted(set(columns)))}; "
            "replace them with numbers, or leave them empty."
        )
