"""Each image's class, from the sheet, its header, its mask or its folder."""

import warnings
from collections.abc import Sequence

from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.base.threads import worker_threads
from featurelab.datasets.scans.formats.common import VOLUME_FORMATS
from featurelab.datasets.scans.guessing import folders_are_patients
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.masks import Masks
from featurelab.datasets.scans.names import SEQUENCE_CLASSES, subject_of
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import some

# What an image lacks if a source gives it no class.
LACKING = {
    "sequence": "image(s) of an unknown sequence, or none of t1, t1ce, t2 and flair",
    "tumour": "image(s) with no mask of a lesion",
}


def choose_source(
    slices: Sequence[Slice], places: Sequence[Place], rows: Sequence[SheetRow], notes: list[str]
) -> str:
    """Decide where the classes of `classes="auto"` come from."""
    if rows and rows[0].label is not None:
        return "sheet"
    if all(item.header.label for item in slices):
        return "headers"
    if _are_cases(slices, places):
        notes.append(Note("The classes are the MRI sequences; --classes tumour uses the masks."))
        return "sequence"
    if folders_are_patients(slices, places):
        tops = dict.fromkeys(place.folders[0] for place in places if place.folders)
        raise InputError(
            f"The top folders, such as {some(list(tops)[:3])}, look like patients and not classes. "
            "Give the classes with --labels, or use --classes tumour or sequence, or --classes "
            "folders if these are the classes."
        )
    return "folders"


def find_classes(
    source: str,
    slices: Sequence[Slice],
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    masks: Masks,
) -> list[str]:
    """Return each image's class, or "" where it has none."""
    match source:
        case "sheet":
            return [row.label or "" for row in rows]
        case "headers":
            return [item.header.label for item in slices]
        case "sequence":
            return [item.sequence if item.sequence in SEQUENCE_CLASSES else "" for item in slices]
        case "tumour":
            return _tumour_presence(slices, masks)
        case "folders":
            return [place.folders[0] if place.folders else "" for place in places]
    return [""] * len(slices)


def _are_cases(slices: Sequence[Slice], places: Sequence[Place]) -> bool:
    """Tell whether the top folders are cases, as in BraTS, and so can't be classes."""
    volumes = {item.volume: place for item, place in zip(slices, places, strict=True)}
    return any(volume.sequence in SEQUENCE_CLASSES for volume in volumes) and all(
        volume.header.format in VOLUME_FORMATS
        and all(subject_of(volume.header) in top for top in place.folders[:1])
        for volume, place in volumes.items()
    )


def _tumour_presence(slices: Sequence[Slice], masks: Masks) -> list[str]:

    def presence(item: Slice) -> str:
        mask = masks.of_volume(item, item.assembly)
        return "" if mask is None else "tumour" if mask[item.place].any() else "no_tumour"

    # A volume's slices share one mask, which threads would each decode again.
    jobs = None if all(len(item.volume.members) == 1 for item in slices) else 1
    with warnings.catch_warnings(action="ignore"), worker_threads(jobs) as pool:
        first = presence(slices[0])  # It pairs them all, which the threads then share.
        classes = [first, *pool.map(presence, slices[1:])]
    if not any(classes):
        raise InputError(
            "No scan has a mask of a lesion to tell tumour presence by; masks of the whole brain "
            "don't count. Put CASE_seg beside CASE or CASE_t1, or give their folder with --masks."
        )
    return classes
