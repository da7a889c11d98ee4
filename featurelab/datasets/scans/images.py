"""Folders of scans as image references, labels and groups."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import warn_of
from featurelab.datasets.scans.classes import find_classes
from featurelab.datasets.scans.discovery import SHEETS, Log, Stack, make_stacks, read_headers, walk
from featurelab.datasets.scans.groups import Grouping, group_images
from featurelab.datasets.scans.labels import Labels, SheetRow, join_labels
from featurelab.datasets.scans.options import ScanOptions
from featurelab.datasets.scans.places import find_places
from featurelab.datasets.scans.references import object_array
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
    signatures, surveyed : ndarray
        What the load saw of each image's pixels and header, which `audit` reuses.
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
    signatures: np.ndarray | None = None
    surveyed: np.ndarray | None = None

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
    patients : {"auto", "folders", "none"}, default="auto"
        "auto" takes ids from the sheet, then headers, then names.
    classes : {"auto", "folders", "sequence", "tumour", "none"}, default="auto"
        "auto" takes the sheet's labels, then the files' own, then the top folders, unless those
        are cases with a volume for each sequence. "tumour" reads presence from masks.
    series : str, optional
        Keep only these series: words, wildcards, numbers or UIDs, with commas between.
    slices : str or slice, optional
        Keep only these slices of each volume or series, as "START:STOP[:STEP]" from 0.
    skip_unreadable : bool, default=False
        Leave out unreadable files, instead of stopping with a list of them.
    store : str or Path, optional
        A cache folder. With one, loading again decodes only new or changed files.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ImageSet
    """
    columns = sheet, id_column, label_column, patient_column
    options = ScanOptions(labels, *columns, patients, classes, series, slices, skip_unreadable)
    root, keep, log = Path(root).expanduser(), parse_range(slices), Log()
    files, table = walk(root), options.sheet_for(root)
    if not table and options.names_columns:
        raise InputError(f"A sheet or column is named, but {root} has no labels.csv; add --labels.")
    if not table and (unused := [name for _, name in files if name.lower().endswith(SHEETS)]):
        log.notes.append(f"Used no sheet; to take labels from {some(unused, 3)}, add --labels.")

    with warnings.catch_warnings(action="ignore"):  # Decoders warn of every quirk in every file.
        scans, masks = read_headers(files, log, series)
        stacks, joined = make_stacks(scans), None
        if table and scans:
            joined = join_labels(table, scans, options, log.notes)
            stacks = _listed_stacks(stacks, joined, log)
        items, signatures = survey(stacks, log, keep, store, verbose)
    log.check_readable(skip_unreadable)

    rows: list[SheetRow] = []
    if joined:
        found = [joined.rows.get(s.name) or joined.rows.get(s.header.name) for s in items]
        items, signatures = _keep(found, items, signatures, log, _unlisted(joined))
        rows = list(filter(None, found))
    _check_any(items, root, log)
    places = find_places([item.header for item in items])
    target = find_classes(classes, items, places, rows, masks, log.notes)
    if classes != "none":
        items, signatures = _keep(target, items, signatures, log, "image(s) with no class")
        places, rows = list(compress(places, target)), list(compress(rows, target))
        target = unify(list(filter(None, target)), "classes", log.notes)
        _check_classes(target, root, table)

    shared_rows = joined is not None and not joined.by_file
    grouping = group_images(
        items,
        signatures,
        places,
        rows,
        target,
        log.notes,
        patients=patients,
        shared_rows=shared_rows,
    )
    warn_of(log.notes)
    return _image_set(items, signatures, target, grouping, log)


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
    picture, volume or series is its own group.

    Parameters
    ----------
    paths : str, Path or iterable of them
        Files and folders.
    series, slices, skip_unreadable, store, verbose
        As for `load_images`, with the same defaults.

    Returns
    -------
    ImageSet
    """
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    keep, log = parse_range(slices), Log()
    files = dict(file for root in roots for file in walk(root, root.as_posix()))
    with warnings.catch_warnings(action="ignore"):
        scans, _ = read_headers(files.items(), log, series)
        items, signatures = survey(make_stacks(scans), log, keep, store, verbose)
    log.check_readable(skip_unreadable)
    _check_any(items, ", ".join(map(str, roots)), log)
    people = np.array([item.header.patient for item in items])
    groups = np.array([item.stack for item in items])
    grouping = Grouping(groups, people if any(people) else None, None, None, None)
    return _image_set(items, signatures, [""] * len(items), grouping, log)


def _image_set(
    items: list[Slice], signatures: np.ndarray, target: list[str], grouping: Grouping, log: Log
) -> ImageSet:
    return ImageSet(
        images=object_array(map(Slice.reference, items, grouping.groups.tolist())),
        target=np.array(target),
        files=np.array([item.name for item in items]),
        **grouping._asdict(),
        unreadable=sorted(log.unreadable),
        notes=log.sentences(),
        signatures=signatures,
        surveyed=object_array(items),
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
    wanted: Sequence[object], items: list[Slice], signatures: np.ndarray, log: Log, others: str
) -> tuple[list[Slice], np.ndarray]:
    if all(wanted):
        return items, signatures
    log.skipped[others] += [item.name for item, kept in zip(items, wanted, strict=True) if not kept]
    return list(compress(items, wanted)), signatures[list(map(bool, wanted))]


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
