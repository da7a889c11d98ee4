"""New rows for a model that was trained on a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note, warn_of
from featurelab.datasets.tables.columns import find_column, fold_text, some
from featurelab.datasets.tables.encoding import (
    TableEncoding,
    blank_codes,
    indicator_names,
    indicators,
    note_codes,
    refuse_infinities,
)
from featurelab.datasets.tables.factors import Factor, level_keys
from featurelab.datasets.tables.files import MATRICES
from featurelab.datasets.tables.frames import Frame, distinct_names, repeated_names
from featurelab.datasets.tables.identifiers import is_named_as_id, is_row_index
from featurelab.datasets.tables.numbers import parse_columns
from featurelab.datasets.tables.sheets import Source, source_path
from featurelab.datasets.tables.sources import read_frame


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict.

    Attributes
    ----------
    X : float64 ndarray of shape (n_rows, n_names)
        The features that were asked for, in that order. NaN marks a gap.
    ids : ndarray of str
        Each row's name, or its number from 1 where the table has no ids.
    text : dict of str to ndarray
        The columns that were asked for as text. An empty string marks a gap.
    notes : list of str
        What was taken for a gap, and which column names the rows.
    """

    X: np.ndarray
    ids: np.ndarray
    text: dict[str, np.ndarray]
    notes: list[str]


def read_features(
    source: Source,
    names: Sequence[str],
    encoding: TableEncoding | None = None,
    *,
    id_column: str | None = None,
    transpose: bool = False,
    sheet: str | None = None,
    text: Sequence[str] = (),
) -> NewRows:
    """Read the features that a model needs from a table, which needs no target.

    Columns are found by name, in any order, and all others are ignored.

    Parameters
    ----------
    source : str, Path or DataFrame
        Any table that `load_table` reads.
    names : sequence of str
        The features, as in `Table.feature_names`.
    encoding : TableEncoding, default=None
        The training table's `encoding`. It turns categories into their 0/1 features, and codes
        such as -9999 into gaps. A category that training never saw becomes a gap, with a warning.
    id_column : str, default=None
        The column that names the rows. By default, the training table's, or one named like an id.
    transpose : bool, default=False
        Whether features are in rows. A sheet whose first column has their names needs no telling.
    sheet : str, default=None
        The worksheet of a workbook, or the file of a .zip, where there are several.
    text : sequence of str, default=()
        More columns, to return as they are written.

    Returns
    -------
    NewRows
        The features as `X`, with the rows' `ids`.

    See Also
    --------
    load_table : Reads the table to train on.

    Examples
    --------
    >>> import pandas as pd
    >>> from featurelab.datasets import load_table, read_features
    >>> old = pd.DataFrame({"sex": list("FMF"), "age": [41, 57, 63], "label": [0, 1, 1]})
    >>> table = load_table(old)
    >>> new = pd.DataFrame({"age": [50], "id": ["P9"], "sex": ["M"]})
    >>> rows = read_features(new, table.feature_names, table.encoding)
    >>> rows.ids.tolist(), rows.X.tolist()
    (['P9'], [[1.0, 50.0]])
    """
    notes: list[str] = []
    names, path = list(names), source_path(source)
    encoding = (encoding or TableEncoding()).only(names)
    if path.suffix.lower() in MATRICES:
        frame, X = _from_matrix(path, names, encoding, transpose)
    else:
        frame = read_frame(source, sheet, transpose, notes)
        if names and not set(names) & set(frame.names) and set(names) & set(frame.text(0)):
            frame = frame.transposed(notes)
        X = _from_frame(frame, names, encoding, notes)
    refuse_infinities(path, names, np.isinf(X).nonzero()[1])
    bounds = np.array([encoding.bounds.get(name, (-np.inf, np.inf)) for name in names])
    note_codes(blank_codes(X, bounds, range(len(names))), names, notes)

    columns = _find_all(path, frame.names, list(text), encoding.repeated)
    texts = {name: np.array(frame.text(columns[name]), dtype=object) for name in text}
    ids = _row_ids(frame, id_column, encoding, names, notes)
    warn_of(notes)
    return NewRows(X, ids, texts, notes)


