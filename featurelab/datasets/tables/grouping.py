"""Which of a table's rows belong to one subject, and so stay together in every split."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.datasets.tables.columns import is_placeholder, merging_note
from featurelab.datasets.tables.factors import Factor, factorize, first_rows
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.identifiers import ID_ROLES
from featurelab.datasets.tables.likeness import Evidence, Likeness
from featurelab.datasets.tables.targets import Target

MAX_CATEGORIES = 20

_MIN_GROUPS = 5
_MIN_BESIDE_PATIENTS = 10  # With fewer values, an id that joins patients is a site or a scanner.
_EDGE_COLUMNS = 4
# The subject in a name such as P017_slice3.png.
_STEM = re.compile(r"(.*\d.*?)[\W_]+[^\W_]+")
_EXTENSION = re.compile(r"(\.[A-Za-z]\w{1,3})+$")


class Grouping(NamedTuple):
    """Each row's group, and the columns that say so."""

    labels: np.ndarray
    codes: np.ndarray
    columns: list[int]


class Measurements(NamedTuple):
    """A table's numbers: those of `X`'s columns that are features, and those that are whole.

    `whole` maps a column of `X` to the frame's. `counters` are the frame's columns among those
    that seem to number the rows.
    """

    X: np.ndarray
    features: np.ndarray
    whole: dict[int, int]
    counters: list[int]


@dataclass
class _Candidate:
    column: int
    values: np.ndarray  # A number for each row, or NaN.
    named: bool = False
    person: bool = False
    factor: Factor | None = None
    place: int | None = None  # In X.
    is_stem: bool = False
    evidence: Evidence = Evidence()  # noqa: RUF009


def named_groups(frame: Frame, column: int, notes: list[str]) -> Grouping:
    """Group by the column that the user, or the format, named."""
    factor = _real_ids(frame.factor(column))
    _check_complete(frame, column, factor)
    _note(frame.names[column], factor, notes)
    return Grouping(np.array(list(factor.levels), str).take(factor.codes), factor.codes, [column])


