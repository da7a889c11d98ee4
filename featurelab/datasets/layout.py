"""Each image's class and patient, from the sheet, its header or its place among the folders."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from featurelab.base.errors import InputError
from featurelab.datasets.columns import fold_text, is_placeholder, some, unify
from featurelab.datasets.formats import decode
from featurelab.datasets.formats.common import Header
from featurelab.datasets.labels import Entry
from featurelab.datasets.names import (
    SIDES,
    case_of,
    folders_of,
    has_subject,
    sequence_of,
    subject_of,
)
from featurelab.datasets.survey import Slice

CLASS_SOURCES = ("auto", "folders", "sequence", "tumour", "none")
PATIENT_SOURCES = ("auto", "folders", "none")
_PATIENT_REMEDY = (
    "Give the ids in a label sheet's patient column, or use --patients folders if each patient "
    "has a folder, or --patients none to go without and risk inflated figures."
)


class Place(NamedTuple):
    """Where a file lies: its side of a given split, if any, and the folders that tell it apart."""

    side: str
    folders: tuple[str, ...]


def find_places(headers: Sequence[Header]) -> list[Place]:
    """Set aside the folders that all files share, and those that name a side."""
    paths = [tuple(folders_of(header)) for header in headers]
    sides = {SIDES.get(folder.lower()) for path in set(paths) for folder in path}
    named = SIDES if "train" in sides and len(sides - {None}) > 1 else {}
    plain = {path: [f for f in path if f.lower() not in named] for path in set(paths)}
    # Files beside the folders, such as a stray figure, don't count against a shared parent.
    levels = zip(*filter(None, plain.values()), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    shared = min(shared, max(map(len, plain.values())) - 1)  # The last may be the only class.
    places = {
        path: Place(
            next((named[f.lower()] for f in path if f.lower() in named), ""),
            tuple(folders[max(shared, 0) :]),
        )
        for path, folders in plain.items()
    }
    return [places[path] for path in paths]


def find_classes(
    source: str,
    slices: Sequence[Slice],
    places: Sequence[Place],
    entries: Sequence[Entry],
    masks: Sequence[Header],
    notes: list[str],
) -> list[str]:
    """Return each image's class, or "" where it has none."""
    headers = [item.header for item in slices]
    if source == "none":
        return [""] * len(slices)
    if source == "tumour":
        return _tumour_presence(slices, masks)
    if source == "auto":
        if entries and entries[0].label is not None:
            return [entry.label or "" for entry in entries]
        if all(header.label for header in headers):
            return [header.label for header in headers]
        if _are_cases(headers, places):
            notes.append("The classes are the MRI sequences; --classes tumour uses the masks.")
            source = "sequence"
    if source == "sequence":
        return [sequence_of(header) for header in headers]
    return [place.folders[0] if place.folders else "" for place in places]


def _are_cases(headers: Sequence[Header], places: Sequence[Place]) -> bool:
    """Tell whether the top folders are cases, as in BraTS, and so can't be classes."""
    files = {h.name: (h, place) for h, place in zip(headers, places, strict=True)}.values()
    return any(sequence_of(header) for header, _ in files) and all(
        header.format == "nifti" and all(subject_of(header) in top for top in place.folders[:1])
        for header, place in files
    )


def _tumour_presence(slices: Sequence[Slice], masks: Sequence[Header]) -> list[str]:
    by_case = {(mask.path.parent, case_of(mask)): mask for mask in masks}
    marked: dict[str, list[bool]] = {}
    classes = []
    for item in slices:
        mask = by_case.get((item.header.path.parent, case_of(item.header)))
        if mask is None:
            classes.append("")
            continue
        if mask.slices != item.header.slices:
            raise InputError(
                f"{mask.name} has {mask.slices} slices and {item.header.name} has "
                f"{item.header.slices}; resample the mask to the scan."
            )
        if mask.name not in marked:
            marked[mask.name] = [bool((plane > 0).any()) for plane in decode(mask.path).values]
        classes.append("tumour" if marked[mask.name][item.index_in_file or 0] else "no_tumour")
    if not marked:
        raise InputError(
            "No scan has a mask to tell tumour presence by; put CASE_seg beside CASE or CASE_t1."
        )
    return classes


