"""Guessing patients from the structure of paths.

Every field of the paths is a candidate. Those that can't be people are dropped, and the rest are
compared in pairs, by how they lie across each other, the classes and the images.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import median
from typing import NamedTuple

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.names import stem_of, word
from featurelab.datasets.scans.path_fields import Field, Hint, Token, find_fields
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import fold_text, some

# BIDS and BraTS define their names, whose ids may have several parts or no digit.
_STANDARD = word(r"sub-[a-z\d]+|brats-[a-z]+-\d+|brats1[789]_[a-z\d]+_[a-z\d]+_1")
_CLASS_WORD = re.compile("class|label|grade|cat|type|stage|group|score|level", re.IGNORECASE)
_ENOUGH = 5  # Patients, for five folds. Fewer values are likelier to be sequences or visits.
_ENOUGH_NAMES = 8  # Words with no number are more often kinds of scan or lesion.
_MAX_SCANS = 8  # The usual most for one person. What has more is a site or a batch.
_MAX_PICTURES = 64


class Guess(NamedTuple):
    """Each image's id or "", and whether the ids can be called patients.

    Those that can't, such as the Y12 of a stray "Y12 (2).jpg", only keep a few files together.
    """

    ids: list[str]
    are_patients: list[bool]


@dataclass(frozen=True)
class _Files:
    """Equally deep files of one kind, and the pairs of them whose pixels are closely related."""

    names: list[str]
    paths: list[tuple[str, ...]]
    labels: list[str]
    sides: list[str]
    related: list[tuple[int, int]]
    are_volumes: bool


def guess_patients(
    slices: Sequence[Slice],
    places: Sequence[Place],
    target: Sequence[str],
    related: np.ndarray,
) -> Guess:
    """Read an id from the path of each picture or volume that has one.

    `related` holds pairs of rows, in two columns, whose pixels seem to be one person's.
    """
    families: defaultdict[tuple[int, bool], dict[str, int]] = defaultdict(dict)
    labels: dict[str, str] = {}
    for row, (item, place) in enumerate(zip(slices, places, strict=True)):
        name = item.header.name
        # A volume whose slices differ in class says nothing of classes.
        labels[name] = target[row] if labels.get(name, target[row]) == target[row] else ""
        if not item.header.patient:
            families[len(place.folders), _is_volume(item.header)].setdefault(name, row)
    pairs = [(slices[a].header.name, slices[b].header.name) for a, b in related.tolist()]

    keys: dict[str, str] = {}
    tokens: defaultdict[str, list[Token]] = defaultdict(list)
    standard = {
        name: subject
        for rows in families.values()
        for name in rows
        if (subject := _standard_subject(name, labels[name]))
    }
    people = set(standard)
    for (_, are_volumes), rows in families.items():
        index = {name: number for number, name in enumerate(rows)}
        files = _Files(
            list(rows),
            [(*places[row].folders, stem_of(slices[row].header)) for row in rows.values()],
            [labels[name] for name in rows],
            [places[row].side for row in rows.values()],
            [(index[a], index[b]) for a, b in pairs if a in index and b in index and a != b],
            are_volumes,
        )
        if not standard.keys() >= rows.keys() and (field := _choose(files)):
            for name, key, token in zip(rows, field.keys, field.tokens, strict=True):
                if token:
                    keys[name] = key
                    tokens[key].append(token)
            if are_volumes or _stands_for_people(field, files):
                people.update(rows)

    spelt = {key: _spell(found) for key, found in tokens.items()}
    ids = {name: spelt[key] for name, key in keys.items()} | standard
    names = [item.header.name for item in slices]
    return Guess([ids.get(name, "") for name in names], [name in people for name in names])


def folders_are_patients(slices: Sequence[Slice], places: Sequence[Place]) -> bool:
    """Tell whether the top folders are people, and so can't be classes."""
    inside: defaultdict[str, list[Header]] = defaultdict(list)
    for item, place in zip(slices, places, strict=True):
        if place.folders:
            inside[place.folders[0]].append(item.header)
    if not inside or any(map(_CLASS_WORD.match, inside)):
        return False
    if all(_standard_subject(headers[0].name, "") == top for top, headers in inside.items()):
        return True
    ids = [{header.patient for header in headers} for headers in inside.values()]
    if all(map(all, ids)):
        return len(ids) > 2 and all(len(found) == 1 for found in ids)
    fields = [
        f for f in find_fields([(name,) for name in inside], [""] * len(inside)) if f.is_number
    ]
    if any(field.hint == Hint.PERSON and len(field.sizes) > 1 for field in fields):
        return True
    # Classes are seldom numbered with three digits, and seldom have one scan each.
    codes = all(re.search(r"\d{3}|\d[A-Z]{2}|\d[A-Z]\d", name) for name in inside)
    # But 001_glioma and 002_pituitary are classes, as their words show.
    first_words = {re.sub(r"^[\W\d_]*([^\W\d_]*).*", r"\1", name) for name in inside}
    long_numbers = codes and len(inside) > 2 * len(first_words)
    few_volumes = all(
        all(map(_is_volume, headers)) and len({h.name for h in headers}) <= _MAX_SCANS
        for headers in inside.values()
    )
    return bool(fields) and (long_numbers or (few_volumes and len(inside) >= _ENOUGH_NAMES))


