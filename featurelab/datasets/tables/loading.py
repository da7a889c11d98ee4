"""Feature tables, as a matrix with its target and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Exclusion, warn_of
from featurelab.base.tasks import Task, decide_task
from featurelab.datasets.tables.columns import find_column, fold_text, some
from featurelab.datasets.tables.encoding import TableEncoding, learn_bounds, refuse_infinities
from featurelab.datasets.tables.factors import Factor
from featurelab.datasets.tables.files import MATRICES
from featurelab.datasets.tables.frames import Frame, distinct_names, repeated_names
from featurelab.datasets.tables.joins import join_sheet, with_first_row
from featurelab.datasets.tables.numbers import is_number
from featurelab.datasets.tables.parts import Casting, Choices, FeatureMatrix, Part
from featurelab.datasets.tables.sheets import Source, source_path
from featurelab.datasets.tables.sources import read_frame
from featurelab.datasets.tables.targets import Target, choose_target, read_target

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from featurelab.datasets.tables.matrices import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A feature table, with the decisions that were made in reading it.

    Attributes
    ----------
    X : float ndarray or sparse matrix of shape (n_samples, n_features)
        NaN marks a missing value.
    target : ndarray of shape (n_samples,)
        Numbers if every label is one, and otherwise text.
    groups : ndarray of str, or None
        Each row's patient or other subject, where some have several rows.
    feature_names : ndarray of str
        Distinct. A category's are like ``sex=M``, and a bare matrix's are x0, x1 and so on.
    notes : list of str
        Which columns were used as what, and what was left out and why.
    task : {"classification", "regression"}
        Whether the target holds classes or a quantity. If not given, it is read from `target`.
    ids : ndarray of str, or None
        Each row's name, where the table has a column of them.
    target_name : str
        The column that the target came from.
    parts : dict of str to Part
        What each column was used for. A `Part` is a string such as "feature", "id" or "counter".
    encoding : TableEncoding
        What `read_features` needs to read new rows in the same way.
    """

    X: "np.ndarray | csr_array"
    target: np.ndarray
    groups: np.ndarray | None
    feature_names: np.ndarray
    notes: list[str]
    task: Task = "auto"  # type: ignore[assignment]
    _ids: Factor | None = None
    target_name: str = "label"
    parts: dict[str, Part] = field(default_factory=dict)
    encoding: TableEncoding = field(default_factory=TableEncoding)

    def __post_init__(self) -> None:
        object.__setattr__(self, "task", decide_task(self.target, self.task))

    @cached_property
    def ids(self) -> np.ndarray | None:
        """Each row's name. The strings are made on first use, since few callers need them."""
        return None if self._ids is None else self._ids.text()

    def __repr__(self) -> str:
        n_rows, n_features = self.X.shape
        groups = "" if self.groups is None else f" in {len(set(self.groups)):,} groups"
        return f"<Table of {n_rows:,} rows{groups} and {n_features:,} features, for {self.task}>"