def find_patients(
    source: str,
    slices: Sequence[Slice],
    places: Sequence[Place],
    entries: Sequence[Entry],
    target: Sequence[str],
    notes: list[str],
) -> list[str]:
    """Return each image's patient, or "" where there is no way to know."""
    if source == "none":
        return [""] * len(slices)
    labels = set(map(fold_text, set(target)))
    if source == "folders":
        folders = _first_folders(places, lambda name: fold_text(name) not in labels)
        if not all(folders):
            raise InputError(
                f"{slices[folders.index('')].name} is in no patient's folder; move it into one, "
                "or leave out --patients folders."
            )
        return folders
    if entries and entries[0].patient is not None:
        patients = [entry.patient or "" for entry in entries]
        _check_ids(slices, patients, target, "the label sheet")
        return unify(patients, "patient ids", notes)

    patients = [item.header.patient for item in slices]
    if own := [row for row, s in enumerate(slices) if s.header.format in ("dicom", "figshare")]:
        _check_ids([slices[r] for r in own], [patients[r] for r in own], target, "their headers")
    # Numbered folders are likely to be patients; those named "axial" or "images" are not.
    folders = _first_folders(
        places, lambda f: any(map(str.isdigit, f)) and fold_text(f) not in labels
    )
    if not all(folders) or len(set(folders)) <= len(labels):
        folders = [""] * len(slices)
    named = _name_patients([item.header for item in slices], folders, labels)
    if found := dict.fromkeys(named.values()):
        notes.append(f"Took patient ids from the names of files and folders: {some(found, 3)}.")
    return [item.header.patient or named.get(item.header.name, "") for item in slices]


def _name_patients(headers: list[Header], folders: list[str], labels: set[str]) -> dict[str, str]:
    """Find a patient for the files that have no header to give one."""
    files = {h.name: (h, folder) for h, folder in zip(headers, folders, strict=True)}.values()
    named = {h.name: folder for h, folder in files if folder and h.format == "pictures"}
    volumes = [(h, folder) for h, folder in files if h.format == "nifti"]
    parents = defaultdict(set)
    for header, _ in volumes:
        parents[subject_of(header)].add(header.path.parent)
    for header, folder in volumes:
        subject, parent = subject_of(header), header.path.parent.name
        # A name such as scan.nii, found in folder after folder, says nothing of the patient.
        common = len(parents[subject]) > 1 and fold_text(parent) not in {*labels, *SIDES}
        guess = folder or (parent if common else subject)
        named[header.name] = subject if has_subject(header) else guess
    return named


def _first_folders(places: Sequence[Place], suits: Callable[[str], bool]) -> list[str]:
    folders = {place: next(filter(suits, place.folders), "") for place in set(places)}
    return [folders[place] for place in places]


def _check_ids(slices: Sequence[Slice], ids: list[str], target: Sequence[str], where: str) -> None:
    blank = {patient for patient in set(ids) if is_placeholder(patient)}
    if blank:
        files = {s.header.name: None for s, p in zip(slices, ids, strict=True) if p in blank}
        raise InputError(
            f"{len(files):,} file(s), such as {some(list(files)[:3])}, have a blank or placeholder "
            f"patient id ({some(sorted(blank))}) in {where}. {_PATIENT_REMEDY}"
        )
    one_scan = not any(target) and len({item.stack for item in slices}) == 1
    if len(set(ids)) == 1 and len(slices) == len(target) and not one_scan:
        raise InputError(
            f"Every image has the same patient id, {ids[0]!r}, in {where}. {_PATIENT_REMEDY}"
        )