def _standard_subject(name: str, label: str) -> str:
    """Return the path's BIDS or BraTS subject, if it has one. A class "sub-acute" is none."""
    subject = "".join(_STANDARD.findall(name)[-1:])
    is_id = any(map(str.isdigit, subject)) or subject in name.rpartition("/")[2]
    return subject if is_id and fold_text(subject) != fold_text(label) else ""


def _is_volume(header: Header) -> bool:
    return header.format != "pictures" or header.slices > 1


def _choose(files: _Files) -> Field | None:
    fields = find_fields(files.paths, files.labels)
    candidates = [field for field in fields if len(field.sizes) > 1 and _may_be_id(field, files)]
    if candidates:
        # Unlikely fields go last, so that two of them never have to be told apart.
        candidates.sort(key=lambda field: not _is_convincing(field, files))
        best = reduce(lambda a, b: _likelier(a, b, files), candidates)
        if _is_convincing(best, files):
            return best
    # A blind set may be one person's.
    return next((f for f in fields if f.hint == Hint.PERSON and len(f.sizes) == 1), None)


def _may_be_id(field: Field, files: _Files) -> bool:
    in_one_class = _follows_classes(field, files)
    # The number of a slice, for one, parts every picture from its neighbours.
    parted = not in_one_class and _kept_together(field, files) < 0.25
    if field.hint == Hint.PERSON:
        return not parted
    if len(set(zip(field.keys, files.labels, strict=True))) == len(set(files.labels)):
        return False  # It is the class.
    if files.are_volumes:
        return not parted or not field.is_last
    if not field.is_number and len(field.sizes) < _ENOUGH_NAMES:
        return False
    if field.position[0] < len(files.paths[0]) - 1:
        return not parted
    # A picture's running number recurs in other classes and sides, but nowhere in its own.
    cells = [cell for cell in zip(field.keys, files.labels, files.sides, strict=True) if cell[0]]
    if len(set(cells)) == len(cells) or parted:
        return False
    confirmed = 0.75 < _kept_together(field, files) <= 1
    return not field.is_last or in_one_class or confirmed


def _is_convincing(field: Field, files: _Files) -> bool:
    in_one_class = _follows_classes(field, files)
    if field.hint != Hint.NONE:
        return field.hint == Hint.PERSON or in_one_class
    small = max(field.sizes.values()) <= _MAX_PICTURES
    return files.are_volumes or len(field.sizes) >= _ENOUGH or (in_one_class and small)


def _stands_for_people(field: Field, files: _Files) -> bool:
    in_folder = field.position[0] < len(files.paths[0]) - 1
    named = field.hint == Hint.PERSON and not field.is_last
    return in_folder or named or median(field.sizes.values()) > 1


