"""The sides and folds that came with the data, checked against its groups."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.names import SIDES
from featurelab.datasets.scans.places import Place
from featurelab.datasets.tables.columns import is_missing, some, unify


def given_sides(places: Sequence[Place], rows: Sequence[SheetRow]) -> list[str]:
    """Return each image's side, as the sheet or else the folders give it, or ""."""
    if rows and rows[0].split is not None:
        return [SIDES.get(side, side) for side in ((row.split or "").lower() for row in rows)]
    return [place.side for place in places]


def given_folds(rows: Sequence[SheetRow], notes: list[str]) -> np.ndarray | None:
    """Return the sheet's folds, if it has any."""
    folds = [row.fold or "" for row in rows]
    if all(map(is_missing, folds)):
        return None
    numbers = {fold: _whole_number(fold) for fold in set(folds)}
    numbered = any(numbers.values())
    for row, fold in zip(rows, folds, strict=True):
        if is_missing(fold) or (numbered and not numbers[fold]):
            raise InputError(
                f"Line {row.line} of the label sheet has the fold {fold!r}; give every row a "
                "fold, as all whole numbers or all names, or remove the column."
            )
    if numbered:
        return np.array([int(numbers[fold]) for fold in folds])
    return np.array(unify(folds, "folds", notes))


def _whole_number(text: str) -> str:
    """Spell a number such as 1.0 plainly, or return "" for anything else."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return ""
    return str(int(value)) if value.is_integer() and abs(value) < 1e9 else ""


def mend_folds(
    folds: np.ndarray | None, groups: Sequence[str], notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Move each group to the fold that has most of it. Return the folds, and the images moved."""
    if folds is None:
        return None, None
    counts: defaultdict[str, Counter[object]] = defaultdict(Counter)
    for group, fold in zip(groups, folds.tolist(), strict=True):
        counts[group][fold] += 1
    mended = np.array([counts[group].most_common(1)[0][0] for group in groups])
    moved = mended != folds
    if divided := [group for group in counts if len(counts[group]) > 1]:
        said = (
            f"{len(divided):,} group(s) lay in more than one of the given folds; moved "
            f"{moved.sum():,} image(s) so that each lies in one."
        )
        notes.append(Note(said, f"They are {some(divided)}."))
    if len(set(mended)) < 2:
        notes.append(Caution("Ignored the given folds, since all the images lie in one."))
        return None, moved
    return mended, moved


def note_split(split: Sequence[str], groups: Sequence[str], notes: list[str]) -> None:
    """Say how many held-out images share a group with the training side."""
    trained = {group for group, side in zip(groups, split, strict=True) if side == "train"}
    held_out = [group for group, side in zip(groups, split, strict=True) if side != "train"]
    if leaked := sum(group in trained for group in held_out):
        said = (
            f"{leaked:,} of the {len(held_out):,} images outside the training side share a patient "
            "or a picture with it, so a score on the given split would be inflated."
        )
        notes.append(Caution(said))
