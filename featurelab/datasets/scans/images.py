"""Folders of scans as image references, labels and groups."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.scans.classes import CLASS_SOURCES, find_classes
from featurelab.datasets.scans.discovery import SHEETS, Log, Stack, make_stacks, read_headers, walk
from featurelab.datasets.scans.groups import given_folds, make_groups, note_split, note_weak_groups
from featurelab.datasets.scans.labels import Labels, SheetRow, join_labels
from featurelab.datasets.scans.names import SIDES
from featurelab.datasets.scans.patients import PATIENT_SOURCES, find_patients
from featurelab.datasets.scans.places import find_places
from featurelab.datasets.scans.references import reference_array
from featurelab.datasets.scans.survey import Slice, parse_range, survey
from featurelab.datasets.tables.columns import some, unify


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Images with their labels and groups. Every array has one value an image.

    Attributes
    ----------
    images : ndarray of ImageRef
    target : ndarray of str
        Empty strings where no labels were asked for.
    groups : ndarray of str
        The patient where known, with copies of one picture joined.
    files : ndarray of str
        The images' names.
    folds : ndarray or None
        The sheet's `fold` column, with each group kept in one fold.
    moved : ndarray of bool, or None
        The images that left the sheet's fold for that of their group.
    patients : ndarray of str, or None
        Empty strings for any images whose patient is unknown.
    split : ndarray of str, or None
        "train", "validation" or "test", as the folders or the sheet give it. It may divide groups.
    unreadable : list of str
        The files that `skip_unreadable` left out.
    notes : list of str
        What was skipped, unmatched or joined, in sentences for the user.
    """

    images: np.ndarray
    target: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    folds: np.ndarray | None = None
    moved: np.ndarray | None = None
    patients: np.ndarray | None = None
    split: np.ndarray | None = None
    unreadable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        classes = sorted(set(self.target.tolist()) - {""})
        return f"ImageSet({len(self)} images, {len(set(self.groups))} groups, classes={classes})"


def load_images(
    root: str | Path,
    labels: str | Path | None = None,
    *,
    sheet: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    patients: str = "auto",
    classes: str = "auto",
    series: str | None = None,
    slices: str | slice | None = None,
    skip_unreadable: bool = False,
    store: str | Path | None = None,
    verbose: bool = False,
) -> ImageSet:
    """Load pictures, DICOM, NIfTI or Figshare files, with labels and leak-free groups.

    Parameters
    ----------
    root : str or Path
        A folder of scans.
    labels : str or Path, optional
        A CSV or Excel sheet. By default, `labels.csv` in `root` if there is one.
    sheet : str, optional
        The worksheet, where an Excel file has several.
    id_column, label_column, patient_column : str, optional
        The sheet's columns, where their names don't give them away. Ids may name files,
        folders, patients, accession numbers or series.
    patients : {"auto", "folders", "none"}
        "auto" takes ids from the sheet, then headers, then names.
    classes : {"auto", "folders", "sequence", "tumour", "none"}
        "auto" takes the sheet's labels, then the files' own, then the top folders, unless those
        are cases with a volume for each sequence. "tumour" reads presence from masks.
    series : str, optional
        Keep only these series: words, wildcards, numbers or UIDs, with commas between.
    slices : str or slice, optional
        Keep only these slices of each volume or series, as "START:STOP[:STEP]" from 0.
    skip_unreadable : bool
        Leave out unreadable files, instead of stopping with a list of them.
    store : str or Path, optional
        A cache folder. With one, loading again decodes only new or changed files.
    verbose : bool
        Show a progress bar.

    Returns
    -------
    ImageSet
    """
    check_choice("classes option", classes, CLASS_SOURCES)
    check_choice("patients option", patients, PATIENT_SOURCES)
    root, keep, log = Path(root).expanduser(), parse_range(slices), Log()
    files = walk(root)
    own = next((path for path, name in files if name.lower() == "labels.csv"), None)
    table = Path(labels).expanduser() if labels else own
    if not table and (sheet or id_column or label_column or patient_column):
        raise InputError(f"A sheet or column is named, but {root} has no labels.csv; add --labels.")
    if not table and (unused := [name for _, name in files if name.lower().endswith(SHEETS)]):
        log.notes.append(f"Used no sheet; to take labels from {some(unused, 3)}, add --labels.")

    with warnings.catch_warnings(action="ignore"):  # Decoders warn of every quirk in every file.
        scans, masks = read_headers(files, log, series)
        stacks, joined = make_stacks(scans), None
        if table and scans:
            joined = join_labels(
                table,
                scans,
                log.notes,
                sheet=sheet,
                id_column=id_column,
                label_column=label_column,
                patient_column=patient_column,
                need_label=classes == "auto",
            )
            stacks = _listed_stacks(stacks, joined, log)
        items, thumbnails = survey(stacks, log, keep, store, verbose)
    log.check_readable(skip_unreadable)
    _check_any(items, root, log)

    entries: list[SheetRow] = []
    if joined:
        found = [joined.entries.get(s.name) or joined.entries.get(s.header.name) for s in items]
        items, thumbnails = _keep(found, items, thumbnails, log, _unlisted(joined))
        entries = list(filter(None, found))
        _check_any(items, root, log)
    places = find_places([item.header for item in items])
    target = find_classes(classes, items, places, entries, masks, log.notes)
    if classes != "none":
        items, thumbnails = _keep(target, items, thumbnails, log, "image(s) with no class")
        places, entries = list(compress(places, target)), list(compress(entries, target))
        target = unify(list(filter(None, target)), "classes", log.notes)
        _check_classes(target, root, table)

    people = find_patients(patients, items, places, entries, target, log.notes)
    shared_rows = joined is not None and not joined.by_file
    units = [
        person or (entries[row].id if shared_rows else items[row].stack)
        for row, person in enumerate(people)
    ]
    groups = make_groups(items, thumbnails, units, target, log.notes)
    note_weak_groups(people, groups, target, log.notes)
    split = [place.side for place in places]
    if entries and entries[0].split is not None:
        split = [SIDES.get(side, side) for side in ((e.split or "").lower() for e in entries)]
    note_split(split, groups, log.notes)
    folds, moved = given_folds(entries, groups, log.notes)
    return _image_set(items, target, groups, people, log, folds, moved, split)