def _follows_classes(field: Field, files: _Files) -> bool:
    """Tell whether the files that share a value also share a class, as one patient's do."""
    if len(set(files.labels) - {""}) < 2:
        return False
    classes = Counter(key for key, _ in set(zip(field.keys, files.labels, strict=True)))
    shared = {key: size for key, size in field.sizes.items() if size > 1}
    return sum(shared[key] for key in shared if classes[key] > 1) <= 0.05 * sum(shared.values())


def _is_even(field: Field) -> bool:
    """Tell whether no value is far commoner than the rest, as a word among ids would be."""
    return max(field.sizes.values()) <= max(
        0.2 * field.sizes.total(), 3 * median(field.sizes.values())
    )


def _kept_together(field: Field, files: _Files) -> float:
    """Return the share of related pairs that have one value, or inf if they are too few to tell."""
    if len(files.related) < max(3, len(files.names) / 4):
        return np.inf
    return sum(field.keys[a] == field.keys[b] for a, b in files.related) / len(files.related)


def _likelier(a: Field, b: Field, files: _Files) -> Field:
    left, right = sorted((a, b), key=lambda field: field.position)
    coarse, fine = sorted((left, right), key=lambda field: len(field.sizes))
    if len(set(zip(a.keys, b.keys, strict=True))) <= 1.05 * len(set(fine.keys)):
        if len(coarse.sizes) == len(fine.sizes):
            return max(left, right, key=lambda field: (field.hint, field.is_number))
        return coarse if _holds_one_person(coarse, fine) else fine

    # The two cross, as patients do with visits: to choose the wrong one would divide everybody.
    merits = [
        (_follows_classes(field, files), _is_convincing(field, files), field.hint, _is_even(field))
        for field in (left, right)
    ]
    if merits[0] != merits[1]:
        return left if merits[0] > merits[1] else right
    if left.is_number != right.is_number and min(len(a.sizes), len(b.sizes)) > 1:
        number, words = (left, right) if left.is_number else (right, left)
        return words if len(words.sizes) > max(len(number.sizes), _MAX_SCANS) else number
    if len(left.sizes) < _ENOUGH <= len(right.sizes):
        return right
    in_one_class, convincing, hint, even = merits[0]
    in_doubt = convincing and even and not in_one_class and hint == Hint.NONE
    if not in_doubt or len(right.sizes) < max(_ENOUGH, 2 * len(left.sizes)):
        return left
    row = next(row for row, both in enumerate(zip(a.keys, b.keys, strict=True)) if all(both))
    texts = [token.text for token in (left.tokens[row], right.tokens[row]) if token]
    raise InputError(
        f"In {files.names[row]!r} the patient could be either of {some(texts)}, which have "
        f"{len(left.sizes):,} and {len(right.sizes):,} values. Give --patient-pattern, a regular "
        "expression whose first group is the patient, or a label sheet with a patient column."
    )


def _holds_one_person(coarse: Field, fine: Field) -> bool:
    """Tell a patient with several scans from a site with several patients.

    To take a site for a patient only joins people, so it is done if it leaves enough groups.
    """
    scans = len(fine.sizes) / len(coarse.sizes)
    if fine.hint == Hint.PERSON and (scans > _MAX_SCANS or coarse.hint == Hint.PART):
        return False
    if len(coarse.sizes) >= _ENOUGH and max(coarse.sizes.values()) <= 0.4 * coarse.sizes.total():
        return coarse.is_number or scans <= _MAX_SCANS
    few = scans <= _MAX_SCANS / 2 and coarse.hint >= fine.hint and coarse.is_number
    return coarse.position < fine.position and (few or coarse.hint == Hint.PERSON)


def _spell(tokens: list[Token]) -> str:
    """Name an id by the text that leads up to it, if that is the same in all its paths."""
    names = {token.name for token in tokens}
    return names.pop() if len(names) == 1 else min(token.text for token in tokens)
