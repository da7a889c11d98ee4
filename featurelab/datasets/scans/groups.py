"""Groups that no split may divide: patients, or else images that seem to be one person's."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurelab.base.notes import Caution, Note
from featurelab.datasets.copies.links import STRONG, Links, find_links
from featurelab.datasets.copies.relatives import join_relatives, telling_pairs
from featurelab.datasets.copies.search import find_look_alikes
from featurelab.datasets.copies.sets import DisjointSets, first_rows
from featurelab.datasets.scans.given_splits import given_folds, given_sides, mend_folds, note_split
from featurelab.datasets.scans.guessing import guess_patients
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.patients import examples, stated_patients
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import some

_REPEAT_SCAN = re.compile(r"(?<=\d)[A-Z]$")


class Grouping(NamedTuple):
    """Who each image belongs to, and the given splits. `ImageSet` describes each field."""

    groups: np.ndarray
    patients: np.ndarray | None
    split: np.ndarray | None = None
    folds: np.ndarray | None = None
    moved: np.ndarray | None = None
    group_source: str = ""


def group_images(
    slices: Sequence[Slice],
    signatures: np.ndarray,
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    target: Sequence[str],
    notes: list[str],
    *,
    patients: str = "auto",
    patient_pattern: str | None = None,
    shared_rows: bool = False,
    store: str | Path | None = None,
) -> Grouping:
    """Decide each image's patient and group, and check the given splits against them.

    `rows` holds each image's row of the label sheet, or is empty. With `shared_rows`, a row
    names a folder or a scan, and not a file, so its images belong together.
    """
    stated, source = stated_patients(patients, patient_pattern, slices, places, rows, target, notes)
    split, folds = given_sides(places, rows), given_folds(rows, notes)
    thumbnails, volumes = signatures["thumbnail"], first_rows(item.stack for item in slices)
    pairs = find_look_alikes((item.key for item in slices), thumbnails, volumes, store)
    people, guessed, links = stated, [""] * len(slices), None
    if not all(stated):
        copies = DisjointSets.linking(pairs, len(slices)).labels()
        links = find_links(thumbnails, copies, volumes, store)
        if patients == "auto":
            guess = guess_patients(slices, places, target, _closest(links, pairs))
            guessed = guess.ids
            people = [s or (g if sure else "") for s, g, sure in zip(stated, *guess, strict=True)]
        source = "paths" if all(people) else "inferred"

    scans = [rows[row].id if shared_rows else item.stack for row, item in enumerate(slices)]
    units = [person or scan for person, scan in zip(people, scans, strict=True)]
    unstated = ["" if person else scan for person, scan in zip(stated, scans, strict=True)]
    sets = DisjointSets.sharing(units, guessed, unstated)
    _join_repeat_scans(sets, slices, stated, notes)
    _join_look_alikes(sets, telling_pairs(pairs, thumbnails, sets.labels()), slices, target, notes)
    if links is not None:
        known = np.array(stated, dtype=bool)
        given = split if folds is None else zip(split, folds.tolist(), strict=True)
        sides = first_rows((side,) for side in given)
        join_relatives(
            sets, links.where(~(known[links.first] & known[links.second])), copies, sides
        )

    groups = [units[row] for row in sets.labels().tolist()]
    _note_guesses(slices, stated, people, groups, notes)
    _note_lonely_classes(groups, target, notes)
    note_split(split, groups, notes)
    return Grouping(
        np.array(groups),
        np.array(people) if any(people) else None,
        np.array(split) if any(split) else None,
        *mend_folds(folds, groups, notes),
        source,
    )


def _closest(links: Links, look_alikes: np.ndarray) -> np.ndarray:
    """Pair each image with its look-alike, or else with its closest relative if that is close."""
    links = links.where((links.likeness > STRONG) & ~np.isin(links.first, look_alikes))
    return np.concatenate([look_alikes, np.column_stack(links.best_by(links.first)[:2])])


def _join_repeat_scans(
    sets: DisjointSets, slices: Sequence[Slice], ids: list[str], notes: list[str]
) -> None:
    """Join Figshare's ids that differ by a last letter, which look like one person's."""
    people = first_rows(
        _REPEAT_SCAN.sub("", patient) if item.header.format == "figshare" else ""
        for item, patient in zip(slices, ids, strict=True)
    )
    before = sets.count()
    sets.join(np.arange(len(people)), people)
    if joined := before - sets.count():
        notes.append(
            Note(f"Joined {joined} patient id(s) to others that differ only by a last letter.")
        )


def _join_look_alikes(
    sets: DisjointSets,
    pairs: np.ndarray,
    slices: Sequence[Slice],
    target: Sequence[str],
    notes: list[str],
) -> None:
    pairs, before = pairs[sets.find(pairs[:, 0]) != sets.find(pairs[:, 1])], sets.count()
    sets.join(*pairs.T)
    shown = {
        f"{slices[a].name} = {slices[b].name}": target[a] != target[b] for a, b in pairs.tolist()
    }
    if shown:
        said = (
            f"Found copies or look-alikes. Keeping them together turns {before:,} groups into "
            f"{sets.count():,}."
        )
        notes.append(Note(said, f"For example, {some(list(shown)[:2])}."))
    if clashes := [pair for pair, differ in shown.items() if differ]:
        notes.append(
            Caution("Some look-alikes have different labels.", f"Check {some(clashes, 3)}.")
        )


def _note_guesses(
    slices: Sequence[Slice],
    stated: list[str],
    people: list[str],
    groups: list[str],
    notes: list[str],
) -> None:
    """Say what was guessed and what was inferred. Neither is proof, so both are cautions."""
    guessed = ["" if given else person for given, person in zip(stated, people, strict=True)]
    if homes := {person: group for person, group in zip(guessed, groups, strict=True) if person}:
        n_groups = len(set(homes.values()))
        checked = f", which the images join into {n_groups:,} groups" * (n_groups < len(homes))
        said = (
            f"Guessed {len(homes):,} patient id(s) from the paths{checked}. If one person has "
            "several, figures may be inflated; --patient-pattern or a label sheet's patient "
            "column settles it."
        )
        notes.append(Caution(said, examples(slices, guessed)))
    if sizes := Counter(group for person, group in zip(people, groups, strict=True) if not person):
        said = (
            f"{sizes.total():,} of {len(people):,} images have no patient id, so {len(sizes):,} "
            f"groups of up to {max(sizes.values()):,} were inferred from the images: copies, and "
            "slices that look like one person's. Another view or scan of that person can still "
            "fall on the other side of a split, so figures may be inflated. A label sheet with a "
            "patient column mends that."
        )
        notes.append(Caution(said))


def _note_lonely_classes(groups: list[str], target: Sequence[str], notes: list[str]) -> None:
    n_groups = Counter(label for label, _ in dict.fromkeys(zip(target, groups, strict=True)))
    if lonely := [label for label, count in n_groups.items() if label and count == 1]:
        said = f"Some classes have one group only, so no fold can test them: {some(lonely)}."
        notes.append(Caution(said))