class GroupFinder:
    """Finds the ids that repeat, by their names or else by how their rows resemble each other.

    Joining two subjects costs a little training data, and dividing one inflates the score, so
    doubt goes to joining.

    Parameters
    ----------
    ids, texts : sequence of int
        The columns that are named as ids or groups, and the other columns of text.
    """

    def __init__(
        self,
        frame: Frame,
        ids: Sequence[int],
        texts: Sequence[int],
        numbers: Measurements,
        target: Target,
    ) -> None:
        self._frame, self._ids, self._texts = frame, ids, texts
        self._numbers, self._target = numbers, target
        self._people = [i for i in ids if frame.roles[i] == "patient" and not self._is_arm(i)]

    def find(self, notes: list[str]) -> Grouping | None:
        """Return the groups, or None if each row is a subject of its own."""
        candidates = self._named()
        if not any(candidate.person for candidate in candidates):
            candidates += self._by_text()
            candidates += self._by_number([] if candidates else notes)
        if not candidates:
            self._note_hidden_people(notes)
            return None
        if len(candidates) > 1:
            candidates.sort(key=self._rank, reverse=True)
        first = candidates[0]
        factor = first.factor or self._frame.factor(first.column)
        complete = any(not _real_ids(self._frame.factor(i)).n_gaps for i in self._people)
        if first.person and not (complete and factor.n_gaps):
            _check_complete(self._frame, first.column, factor)
        elif factor.n_gaps and not complete:
            public = f"{factor.n_gaps:,} row(s) have no {self._name(first)!r}; each stands alone."
            notes.append(Caution(public))
        _note(self._name(first), factor, notes, first)

        codes, used = _alone_if_blank(factor.codes), [first]
        for other in candidates[1:]:
            if (joined := self._joined(codes, other, first.person)) is not None:
                codes = joined
                used.append(other)
                _note(self._name(other), None, notes, other)
        rows = first_rows(codes)
        labels = np.array([*factor.levels, ""], object)[factor.codes[rows]]
        for group in np.flatnonzero(factor.codes[rows] < 0).tolist():
            labels[group] = f"({self._frame.place(rows[group])})"
        columns = [candidate.column for candidate in used if not candidate.is_stem]
        return Grouping(labels.astype(str).take(codes), codes, columns)

    @cached_property
    def _likeness(self) -> Likeness:
        return self._likeness_of(np.arange(len(self._target.values)))

    def _likeness_of(self, rows: np.ndarray) -> Likeness:
        return Likeness(self._numbers.X, self._numbers.features, rows, self._target)

    def _name(self, candidate: _Candidate) -> str:
        name = self._frame.names[candidate.column] or f"column {candidate.column + 1}"
        return f"start of {name}" if candidate.is_stem else name

    def _is_arm(self, column: int) -> bool:
        """Tell whether a `group` or `case` column holds the few arms of a study."""
        name = self._frame.names[column].lower()
        if name.endswith("id") or not (self._frame.roles[column] == "group" or name == "case"):
            return False
        count = len(self._frame.factor(column).levels)
        labels = self._target.codes
        return count < _MIN_GROUPS or count <= labels.max() + 1 < len(labels) / 3

    def _could_be_subjects(self, factor: Factor, least: int) -> bool:
        """Rule out a category: it has few values, or one very common, or one for each class."""
        n_classes = self._target.codes.max() + 1 if self._target.task == "classification" else 0
        least = max(least, _MIN_BESIDE_PATIENTS) if self._people else least
        if not factor.repeats or len(factor.levels) < least:
            return False
        if len(factor.levels) < 2 * n_classes and self._has_one_label(factor):
            return False
        return bool(factor.counts.max() <= len(factor.codes) / 3)

    def _has_one_label(self, factor: Factor) -> bool:
        codes, labels = _alone_if_blank(factor.codes), self._target.codes
        return bool((labels == labels[first_rows(codes)[codes]]).all())

    def _named(self) -> list[_Candidate]:
        found = []
        for column in self._ids:
            if not self._frame.factor(column).repeats or self._is_arm(column):
                continue
            factor, person = _real_ids(self._frame.factor(column)), column in self._people
            sure = self._frame.roles[column] in ("group", *ID_ROLES) and len(factor.levels) > 1
            if factor.repeats and (
                person
                or (sure and not self._people)
                or self._could_be_subjects(factor, _MIN_GROUPS - self._has_one_label(factor))
            ):
                found.append(_Candidate(column, _shuffled(factor), True, person, factor))
        return found

    def _by_text(self) -> list[_Candidate]:
        found = []
        for column in [*self._ids, *self._texts]:
            factor = self._frame.factor(column)
            is_stem = not factor.repeats
            if column in self._ids and not is_stem:
                continue
            factor = _stems(factor) if is_stem else _real_ids(factor)
            if not self._could_be_subjects(factor, _MIN_GROUPS):
                continue
            candidate = _Candidate(column, _shuffled(factor), factor=factor, is_stem=is_stem)
            candidate.evidence = self._likeness.evidence(candidate.values)
            by_look = not is_stem and not self._people and _looks_like_ids(factor)
            if by_look or candidate.evidence.is_enough:
                found.append(candidate)
        return found

    def _by_number(self, notes: list[str]) -> list[_Candidate]:
        X, whole = self._numbers.X, self._numbers.whole
        if not whole:
            return []
        places = np.array(list(whole), dtype=int)
        head = X[:: 1 + len(X) // 500, places]
        places = places[np.fmax.reduce(head) - np.fmin.reduce(head) >= _MIN_GROUPS]
        if len(places) > 3 * _EDGE_COLUMNS:  # Ids are seldom in the middle of a table of counts.
            likely = self._likeness.shortlist(X, places, _EDGE_COLUMNS)
            counters = [place for place in places if whole[place] in self._numbers.counters]
            edges = [*places[:_EDGE_COLUMNS], *places[-_EDGE_COLUMNS:]]
            places = np.unique([*edges, *likely, *counters])
        found, doubtful = [], []
        for place in places:
            candidate = _Candidate(whole[place], X[:, place], place=place)
            candidate.evidence = self._likeness.evidence(candidate.values, place)
            one_label = candidate.evidence.one_label
            by_layout = not self._people and _in_blocks(candidate.values, one_label)
            if candidate.column in self._numbers.counters:
                # With a few repeats it numbers subjects. One that starts again may number slices.
                by_layout = one_label or 0.8 <= len(np.unique(candidate.values)) / len(X) < 1
            if not (by_layout or one_label or candidate.evidence.is_enough):
                continue
            if not self._could_be_subjects(self._frame.factor(candidate.column), _MIN_GROUPS):
                continue
            if by_layout or candidate.evidence.is_enough:
                found.append(candidate)
            else:
                doubtful.append(self._name(candidate))
        if doubtful and not found:
            notes.append(
                Caution(
                    f"Rows with the same {doubtful[0]!r} always have the same label. It is used as "
                    "a feature; if it is a subject's id, name it with --groups."
                )
            )
        return found

    def _rank(self, candidate: _Candidate) -> tuple[object, ...]:
        """Prefer a person's id, then any whose rows are alike, to a covariate or a slice number."""
        factor = candidate.factor or self._frame.factor(candidate.column)
        if candidate.person:
            return (True, -factor.n_gaps, -len(factor.levels))
        evidence = (
            self._likeness.evidence(candidate.values) if candidate.named else candidate.evidence
        )
        span = np.nanmax(candidate.values) - np.nanmin(candidate.values) + 1
        numbered = len(factor.levels) >= 0.9 * span
        return (False, evidence.is_enough, candidate.named, numbered, -evidence.distance)

    def _joined(self, codes: np.ndarray, other: _Candidate, people: bool) -> np.ndarray | None:
        """Join the groups that another id links, unless too few would be left."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        count = codes.max() + 1
        if not other.named:  # A covariate is the same within each group, but links none to another.
            between = self._likeness_of(first_rows(codes))
            if not between.evidence(other.values, other.place).is_enough:
                return None
        links = _alone_if_blank((other.factor or self._frame.factor(other.column)).codes)
        size = count + links.max() + 1
        graph = coo_array((np.ones(len(codes), bool), (codes, count + links)), (size, size))
        n_joined, components = connected_components(graph, directed=False)
        least = max(_MIN_BESIDE_PATIENTS, count / 5) if people else _MIN_GROUPS
        return components[codes] if (2 if other.person else least) <= n_joined < count else None

    def _note_hidden_people(self, notes: list[str]) -> None:
        blanks = {i: _real_ids(self._frame.factor(i)).n_gaps for i in self._people}
        if blanks and min(blanks.values()) > 1:
            column = min(blanks, key=blanks.__getitem__)
            notes.append(
                Caution(
                    f"{blanks[column]:,} rows have no real {self._frame.names[column]!r}, and each "
                    "is taken for another person. If some are one person's, fill in the ids."
                )
            )


def _real_ids(factor: Factor) -> Factor:
    """Make gaps of the words that anonymisers leave. None of them ends in a digit."""
    if factor.numbered or all(level[-1].isdigit() for level in factor.levels):
        return factor
    return factor.without(is_placeholder)


def _shuffled(factor: Factor) -> np.ndarray:
    """Number the levels at random, since text has no neighbouring values."""
    return np.r_[np.random.default_rng(0).permutation(len(factor.levels)), np.nan][factor.codes]


def _alone_if_blank(codes: np.ndarray) -> np.ndarray:
    blank = codes < 0
    return np.where(blank, codes.max() + np.cumsum(blank), codes) if blank.any() else codes


def _stems(factor: Factor) -> Factor:
    """Cut the last word off each of a column's distinct names, if what is left has a number."""

    def stem(name: str) -> str:
        found = _STEM.fullmatch(_EXTENSION.sub("", name))
        return found[1] if found else ""

    if not factor.levels or not stem(factor.levels[0]):
        return factor
    return factorize(pa.array(map(stem, factor.text()), pa.string()))


def _looks_like_ids(factor: Factor) -> bool:
    """Tell whether text has too many values for a category, or is numbered as M01, M02 are."""
    count = len(factor.levels)
    numbered = all(re.search(r"\d\d", level) for level in factor.levels[:MAX_CATEGORIES])
    shapes = {re.sub(r"\d+", "0", level, count=1) for level in factor.levels[:MAX_CATEGORIES]}
    prefixed = len(shapes) == 1 and factor.levels[0][0].isalpha()
    return count > MAX_CATEGORIES or (prefixed and (numbered or count >= _MIN_BESIDE_PATIENTS))


def _in_blocks(values: np.ndarray, one_label: bool) -> bool:
    """Tell whether many values each fill one run of rows, and not by a measurement's sorting."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    if not (_MIN_GROUPS if one_label else MAX_CATEGORIES) < len(starts) <= len(values) / 2:
        return False
    steps, sizes = np.diff(values[starts]), np.diff(starts, append=len(values))
    from_one = one_label and values[0] in (0, 1)
    by_design = from_one or np.ptp(sizes) == 0 or ((steps > 0).any() and (steps < 0).any())
    return bool(by_design) and len(np.unique(values[starts])) == len(starts)


def _check_complete(frame: Frame, column: int, factor: Factor) -> None:
    if factor.n_gaps or len(factor.levels) == 1:
        row = int(factor.codes.argmin())
        fault = (
            f"no real id at {frame.place(row)}"
            if factor.n_gaps
            else f"one id, {factor.levels[0]!r}"
        )
        raise InputError(
            f"The groups of {frame.path}, {frame.names[column]!r}, have {fault}. Fill in the ids, "
            "choose another column with --groups, or set this one aside with --id-column."
        )


def _note(
    name: str, factor: Factor | None, notes: list[str], found: _Candidate | None = None
) -> None:
    text = f"Rows with the same {name!r} stay together in every split."
    if found and not found.named:
        remedy = "name the groups with --groups" if found.is_stem else "name it in --keep"
        text += f" It repeats as a subject's id does; if it is none, {remedy}."
    notes.append(Note(text))
    if factor and factor.merged:
        notes.append(merging_note("groups", factor.merged))
