"""Each image's patient, from the sheet, its header or its path."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.names import SIDES, has_subject, subject_of
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import fold_text, is_placeholder, some, unify

PATIENT_SOURCES = ("auto", "folders", "none")
_PATIENT_REMEDY = (
    "Give the ids in a label sheet's patient column, or use --patients folders if each patient "
    "has a folder, or --patients none to go without and risk inflated figures."
)


def find_patients(
    source: str,
    slices: Sequence[Slice],
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    target: Sequence[str],
    notes: list[str],
) -> list[str]:
    """Return each image's patient, or "" where there is no way to know."""
    check_choice("patients option", source, PATIENT_SOURCES)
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
    if rows and rows[0].patient is not None:
        patients = [entry.patient or "" for entry in rows]
        _check_ids(slices, patients, target, "the label sheet")
        return unify(patients, "patient ids", notes)

    patients = [item.header.patient for item in slices]
    if tagged := [item for item in slices if item.header.format in ("dicom", "figshare")]:
        _check_ids(tagged, [item.header.patient for item in tagged], target, "their headers")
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
    return [next(filter(suits, place.folders), "") for place in places]


def _check_ids(slices: Sequence[Slice], ids: list[str], target: Sequence[str], where: str) -> None:
    if blank := set(filter(is_placeholder, set(ids))):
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
