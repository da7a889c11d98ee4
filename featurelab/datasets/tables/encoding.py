"""How a table's columns became features, kept so that a saved model reads new rows alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution
from featurelab.datasets.tables.columns import some
from featurelab.datasets.tables.tall import map_tall

# What people type for a missing number. 99 and -1 are too often real.
_CODES = np.sort(
    [sign * (10**digits - 1) for sign in (-1, 1) for digits in range(3, 10)]
    + [-99, -99.9, -99.99, -999.9, -999.99, -9999.9, -9999.99]
    + [-888, -8888, -777, -7777, -32768]
)
_REACH = 3  # A code is real if it is within this many ranges of a column's other values.


@dataclass(frozen=True)
class TableEncoding:
    """What `read_features` needs in order to read new rows as `load_table` read the old.

    Attributes
    ----------
    categories : dict of str to list of str
        The values of each text column that became 0/1 features, named like ``sex=M``.
    bounds : dict of str to (float, float)
        For each column of numbers, the values beyond which a code such as -9999 is a gap.
    id_column : str or None
        The column that named the rows.
    width : int or None
        The number of columns of a matrix that had no names.
    repeated : list of str
        The names that several columns had. Those columns are told apart by their order.
    """

    categories: dict[str, list[str]] = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    id_column: str | None = None
    width: int | None = None
    repeated: list[str] = field(default_factory=list)

    def only(self, names: Iterable[str]) -> Self:
        """Return the part that these features need."""
        wanted = set(names)
        categories = {
            column: levels
            for column, levels in self.categories.items()
            if wanted.intersection(indicator_names(column, levels))
        }
        bounds = {name: pair for name, pair in self.bounds.items() if name in wanted}
        return replace(self, categories=categories, bounds=bounds)

    def to_dict(self) -> dict[str, Any]:
        """Return the record as JSON can hold it."""
        return asdict(self)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        """Undo `to_dict`."""
        bounds = {name: (low, high) for name, (low, high) in fields.get("bounds", {}).items()}
        return cls(**{**fields, "bounds": bounds})


def indicator_names(column: str, levels: Sequence[str]) -> list[str]:
    """Name a category's features: one for each value, but of two values only the second."""
    return [f"{column}={level}" for level in levels[int(len(levels) == 2) :]]


def indicators(codes: np.ndarray, n_levels: int) -> np.ndarray:
    """Return the columns that `indicator_names` names. A code of -1 gives NaN."""
    rows = np.vstack([np.eye(n_levels), np.full(n_levels, np.nan)])
    return rows[:, int(n_levels == 2) :].take(codes, axis=0)


def learn_bounds(path: Path, X: np.ndarray, names: Sequence[str], notes: list[str]) -> np.ndarray:
    """Apply `learn_codes` to a table's features, refuse infinities, and return the bounds."""
    bounds, codes = learn_codes(X)
    refuse_infinities(path, names, np.flatnonzero(np.isinf(bounds).any(axis=1)))
    note_codes(codes, names, notes)
    return bounds


def refuse_infinities(path: Path, names: Sequence[str], columns: np.ndarray) -> None:
    """Name the columns that hold an infinity, if there are any."""
    if len(columns):
        raise InputError(
            f"{path} has infinite values in {some(names[i] for i in np.unique(columns))}; "
            "replace them with numbers, or leave them empty."
        )


def note_codes(codes: Mapping[int, float], names: Sequence[str], notes: list[str]) -> None:
    """Say in which columns a code was taken for a gap."""
    if codes:
        values = ", ".join(f"{code:.7g}" for code in sorted(set(codes.values())))
        columns = some((names[column] for column in codes), 20)
        notes.append(Caution(f"Took {values} for a missing value in {columns}."))


def learn_codes(X: np.ndarray) -> tuple[np.ndarray, dict[int, float]]:
    """Put NaN for missing-value codes that lie far from the rest of their column.

    Returns the bounds, of shape (n_columns, 2), and what `blank_codes` found. The bounds of a
    column that holds nothing else are NaN, and those of a column with an infinity are infinite.
    """
    low, high = map_tall(lambda extreme: extreme.reduce(X), (np.fmin, np.fmax), len(X))
    suspects = np.flatnonzero(_is_code(low) | _is_code(high))
    for column in suspects:
        others = X[~_is_code(X[:, column]), column]
        low[column], high[column] = (f.reduce(others, initial=np.nan) for f in (np.fmin, np.fmax))
    with np.errstate(over="ignore", invalid="ignore"):
        reach = np.fmin(_REACH * (high.astype(float) - low), 1e300)
        bounds = np.stack([np.where(low >= 0, 0, low - reach), high + reach], axis=1)
    return bounds, blank_codes(X, bounds, suspects)


def blank_codes(X: np.ndarray, bounds: np.ndarray, columns: Iterable[int]) -> dict[int, float]:
    """Put NaN for the codes that lie out of bounds, and return one code from each such column."""
    found = {}
    for column in columns:
        values, (least, most) = X[:, column], bounds[column]
        gaps = _is_code(values) & ~((least <= values) & (values <= most))
        if gaps.any():
            found[int(column)] = float(values[gaps][0])
            values[gaps] = np.nan
    return found


def _is_code(values: np.ndarray) -> np.ndarray:
    codes = _CODES.astype(values.dtype)
    return codes[np.searchsorted(codes[:-1], values)] == values