def find_images(
    paths: str | Path | Iterable[str | Path],
    *,
    series: str | None = None,
    slices: str | slice | None = None,
    skip_unreadable: bool = False,
    store: str | Path | None = None,
    verbose: bool = False,
) -> ImageSet:
    """List the images in files and folders, to predict on.

    Names start with the paths as given. There are no labels and no search for copies: each
    picture, volume or series is its own group. The options are those of `load_images`.
    """
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    keep, log = parse_range(slices), Log()
    files = dict(file for root in roots for file in walk(root, root.as_posix()))
    with warnings.catch_warnings(action="ignore"):
        scans, _ = read_headers(files.items(), log, series)
        items, _ = survey(make_stacks(scans), log, keep, store, verbose)
    log.check_readable(skip_unreadable)
    _check_any(items, ", ".join(map(str, roots)), log)
    people = [item.header.patient for item in items]
    return _image_set(items, [""] * len(items), [item.stack for item in items], people, log)


def _image_set(
    items: list[Slice],
    target: list[str],
    groups: list[str],
    people: list[str],
    log: Log,
    folds: np.ndarray | None = None,
    moved: np.ndarray | None = None,
    split: Sequence[str] = (),
) -> ImageSet:
    images = [item.reference(group) for item, group in zip(items, groups, strict=True)]
    return ImageSet(
        images=reference_array(images),
        target=np.array(target),
        groups=np.array(groups),
        files=np.array([image.name for image in images]),
        folds=folds,
        moved=moved,
        patients=np.array(people) if any(people) else None,
        split=np.array(split) if any(split) else None,
        unreadable=sorted(log.unreadable),
        notes=log.sentences(),
    )


def _unlisted(labels: Labels) -> str:
    return f"image(s) with no label in {labels.path.name}"


def _listed_stacks(stacks: list[Stack], labels: Labels, log: Log) -> list[Stack]:
    """Drop what the sheet doesn't name, but keep a series whole, since it is scaled as one."""
    listed = []
    for stack in stacks:
        if any(header.name in labels.files for header in stack):
            listed.append(stack)
        else:
            log.skipped[_unlisted(labels)] += [header.name for header in stack]
    return listed


def _keep(
    wanted: Sequence[object], items: list[Slice], thumbnails: np.ndarray, log: Log, others: str
) -> tuple[list[Slice], np.ndarray]:
    if all(wanted):
        return items, thumbnails
    log.skipped[others] += [item.name for item, kept in zip(items, wanted, strict=True) if not kept]
    return list(compress(items, wanted)), thumbnails[list(map(bool, wanted))]


def _check_any(items: list[Slice], where: object, log: Log) -> None:
    if not items:
        advice = "Give JPEG, PNG, TIFF, DICOM, NIfTI or Figshare .mat files, and check any filters."
        raise InputError(
            " ".join([f"Found no images to use in {where}.", *log.sentences(), advice])
        )


def _check_classes(target: list[str], root: Path, table: Path | None) -> None:
    if len(set(target)) < 2:
        found = f"only one class, {target[0]!r}" if target else "no classes"
        sheet = f"a label column of {table.name}" if table else "a sheet given with --labels"
        raise InputError(
            f"{root} has {found}, and at least two are needed. Put each class in a folder of its "
            f"own, or in {sheet}."
        )