def _find_all(
    path: Path, header: list[str], names: list[str], repeated: list[str]
) -> dict[str, int]:
    """Match names exactly, or else but for case and spacing, and name all that are missing."""
    exact = {name: column for column, name in enumerate(distinct_names(header, []))}
    spare = sorted(exact.keys() - set(names)) if set(names) - exact.keys() else []
    loose = {fold_text(name): exact[name] for name in spare}
    found = {name: exact.get(name, loose.get(fold_text(name), -1)) for name in names}
    if missing := [name for name, column in found.items() if column < 0]:
        raise InputError(
            f"{path} lacks {len(missing):,} of the {len(found):,} columns that the model reads: "
            f"{some(missing, 12)}. Add them, under the names that they had in training."
        )
    for name in (found.keys() & repeated_names(header)) - set(repeated):
        find_column(path, header, name)  # It refuses: either could be the one that training had.
    return found


def _from_frame(
    frame: Frame, names: list[str], encoding: TableEncoding, notes: list[str]
) -> np.ndarray:
    # A table that holds a category's 0/1 features already is read as it is.
    categories = {
        column: levels
        for column, levels in encoding.categories.items()
        if not set(frame.names) >= set(indicator_names(column, levels)) & set(names)
    }
    encoded = {name for item in categories.items() for name in indicator_names(*item)}
    numeric = [name for name in names if name not in encoded]
    columns = _find_all(frame.path, frame.names, [*numeric, *categories], encoding.repeated)
    parsed = parse_columns(
        [frame.columns[columns[name]] for name in numeric],
        lambda i, row: frame.where(columns[numeric[i]], row),
        only_numbers=True,
    )
    features = dict(zip(numeric, parsed, strict=True))
    for name, levels in categories.items():
        codes = _known_codes(frame.factor(columns[name]), name, levels, notes)
        block = indicators(codes, len(levels))
        features.update(zip(indicator_names(name, levels), block.T, strict=True))
    by_column = np.array([features[name] for name in names], dtype=float)
    return by_column.reshape(len(names), len(frame.places)).T.copy()


def _known_codes(factor: Factor, name: str, levels: list[str], notes: list[str]) -> np.ndarray:
    """Return each row's place among the training table's values, or -1."""
    known = {key: code for code, key in enumerate(level_keys(levels))}
    codes = np.array([*(known.get(key, -1) for key in factor.keys), -1])
    if len(unseen := np.flatnonzero(codes[:-1] < 0)):
        notes.append(
            Caution(
                f"{factor.counts[unseen].sum():,} row(s) have a {name!r} that training never saw, "
                "which counts as missing.",
                f"They have {some(factor.levels[int(code)] for code in unseen)}, and training had "
                f"{some(levels, 12)}.",
            )
        )
    return codes[factor.codes]


def _from_matrix(
    path: Path, names: list[str], encoding: TableEncoding, transpose: bool
) -> tuple[Frame, np.ndarray]:
    from featurelab.datasets.tables.matrices import read_matrix

    matrix = read_matrix(path, None, None, transpose, [])
    if matrix.names is None and encoding.width not in (None, matrix.X.shape[1]):
        raise InputError(
            f"{path} has {matrix.X.shape[1]:,} unnamed columns, and the model was trained on "
            f"{encoding.width:,}. Give all of them, in the same order."
        )
    columns = _find_all(path, matrix.column_names(), names, encoding.repeated)
    X = matrix.X[:, [columns[name] for name in names]]
    return matrix.frame, np.array(X if isinstance(X, np.ndarray) else X.toarray(), float, order="C")


def _row_ids(
    frame: Frame, named: str | None, encoding: TableEncoding, features: list[str], notes: list[str]
) -> np.ndarray:
    if named is not None:
        columns = [find_column(frame.path, frame.names, named)]
    else:
        trained = fold_text(encoding.id_column or "\0")
        columns = [i for i, name in enumerate(frame.names) if fold_text(name) == trained] or [
            column
            for column, name in enumerate(frame.names)
            if is_named_as_id(frame, column) and name not in features
        ]
    if not columns:
        return np.array([str(row) for row in range(1, len(frame.places) + 1)], dtype=object)
    column = min(columns, key=lambda i: (is_row_index(frame, i), frame.factor(i).repeats))
    notes.append(Note(f"The rows are named by {frame.names[column] or 'the first column'!r}."))
    return np.array(frame.text(column), dtype=object)
