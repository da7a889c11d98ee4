"""Groups that no split may divide: patients, joined wherever they share a picture."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.copies.search import Sets, first_rows, has_detail, join_copies
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.names import SIDES
from featurelab.datasets.scans.patients import find_patients
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import is_missing, some, unify

_REPEAT_SCAN = re.compile(r"(?<=\d)[A-Z]$")


class Grouping(NamedTuple):
    """Who each image belongs to, and the given splits. `ImageSet` describes each field."""

    groups: np.ndarray
    patients: np.ndarray | None
    split: np.ndarray | None
    folds: np.ndarray | None
    moved: np.ndarray | None


def group_images(
    slices: Sequence[Slice],
    signatures: np.ndarray,
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    target: Sequence[str],
    notes: list[str],
    *,
    patients: str = "auto",
    shared_rows: bool = False,
) -> Grouping:
    """Decide each image's patient and group, and check the given splits against them.

    `rows` holds each image's row of the label sheet, or is empty. With `shared_rows`, a row
    names a folder or a scan, and not a file, so its images belong together.
    """
    people = find_patients(patients, slices, places, rows, target, notes)
    units = [p or (rows[i].id if shared_rows else slices[i].stack) for i, p in enumerate(people)]
    groups = make_groups(slices, signatures["thumbnail"], units, target, notes)
    note_weak_groups(people, groups, target, notes)
    split = [place.side for place in places]
    if rows and rows[0].split is not None:
        split = [SIDES.get(side, side) for side in ((row.split or "").lower() for row in rows)]
    note_split(split, groups, notes)
    return Grouping(
        np.array(groups),
        np.array(people) if any(people) else None,
        np.array(split) if any(split) else None,
        *given_folds(rows, groups, notes),
    )


def make_groups(
    slices: Sequence[Slice],
    thumbnails: np.ndarray,
    units: Sequence[str],
    target: Sequence[str],
    notes: list[str],
) -> list[str]:
    """Name each image's group, after the first of the `units` (patients, or stacks) in it."""
    rows = np.arange(len(slices))
    sets = Sets(len(rows))
    # Figshare's ids that differ by a last letter look like one person's repeat scans.
    people = [
        _REPEAT_SCAN.sub("", unit) if item.header.format == "figshare" else unit
        for item, unit in zip(slices, units, strict=True)
    ]
    for names in (units, people):
        sets.join(rows, first_rows(names))
    before = sets.count()
    if merged := len(set(units)) - before:
        notes.append(f"Joined {merged} patient id(s) to others that differ only by a last letter.")

    # A blank picture that many patients share is no reason to join them.
    telling = has_detail(thumbnails) | [s.name == u for s, u in zip(slices, units, strict=True)]
    twins = first_rows(s.key if telling[row] else "" for row, s in enumerate(slices))
    new = np.flatnonzero(sets.labels() != sets.find(twins))
    sets.join(rows, twins)
    pairs = list(zip(new.tolist(), twins[new].tolist(), strict=True))
    pairs += join_copies(thumbnails, sets, first_rows(item.stack for item in slices))
    if pairs:
        examples = [f"{slices[a].name} = {slices[b].name}" for a, b in pairs[:2]]
        notes.append(
            f"Found copies or look-alikes, such as {some(examples)}. Keeping them together "
            f"turns {before:,} groups into {sets.count():,}."
        )
    if clashes := [(a, b) for a, b in pairs if target[a] != target[b]]:
        examples = [f"{slices[a].name} = {slices[b].name}" for a, b in clashes]
        notes.append(f"Some look-alikes have different labels; check them: {some(examples, 3)}.")
    return [units[row] for row in sets.labels().tolist()]


def given_folds(
    rows: Sequence[SheetRow], groups: list[str], notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the sheet's folds, if it has any, with each group in one, and which images moved."""
    folds = [row.fold or "" for row in rows]
    if all(map(is_missing, folds)):
        return None, None
    numbers = {fold: _whole_number(fold) for fold in set(folds)}
    numbered = any(numbers.values())
    for row, fold in zip(rows, folds, strict=True):
        if is_missing(fold) or (numbered and not numbers[fold]):
            raise InputError(
                f"Line {row.line} of the label sheet has the fold {fold!r}; give every row a "
                "fold, as all whole numbers or all names, or remove the column."
            )
    folds = [numbers[fold] for fold in folds] if numbered else unify(folds, "folds", notes)
    values = np.array(_mend_folds(folds, groups, notes))
    moved = values != np.array(folds)
    if len(set(values)) < 2:
        notes.append("Ignored the given folds, since all the images lie in one.")
        return None, moved
    return values.astype(int) if numbered else values, moved


def _whole_number(text: str) -> str:
    """Spell a number such as 1.0 plainly, or return "" for anything else."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return ""
    return str(int(value)) if value.is_integer() and abs(value) < 1e9 else ""


def _mend_folds(folds: Sequence[str], groups: Sequence[str], notes: list[str]) -> list[str]:
    """Move each group that straddles folds into the fold that has most of it."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for group, fold in zip(groups, folds, strict=True):
        counts[group][fold] += 1
    mended = [counts[group].most_common(1)[0][0] for group in groups]
    if divided := [group for group in counts if len(counts[group]) > 1]:
        moved = sum(old != new for old, new in zip(folds, mended, strict=True))
        notes.append(
            f"{len(divided):,} group(s) lay in more than one of the given folds ({some(divided)}); "
            f"moved {moved:,} image(s) so that each lies in one."
        )
    return mended


def note_split(split: Sequence[str], groups: Sequence[str], notes: list[str]) -> None:
    """Say how many held-out images share a group with the training side."""
    trained = {group for group, side in zip(groups, split, strict=True) if side == "train"}
    held_out = [group for group, side in zip(groups, split, strict=True) if side != "train"]
    if leaked := sum(group in trained for group in held_out):
        notes.append(
            f"{leaked:,} of the {len(held_out):,} images outside the training side share a patient "
            "or a picture with it, so a score on the given split would be inflated."
        )


def note_weak_groups(
    people: list[str], groups: list[str], target: Sequence[str], notes: list[str]
) -> None:
    """Warn of unknown patients, and of classes that no split can test."""
    if unknown := people.count(""):
        notes.append(
            f"{unknown:,} of {len(people):,} images have no patient id. Copies stay together, but "
            "one patient's other slices can fall on both sides of a split, so figures may still "
            "be inflated. A label sheet with a patient column mends that."
        )
    n_groups = Counter(label for label, _ in dict.fromkeys(zip(target, groups, strict=True)))
    if lonely := [label for label, count in n_groups.items() if label and count == 1]:
        notes.append(f"Some classes have one group only, so no fold can test them: {some(lonely)}.")