def load_table(
    path: Source,
    target: str | None = None,
    groups: str | None = None,
    id_column: str | None = None,
    labels: "Source | None" = None,
    transpose: bool = False,
    sheet: str | None = None,
    *,
    task: str = "auto",
    keep: Sequence[str] = (),
) -> Table:
    """Load a table of features, and decide the part that each of its columns plays.

    Ids, counters of the rows and copies of the target never become features. Categories in
    text become 0/1 features, and codes such as -9999 become NaN.

    Parameters
    ----------
    path : str, Path or DataFrame
        Delimited text, a workbook, ARFF or a GEO series matrix, each of which may be in a .gz,
        .bz2, .xz or .zip; or a Parquet, MATLAB, .npz or HDF5 file.
    target : str, default=None
        The column or variable to predict. By default, one named like "label", "class" or "Y".
    groups : str, default=None
        The column or variable whose equal values stay together in every split. By default, an
        id that repeats, under any name.
    id_column : str, default=None
        A column that names the rows, and is neither a feature nor the groups.
    labels : str, Path or DataFrame, default=None
        A second sheet with the target. It joins on ids if it shares them, and else row by row.
    transpose : bool, default=False
        Whether features are in rows, and samples in columns.
    sheet : str, default=None
        The worksheet of a workbook, or the file of a .zip, where there are several.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether the target holds classes or a quantity. "auto" reads it from the values.
    keep : sequence of str, default=()
        Columns to use as features, whatever they look like.

    Returns
    -------
    Table
        The features, target and groups, with notes on each decision.

    See Also
    --------
    read_features : Reads new rows, without a target, as this read the old.

    Examples
    --------
    >>> import pandas as pd
    >>> from featurelab.datasets import load_table
    >>> visits = pd.DataFrame(
    ...     {
    ...         "patient": ["P1", "P1", "P2", "P3"],
    ...         "sex": ["F", "F", "M", "F"],
    ...         "volume": [1.5, 1.7, 4.0, 2.2],
    ...         "label": ["low", "low", "high", "high"],
    ...     }
    ... )
    >>> table = load_table(visits)
    >>> table
    <Table of 4 rows in 3 groups and 2 features, for classification>
    >>> table.feature_names.tolist()
    ['sex=M', 'volume']
    """
    notes: list[str] = []
    second = None if labels is None else read_frame(labels, None, False, notes)
    matrix = None
    if (file := source_path(path)).suffix.lower() in MATRICES:
        from featurelab.datasets.tables.matrices import read_matrix

        # A named group column may be in either file.
        beside = second and groups and fold_text(groups) in map(fold_text, second.names)
        wanted = None if second else target, None if beside else groups
        matrix = read_matrix(file, *wanted, transpose, notes)
        frame, groups = matrix.frame, groups or matrix.groups
        target = target if second else matrix.target
    else:
        frame = read_frame(path, sheet, transpose, notes)
        _check_header(frame)
        frame.factor_ahead()

    def find(name: str | None) -> int | None:
        return None if name is None else find_column(file, frame.names, name)

    if matrix and id_column not in frame.names:  # A matrix has no columns to set aside.
        id_column = None
    label = key = None
    if second is None:
        label, found = _own_target(frame, target, task, notes)
    else:
        frame, key, found = _joined_target(frame, second, target, find(id_column), task, notes)
    if not len(found.rows):
        raise InputError(f"{file} has no labels; name them with --target, or give --labels.")
    if n_unlabelled := len(frame.places) - len(found.rows):
        notes.append(Exclusion.of(n_unlabelled, "row(s) with no label"))
        frame = frame.take(found.rows)
        matrix = matrix and matrix._replace(X=matrix.X[found.rows])

    # A matrix's columns are all features as it is.
    wanted_names = [] if matrix else [keep] if isinstance(keep, str) else keep
    kept = {find_column(file, frame.names, name) for name in wanted_names}
    choices = Choices(label, find(groups), find(id_column), key, kept)
    casting = Casting(frame, found, choices, notes, matrix.X if matrix else None)
    features = _matrix_features(matrix, notes) if matrix else casting.features()
    ids = casting.id_column()
    parts = dict(zip(casting.names, casting.parts.values(), strict=True))
    warn_of(notes)
    return Table(
        features.X,
        found.values,
        casting.grouping.labels if casting.grouping else None,
        np.array(features.names, dtype=object),
        notes,
        found.task,
        None if ids is None else frame.factor(ids),
        found.name,
        parts | dict.fromkeys(features.names if matrix else (), Part.FEATURE),
        TableEncoding(
            features.categories,
            features.bounds,
            None if ids is None else casting.names[ids],
            len(features.names) if matrix and matrix.names is None else None,
            repeated_names((matrix.names or []) if matrix else frame.names),
        ),
    )


def _check_header(frame: Frame) -> None:
    names = frame.names
    numbers = frame.unit == "line" and all(name and is_number(name) for name in names)
    if numbers and names != [str(index) for index in range(len(names))]:  # As pandas names them.
        raise InputError(
            f"{frame.path} starts with numbers ({some(names, 3)}); add a row of names."
        )


def _own_target(frame: Frame, name: str | None, task: str, notes: list[str]) -> tuple[int, Target]:
    column = choose_target(frame, name)
    if column is None:
        # The columns that describe the samples are the likeliest.
        names = frame.names[frame.n_measured :]
        choice = f"choose one of {some(names, 12)}" if frame.n_measured != 0 else "name it"
        raise InputError(
            f"{frame.path} has no column named 'label'; {choice} with --target, or give --labels."
        )
    cells, name = frame.columns[column], frame.names[column]
    where, factor = partial(frame.where, column), partial(frame.factor, column)
    return column, read_target(cells, task, name, where, notes, factor)


def _joined_target(
    frame: Frame, sheet: Frame, name: str | None, id_column: int | None, task: str, notes: list[str]
) -> tuple[Frame, int | None, Target]:
    """Return the table with the sheet's other columns, the key that joined them, and the target."""
    sheet = with_first_row(sheet, len(frame.places))
    join = join_sheet(frame, sheet, name, id_column, notes)
    rows = pa.array(join.rows, mask=join.rows < 0)
    target = read_target(
        sheet.columns[join.label].take(rows),
        task,
        sheet.names[join.label],
        lambda row: sheet.where(join.label, join.rows[row]),
        notes,
    )
    taken = set(map(fold_text, frame.names))
    # The sheet's key stays too, since its name may say that the table's holds patients.
    others = [i for i, other in enumerate(sheet.names) if other and fold_text(other) not in taken]
    others = [column for column in others if column != join.label]
    columns = [sheet.columns[column].take(rows) for column in others]
    return frame.described_by([sheet.names[i] for i in others], columns), join.table_key, target


def _matrix_features(matrix: "Matrix", notes: list[str]) -> FeatureMatrix:
    X, path = matrix.X, matrix.frame.path
    names = distinct_names(matrix.column_names(), notes)
    if not isinstance(X, np.ndarray):
        refuse_infinities(path, names, X.indices[np.isinf(X.data)])
        return FeatureMatrix(X, names, {}, {})
    pairs = np.nan_to_num(learn_bounds(path, X, names, notes)).tolist()
    return FeatureMatrix(X, names, dict(zip(names, map(tuple, pairs), strict=True)), {})
