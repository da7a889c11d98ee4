"""Which sequences a cohort is described by, and whether by its masks."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, CostlyExclusion, Exclusion, Note
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.matching import match_scans, rows_by_stack, split_channels
from featurelab.datasets.cohorts.naming import training_names
from featurelab.datasets.cohorts.scans import Scan
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.datasets.scans.names import SEQUENCES
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.tables.columns import fold_text, some

Names = str | Sequence[str] | None
Scans = dict[str, dict[str, Scan]]

_COLOURS = ("red", "green", "blue")
_COLOUR_SAMPLE = 25
_MASKED_SHARE = 0.8  # Of each class.


def listed(names: Names) -> list[str]:
    """Return names that were given as a list, or as text with commas between."""
    parts = names.split(",") if isinstance(names, str) else names or ()
    return list(dict.fromkeys(filter(None, (str(part).strip() for part in parts))))


def choose_scans(
    data: ImageSet,
    owners: list[str],
    sequences: Names,
    channels: Names,
    with_masks: bool,
    notes: list[str],
) -> tuple[Scans, CohortLayout]:
    """Choose the sequences, and gather those of each patient who has any."""
    assert data.layout
    people = {stack: owners[rows[0]] for stack, rows in rows_by_stack(data).items()}
    classes = " ".join(set(data.target.tolist())) if data.task == "classification" else ""
    names = training_names(list(people), list(people.values()), classes)
    stacks = dict(zip(people, zip(people.values(), names, strict=True), strict=True))
    counts = Counter(name for _, name in set(stacks.values()))
    usual = [name for name, count in counts.items() if 2 * count >= len(set(owners))]
    usual.sort(key=lambda name: ((*SEQUENCES, name).index(name), name))
    if not (usual or sequences):
        raise InputError(
            f"No sequence is shared by half of the patients: there are {some(counts, 12)}. Give "
            "each sequence one name in all their files, or choose with --sequences."
        )

    coloured = _in_colour(data)
    colours = listed(channels) or (list(_COLOURS) if coloured and len(usual) == 1 else [])
    if colours and not (len(colours) == len(_COLOURS) and coloured and len(usual) == 1):
        raise InputError(
            f"channels is {channels!r}; give three different names, and only where each patient "
            "has one scan, in colour."
        )
    offered = {fold_text(name): name for name in colours or counts}
    if unknown := [name for name in listed(sequences) if fold_text(name) not in offered]:
        choices = some(offered.values(), 12)
        raise InputError(f"No patient has the sequence {some(unknown)}; choose from {choices}.")
    chosen = [offered[fold_text(name)] for name in listed(sequences)] or colours or usual
    if not sequences and (rare := sorted(set(counts) - set(usual))):
        reason = "scan(s) of a sequence that fewer than half of the patients have"
        remedy = f"To use any of {some(rare)}, list it in --sequences."
        notes.append(Exclusion.of(sum(counts[name] for name in rare), reason, remedy))

    scans = match_scans(data, stacks, usual if colours else chosen, with_masks, notes)
    if colours:
        scans = {name: split_channels(each, colours, chosen) for name, each in scans.items()}
    return scans, CohortLayout(data.layout, tuple(chosen), tuple(colours))


def _in_colour(data: ImageSet) -> bool:
    """Tell whether the channels of the images differ. Grey ones are often saved as colour."""
    assert data.surveyed is not None
    rows = np.linspace(0, len(data) - 1, min(len(data), _COLOUR_SAMPLE)).astype(int)
    sample = (data.images[row] for row in rows if data.surveyed[row].shape[2] > 1)
    ranges = (np.ptp(read_pixels(image), axis=2).mean() for image in sample)
    return 2 * sum(bool(difference > 1) for difference in ranges) >= len(rows)


def settle_masks(
    scans: Scans,
    classes: Mapping[str, object],
    use_masks: bool | str,
    named_folder: bool,
    notes: list[str],
) -> tuple[Scans, bool]:
    """Decide whether masks are used, and return the patients accordingly."""
    marked = {name: each for name, each in scans.items() if any(s.lesion for s in each.values())}
    insisted = use_masks is True or (use_masks == "auto" and named_folder)
    if insisted and not marked:
        raise InputError(
            "No patient has a mask that marks a lesion. Name each mask after its scan, with 'mask' "
            "or 'seg' added or in a folder given with --masks."
        )
    having = Counter(classes[name] for name in marked)
    everyone = Counter(classes[name] for name in scans)
    if use_masks is True or all(having[c] >= _MASKED_SHARE * n for c, n in everyone.items()):
        note_excluded(
            [name for name in scans if name not in marked], "no mask, or an empty one", notes
        )
        return marked, True
    if marked:
        # Having a mask may itself give the class away, as where the controls have no lesion.
        public = (
            f"Used no masks, since only {len(marked):,} of {len(scans):,} patients have one, and "
            "under four fifths of some class; use_masks=True leaves the others out instead."
        )
        notes.append(Caution(public))
    elif use_masks == "auto":
        notes.append(Note("Found no lesion masks, so features come from whole scans."))
    return {name: {k: s.unmasked() for k, s in each.items()} for name, each in scans.items()}, False


def note_excluded(names: list[str], what: str, notes: list[str]) -> None:
    """Count the patients who are left out for having `what`."""
    if names:
        notes.append(
            CostlyExclusion.of(len(names), f"patient(s) with {what}", f"See {some(names)}.")
        )
