"""The clinical sheet's other columns: covariates and sites."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.scans.labels import Labels
from featurelab.datasets.tables.columns import find_column, fold_text, is_missing, some, unify
from featurelab.datasets.tables.encoding import blank_codes, learn_bounds, note_codes
from featurelab.datasets.tables.numbers import parse_columns

Columns = dict[str, np.ndarray]
UNKNOWN_SITE = "unknown"
_ADVICE = r"Give a regular expression with brackets round the site, as in '^(\w+?)-'."


@dataclass(frozen=True)
class PatientSheet:
    """A sheet, and for each patient the rows that are theirs, as (line, cells)."""

    path: Path
    header: list[str]
    rows: list[list[tuple[int, list[str]]]]

    @classmethod
    def of(cls, labels: Labels, lines: Sequence[Sequence[int]]) -> Self:
        """Take each patient's lines of a joined sheet, and any others that repeat their ids."""
        column, by_id = labels.header.index(labels.id_name), defaultdict(list)
        for line, cells in labels.cells.items():
            by_id[fold_text(cells[column])].append((line, cells))
        ids = ({fold_text(labels.cells[line][column]) for line in each} for each in lines)
        rows = [sorted(row for name in each for row in by_id[name]) for each in ids]
        return cls(labels.path, labels.header, rows)

    def spelling(self, name: str) -> str:
        """Return a column's name as the sheet writes it."""
        return self.header[find_column(self.path, self.header, name)]

    def has(self, name: str) -> bool:
        """Tell whether there is such a column."""
        return fold_text(name) in map(fold_text, self.header)

    def cells(self, name: str) -> list[str]:
        """Return each patient's value, or "" for a gap."""
        column, values = find_column(self.path, self.header, name), []
        for rows in self.rows:
            said = {
                fold_text(c[column]): (n, c[column]) for n, c in rows if not is_missing(c[column])
            }
            if len(said) > 1:
                (first, one), (second, other), *_ = said.values()
                raise InputError(
                    f"{self.path} gives one patient {one!r} (line {first}) and {other!r} (line "
                    f"{second}) for {name!r}; give each patient one value."
                )
            values.append(next((value for _, value in said.values()), ""))
        return values

    def numbers(self, names: Sequence[str], only_numbers: bool) -> list[np.ndarray | None]:
        """Return columns as floats, or None for one that is text."""

        def where(column: int, row: int) -> str:
            line = self.rows[row][0][0] if self.rows[row] else "?"
            return f"{self.path}, line {line}, column {names[column]!r}"

        columns = [pa.array(self.cells(name), pa.string()) for name in names]
        return parse_columns(columns, where, only_numbers)

    def categories(self, name: str, notes: list[str]) -> np.ndarray:
        """Return a column as text, with NaN for gaps."""
        cells = unify([re.sub(r"^(\d+)[.,]0+$", r"\1", c) for c in self.cells(name)], name, notes)
        return np.array([cell or np.nan for cell in cells], dtype=object)


def learn_covariates(
    sheet: PatientSheet,
    names: Sequence[str],
    categorical: Sequence[str],
    layout: CohortLayout,
    notes: list[str],
) -> tuple[Columns, CohortLayout]:
    """Read the covariates, and add to the layout which of them are numbers."""
    forced = list(map(sheet.spelling, categorical))
    names = list(dict.fromkeys([*map(sheet.spelling, names), *forced]))
    free = [name for name in names if name not in forced]
    parsed = zip(free, sheet.numbers(free, only_numbers=False), strict=True)
    numbers = {name: values for name, values in parsed if values is not None}
    matrix = np.array(list(numbers.values()), dtype=float).reshape(-1, len(sheet.rows)).T
    bounds = learn_bounds(sheet.path, matrix, list(numbers), notes).tolist() if numbers else []
    columns = dict(zip(numbers, matrix.T, strict=True))
    texts = {name: sheet.categories(name, notes) for name in names if name not in numbers}
    if empty := [name for name, values in (columns | texts).items() if (values != values).all()]:
        raise InputError(
            f"{sheet.path} has no value of {some(empty)} for any patient; leave it out."
        )
    kinds = {"numeric": tuple(columns), "categorical": tuple(texts)}
    return columns | texts, replace(layout, **kinds, bounds=tuple(map(tuple, bounds)))  # type: ignore[arg-type]


def read_covariates(sheet: PatientSheet, layout: CohortLayout, notes: list[str]) -> Columns:
    """Read new patients' covariates as those of training were. A missing column is all gaps."""
    count = len(sheet.rows)
    matrix = np.full((count, len(layout.numeric)), np.nan)
    given = [name for name in layout.numeric if sheet.has(name)]
    for name, values in zip(given, sheet.numbers(given, only_numbers=True), strict=True):
        if values is not None and np.isinf(values).any():
            raise InputError(f"{sheet.path} has an infinite {name!r}; correct it, or empty it.")
        matrix[:, layout.numeric.index(name)] = values
    codes = blank_codes(matrix, np.array(layout.bounds), range(len(layout.numeric)))
    note_codes(codes, layout.numeric, notes)
    columns = dict(zip(layout.numeric, matrix.T, strict=True))
    for name in layout.categorical:
        gaps = np.full(count, np.nan, dtype=object)
        columns[name] = sheet.categories(name, notes) if sheet.has(name) else gaps
    return columns


def sites_in_column(sheet: PatientSheet, name: str, notes: list[str]) -> np.ndarray:
    """Read each patient's site from the sheet."""
    cells = unify(sheet.cells(name), "sites", notes)
    if blank := cells.count(""):
        notes.append(Caution(f"{blank:,} patient(s) have no site, and count as {UNKNOWN_SITE!r}."))
    return np.array([cell or UNKNOWN_SITE for cell in cells])


def sites_in_ids(patients: Sequence[str], pattern: str, notes: list[str]) -> np.ndarray:
    """Read each patient's site from their id."""
    sites = _matched_sites(patients, pattern)
    if missed := [patient for patient, site in zip(patients, sites, strict=True) if not site]:
        raise InputError(
            f"The site pattern {pattern!r} finds no site in {some(missed, 3)}. {_ADVICE}"
        )
    return np.array(unify(sites, "sites", notes))


def new_sites(
    sheet: PatientSheet, patients: Sequence[str], layout: CohortLayout
) -> np.ndarray | None:
    """Read new patients' sites as those of training were, with "" where one is unknown."""
    if layout.site_pattern:
        return np.array(_matched_sites(patients, layout.site_pattern))
    if not layout.site_column:
        return None
    given = sheet.has(layout.site_column)
    return np.array(sheet.cells(layout.site_column) if given else [""] * len(patients))


def _matched_sites(patients: Sequence[str], pattern: str) -> list[str]:
    try:
        expression = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"The site pattern {pattern!r} is faulty ({error}). {_ADVICE}") from None
    matches = [expression.search(patient) if expression.groups else None for patient in patients]
    return [(match and match[1]) or "" for match in matches]
