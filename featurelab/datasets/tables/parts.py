"""The part that each column of a table plays. It is decided here, once."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.datasets.tables.columns import WEAK_LABELS, fold_text, merging_note, some
from featurelab.datasets.tables.encoding import indicator_names, indicators, learn_bounds
from featurelab.datasets.tables.factors import Factor
from featurelab.datasets.tables.frames import Frame, distinct_names
from featurelab.datasets.tables.giveaways import (
    find_counters,
    find_nested_counters,
    find_target_copies,
    tells_target,
    whole_columns,
)
from featurelab.datasets.tables.grouping import (
    MAX_CATEGORIES,
    GroupFinder,
    Grouping,
    Measurements,
    named_groups,
)
from featurelab.datasets.tables.identifiers import counts_rows, is_named_as_id, is_row_index
from featurelab.datasets.tables.numbers import parse_columns
from featurelab.datasets.tables.tall import stack_by_column, stack_by_row
from featurelab.datasets.tables.targets import Target

_DIAGNOSTICS = re.compile(
    r"^(diagnostics|general_info)[_.]|[\W_]diagnostics[_.](Versions|Configuration|Image|Mask)"
)
_REPEAT = re.compile(r"(\.+\d+|_[xy])$")  # What pandas and R add to a name that is taken.
_MAX_KEPT_CATEGORIES = 1000


class Part(StrEnum):
    """What a column of a table is used for. Only the first two become features."""

    FEATURE = "feature"
    CATEGORY = "category"
    TARGET = "target"
    GROUPS = "groups"
    ID = "id"
    COUNTER = "counter"
    TARGET_COPY = "target copy"
    LABEL_OR_FOLD = "label or fold"
    DIAGNOSTICS = "diagnostics"
    DESCRIPTION = "description"
    TEXT = "text"
    EMPTY = "empty"


_LEFT_OUT = {
    Part.ID: "hold ids",
    Part.COUNTER: "number the rows",
    Part.TARGET_COPY: "give the target away",
    Part.LABEL_OR_FOLD: "hold labels, groups or folds",
    Part.DIAGNOSTICS: "hold pyradiomics' diagnostics",
    Part.DESCRIPTION: "only describe the samples",
    Part.TEXT: "hold text that is no category",
    Part.EMPTY: "hold no values",
}


class Choices(NamedTuple):
    """The columns whose parts are settled already, by the user or by a join."""

    target: int | None
    groups: int | None
    id: int | None
    join_key: int | None
    keep: set[int]


@dataclass
class FeatureMatrix:
    """The features, with the bounds and categories by which they were read."""

    X: np.ndarray
    names: list[str]
    bounds: dict[str, tuple[float, float]]
    categories: dict[str, list[str]]


class Casting:
    """Gives each column of a frame its part: first by the user's word, then by name, then by value.

    Parameters
    ----------
    matrix : ndarray or sparse matrix, default=None
        The features, where they come apart from the frame.

    Attributes
    ----------
    names : list of str
        The columns' names, made distinct.
    parts : dict of int to Part
    grouping : Grouping or None
    """

    def __init__(
        self,
        frame: Frame,
        target: Target,
        choices: Choices,
        notes: list[str],
        matrix: np.ndarray | None = None,
    ) -> None:
        self._frame, self._target, self._choices, self._notes = frame, target, choices, notes
        self.names = distinct_names(frame.names, notes)
        self.parts = self._by_name()
        self._read_numbers()
        self._leave_out_giveaways()
        self.grouping = self._find_groups(matrix)
        self._find_categories()
        self._note_left_out()

    def id_column(self) -> int | None:
        """Return the column that best names the rows."""
        if self._choices.id is not None:
            return self._choices.id
        frame = self._frame

        def rank(column: int) -> tuple[bool, ...]:
            factor = frame.factor(column)
            real = not is_row_index(frame, column)
            distinct = not factor.repeats and not factor.n_gaps
            named = self.parts[column] != Part.TEXT
            return real, distinct, named, not counts_rows(frame, column)

        columns = self._having(Part.ID, Part.GROUPS)
        columns += [column for column in self._having(Part.TEXT) if rank(column)[1]]
        return max(columns, key=rank) if len(columns) > 1 else next(iter(columns), None)

    def features(self) -> FeatureMatrix:
        """Gather the numbers and the categories, in the table's order."""
        columns = self._having(Part.FEATURE, Part.CATEGORY)
        if not columns:
            raise InputError(
                f"{self._frame.path} has no column of numbers to use as a feature. "
                + " ".join(self._notes)
            )
        pairs = map(tuple, np.nan_to_num(self._bounds).tolist())
        bounds = {
            self.names[column]: pair
            for column, pair in zip(self._numeric, pairs, strict=True)
            if self.parts[column] == Part.FEATURE
        }
        if columns == self._numeric:
            X = stack_by_row(self._X.T, len(self._X), self._X.dtype)
            return FeatureMatrix(X, list(bounds), bounds, {})
        places = {column: place for place, column in enumerate(self._numeric)}
        vectors, names, categories = [], [], {}
        for column in columns:
            name = self.names[column]
            if column in places:
                vectors.append(self._X[:, places[column]])
                names.append(name)
            else:
                factor = self._frame.factor(column)
                order = np.argsort(factor.keys)
                levels = categories[name] = [factor.levels[code] for code in order]
                codes = np.r_[np.argsort(order), -1][factor.codes]
                vectors.extend(indicators(codes, len(levels)).T)
                names += indicator_names(name, levels)
        if len(set(names)) < len(names):
            raise InputError(
                f"{self._frame.path} has a column with the name of a category's feature, such as "
                f"{max(names, key=names.count)!r}; remove one of the two."
            )
        X = stack_by_row(vectors, len(self._X), self._X.dtype)
        return FeatureMatrix(X, names, bounds, categories)

    def _having(self, *parts: Part) -> list[int]:
        return [column for column, part in self.parts.items() if part in parts]

    def _is_open(self, column: int, part: Part) -> bool:
        """Tell whether a column has this part for now, and may lose it."""
        return self.parts[column] == part and column not in self._choices.keep

    def _by_name(self) -> dict[int, Part]:
        """Settle what the names can. The rest are features until their values say otherwise."""
        frame, choices = self._frame, self._choices
        given = {choices.join_key: Part.ID, choices.id: Part.ID, choices.groups: Part.GROUPS}
        given |= dict.fromkeys(choices.keep, Part.FEATURE) | {choices.target: Part.TARGET}
        n_measured = len(frame.names) if frame.n_measured is None else frame.n_measured
        target = fold_text(self._target.name)
        beside = choices.target is None  # Then a `y` in the table is a second copy of the labels.
        parts = {}
        for column, (name, role) in enumerate(zip(frame.names, frame.roles, strict=True)):
            if column in given:
                parts[column] = given[column]
            elif _DIAGNOSTICS.search(name):
                parts[column] = Part.DIAGNOSTICS
            elif name.casefold().startswith(target) and fold_text(_REPEAT.sub("", name)) == target:
                parts[column] = Part.TARGET_COPY
            elif role in ("label", "fold", "split", "group") and (
                beside or name.lower() not in WEAK_LABELS
            ):
                parts[column] = Part.LABEL_OR_FOLD
            elif is_named_as_id(frame, column):
                parts[column] = Part.ID
            else:
                parts[column] = Part.FEATURE if column < n_measured else Part.DESCRIPTION
        return parts

    def _read_numbers(self) -> None:
        frame, columns = self._frame, self._having(Part.FEATURE)
        parsed = parse_columns(
            [frame.columns[i] for i in columns], lambda i, row: frame.where(columns[i], row)
        )
        numbers = {
            i: values for i, values in zip(columns, parsed, strict=True) if values is not None
        }
        self.parts |= {column: Part.TEXT for column in columns if column not in numbers}
        self._numeric = list(numbers)
        dtype = np.result_type(np.float32, *{values.dtype for values in numbers.values()})
        # Most of the checks run down the columns.
        self._X = stack_by_column(list(numbers.values()), len(frame.places), dtype)
        names = [self.names[column] for column in self._numeric]
        self._bounds = learn_bounds(frame.path, self._X, names, self._notes)
        self._assign(np.flatnonzero(np.isnan(self._bounds[:, 1])), Part.EMPTY)

    def _assign(self, places: np.ndarray | list[int], part: Part) -> None:
        """Take the features at these places of X for something else."""
        for column in (self._numeric[place] for place in places):
            if self._is_open(column, Part.FEATURE):
                self.parts[column] = part

    def _leave_out_giveaways(self) -> None:
        names = [self.names[column] for column in self._numeric]
        self._assign(find_target_copies(self._X, names, self._target), Part.TARGET_COPY)
        self._whole = whole_columns(self._X)
        self._assign(find_counters(self._X, self._whole), Part.COUNTER)

    def _find_groups(self, matrix: np.ndarray | None) -> Grouping | None:
        frame, choices = self._frame, self._choices
        if choices.groups is not None:
            grouping: Grouping | None = named_groups(frame, choices.groups, self._notes)
        else:
            ids = [column for column in self._having(Part.ID) if column != choices.id]
            ids += [i for i in self._having(Part.LABEL_OR_FOLD) if frame.roles[i] == "group"]
            # Regions that were drawn on one image share its hash.
            hashes = [i for i in self._having(Part.DIAGNOSTICS) if frame.names[i].endswith("Hash")]
            texts = self._having(Part.TEXT, Part.DESCRIPTION)
            texts = [i for i in texts if i not in choices.keep] + hashes
            finder = GroupFinder(frame, ids, texts, self._measurements(matrix), self._target)
            grouping = finder.find(self._notes)
        if grouping:
            self.parts |= dict.fromkeys(grouping.columns, Part.GROUPS)
            self._assign(find_nested_counters(self._X, self._whole, grouping.codes), Part.ID)
        return grouping

    def _measurements(self, matrix: np.ndarray | None) -> Measurements:
        if matrix is not None:
            return Measurements(matrix, np.arange(matrix.shape[1]), {}, [])
        features = np.flatnonzero([self.parts[column] == Part.FEATURE for column in self._numeric])
        whole = {place: self._numeric[place] for place in self._whole.tolist()}
        counters = self._having(Part.COUNTER)
        whole = {p: i for p, i in whole.items() if self._is_open(i, Part.FEATURE) or i in counters}
        return Measurements(self._X, features, whole, counters)

    def _find_categories(self) -> None:
        for column in self._having(Part.TEXT):
            factor, name = self._frame.factor(column), self.names[column]
            if column in self._choices.keep:
                if not 1 < len(factor.levels) <= _MAX_KEPT_CATEGORIES:
                    raise InputError(
                        f"{name!r} has {len(factor.levels):,} distinct texts, and a category has 2 "
                        f"to {_MAX_KEPT_CATEGORIES:,}; take it out of --keep."
                    )
            elif not _is_category(factor):
                continue
            elif tells_target(factor, name, self._target):
                self.parts[column] = Part.TARGET_COPY
                continue
            self.parts[column] = Part.CATEGORY
            if factor.merged:
                self._notes.append(merging_note(f"values of {name!r}", factor.merged))
        if encoded := [self.names[column] for column in self._having(Part.CATEGORY)]:
            self._notes.append(Note(f"Encoded categories as 0/1 features: {some(encoded, 50)}."))

    def _note_left_out(self) -> None:
        left_out = defaultdict(list)
        for column in self._having(*_LEFT_OUT):
            left_out[self.parts[column]].append(self.names[column])
        for part, names in left_out.items():
            text = f"Left out the columns that {_LEFT_OUT[part]}: {some(names, 50)}."
            guessed = part in (Part.COUNTER, Part.TARGET_COPY)
            self._notes.append(Note(text + guessed * " To use one anyway, name it in --keep."))


def _is_category(factor: Factor) -> bool:
    count, n_filled = len(factor.levels), factor.counts.sum()
    # A long tail of rare values, as countries have, is fine where there are rows enough.
    most = max(2, min(MAX_CATEGORIES, n_filled / 2), min(100, n_filled / 50))
    return factor.repeats and 2 <= count <= most
