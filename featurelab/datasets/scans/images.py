"""Folders of scans as image references, labels and groups."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Note, warn_of
from featurelab.datasets.scans.classes import LACKING, choose_source, find_classes
from featurelab.datasets.scans.discovery import SHEETS, Files, Log, list_files
from featurelab.datasets.scans.gathering import Gathering
from featurelab.datasets.scans.groups import Grouping, group_images
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.datasets.scans.labels import Labels, SheetRow, join_labels
from featurelab.datasets.scans.layout import ScanLayout
from featurelab.datasets.scans.masks import Masks
from featurelab.datasets.scans.numbered import patient_folders
from featurelab.datasets.scans.options import ScanOptions
from featurelab.datasets.scans.places import find_places
from featurelab.datasets.scans.references import ImageRef, object_array
from featurelab.datasets.scans.stacks import Stack
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.scans.targets import read_target
from featurelab.datasets.tables.columns import some

if TYPE_CHECKING:
    from pandas import DataFrame

    from featurelab.base.tasks import Task

_UNLISTED = "image(s) with no label in the sheet"


def load_images(
    root: str | Path,
    labels: "str | Path | DataFrame | None" = None,
    *,
    sheet: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    patient_pattern: str | None = None,
    patients: str = "auto",
    classes: str = "auto",
    task: str = "auto",
    masks: str | Path | None = None,
    series: str | None = None,
    slices: str | slice | None = None,
    plane: str = "auto",
    scaling: str = "auto",
    skip_unreadable: bool = False,
    layout: ScanLayout | None = None,
    store: str | Path | None = None,
    verbose: bool = False,
) -> ImageSet:
    """Load pictures, DICOM series, volumes or Figshare files, with labels and leak-free groups.

    Parameters
    ----------
    root : str or Path
        A folder of scans, or a zip file of one.
    labels : str, Path or DataFrame, optional
        A CSV or Excel sheet, or a data frame. By default, `labels.csv` in `root` if there is one.
    sheet : str, optional
        The worksheet, where an Excel file has several.
    id_column, label_column, patient_column : str, optional
        The sheet's columns, where their names don't give them away. Ids may name files,
        folders, patients, accession numbers or series. `label_column` may list one 0/1 column
        for each class, with commas between.
    patient_pattern : str, optional
        A regular expression over each file's path from `root`, whose first group is the patient.
    patients : {"auto", "folders", "none"}, default="auto"
        "auto" takes ids from the sheet, then headers, then names.
    classes : {"auto", "folders", "sequence", "tumour", "none"}, default="auto"
        "auto" takes the sheet's labels, then the files' own, then the top folders, unless those
        are cases with a volume for each sequence. "tumour" reads presence from masks.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether the labels are classes or a quantity. "auto" decides from the sheet's values.
    masks : str or Path, optional
        A folder of lesion masks, named like their scans. By default they lie among the scans.
    series : str, optional
        Keep only these series: words, wildcards, numbers or UIDs, with commas between.
    slices : str or slice, optional
        Keep only these slices of each volume or series, as "START:STOP[:STEP]" from 0.
    plane : {"auto", "axial", "coronal", "sagittal", "stored"}, default="auto"
        The plane in which volumes are cut. "auto" is axial, but a few thick slices keep their own.
    scaling : {"auto", "volume", "slice"}, default="auto"
        Whether data deeper than 8 bits is stretched a volume or a slice at a time. "auto" is
        "volume", unless most such images are single slices.
    skip_unreadable : bool, default=False
        Leave out unreadable files, instead of stopping with a list of them.
    layout : ScanLayout, optional
        That of a model's training images. It decides `plane` and `scaling`, gives the defaults of
        `series` and `slices`, and leaves out scans of other sequences and planes.
    store : str or Path, optional
        A cache folder. With one, loading again decodes only new or changed files.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ImageSet
    """
    arguments = locals()
    options = ScanOptions(**{field.name: arguments[field.name] for field in fields(ScanOptions)})
    data, _ = load_scans(root, options, layout, store, verbose)
    warn_of(data.notes)
    return data


def load_scans(
    root: str | Path,
    options: ScanOptions,
    layout: ScanLayout | None,
    store: str | Path | None,
    verbose: bool,
) -> tuple[ImageSet, Labels | None]:
    """Do the work of `load_images`, without its warnings, and return the joined sheet too."""
    root, gathering = Path(root).expanduser(), Gathering(options, layout, store, verbose)
    log = gathering.log
    files = list_files(root, log)
    table = _label_sheet(root, files, options, log)
    stacks, found_masks = gathering.read(files, [root])
    joined = None
    if table is not None and stacks:
        joined = join_labels(table, stacks, options, log.notes)
        stacks = _listed_stacks(stacks, joined, log)
    items, signatures = gathering.survey(stacks)

    rows: list[SheetRow] = []
    if joined:
        found = list(map(joined.row_of, items))
        items, signatures = _keep(found, items, signatures, log.dropped[_UNLISTED])
        rows = list(filter(None, found))
    _check_any(items, root, log)
    places = find_places([item.header for item in items])
    classes, task = options.classes, options.task
    source = choose_source(items, places, rows, log.notes) if classes == "auto" else classes
    cells = find_classes(source, items, places, rows, found_masks)
    target = np.array(cells)
    decided: Task = "classification"
    if source != "none":
        lacking = log.dropped[LACKING.get(source, "image(s) with no class")]
        items, signatures = _keep(cells, items, signatures, lacking)
        places, rows = list(compress(places, cells)), list(compress(rows, cells))
        column = joined if source == "sheet" else None
        target, decided = read_target(list(filter(None, cells)), rows, column, task, log.notes)
        _check_target(target, root, joined, log)

    grouping = group_images(
        items,
        signatures,
        places,
        rows,
        target.tolist() if decided == "classification" else [""] * len(items),
        log.notes,
        patients=options.patients,
        patient_pattern=options.patient_pattern,
        shared_rows=joined is not None and not joined.by_file,
        store=store,
    )
    folders = () if grouping.patients is None else patient_folders(items, grouping.patients)
    data = _image_set(
        gathering, items, signatures, grouping, target, found_masks, folders, source, decided
    )
    _check_any(data.images, root, log)
    if source != "none":
        _check_target(data.target, root, joined, log)
    return data, joined


def find_images(
    paths: str | Path | Iterable[str | Path],
    *,
    masks: str | Path | None = None,
    series: str | None = None,
    slices: str | slice | None = None,
    plane: str = "auto",
    scaling: str = "volume",
    skip_unreadable: bool = False,
    layout: ScanLayout | None = None,
    store: str | Path | None = None,
    verbose: bool = False,
) -> ImageSet:
    """List the images in files and folders, to predict on.

    Names start with the paths as given. There are no labels and no search for copies: each
    picture, volume or series is its own group.

    Parameters
    ----------
    paths : str, Path or iterable of them
        Files, folders and zip files.
    masks, series, slices, plane, skip_unreadable, store, verbose
        As for `load_images`, with the same defaults.
    scaling : {"volume", "slice"}, default="volume"
        As for `load_images`.
    layout : ScanLayout, optional
        As for `load_images`. A DICOM file is then scaled with the rest of its series, if that
        lies beside it.

    Returns
    -------
    ImageSet
    """
    options = ScanOptions(
        masks=masks,
        series=series,
        slices=slices,
        plane=plane,
        scaling=scaling,
        skip_unreadable=skip_unreadable,
    )
    roots = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    data = find_scans({root: root.as_posix() for root in roots}, options, layout, store, verbose)
    warn_of(data.notes)
    return data


def find_scans(
    roots: Mapping[Path, str],
    options: ScanOptions,
    layout: ScanLayout | None,
    store: str | Path | None,
    verbose: bool,
) -> ImageSet:
    """Do the work of `find_images`, without its warnings. Each root has its files' prefix."""
    gathering = Gathering(options, layout, store, verbose)
    files = dict(file for root in roots for file in list_files(root, gathering.log, roots[root]))
    stacks, found_masks = gathering.read(list(files.items()), list(roots))
    items, signatures = gathering.survey(stacks)
    where = ", ".join(map(str, roots))
    _check_any(items, where, gathering.log)

    people = np.array([item.header.patient for item in items])
    groups = np.array([item.stack for item in items])
    grouping = Grouping(groups, people if any(people) else None)
    folders = {item.header.path.parent for item in items} if layout else ()
    target = np.full(len(items), "")
    data = _image_set(gathering, items, signatures, grouping, target, found_masks, folders)
    _check_any(data.images, where, gathering.log)
    return data


def _image_set(
    gathering: Gathering,
    items: list[Slice],
    signatures: np.ndarray,
    grouping: Grouping,
    target: np.ndarray,
    masks: Masks,
    folders: Collection[Path],
    source: str = "none",
    task: "Task" = "classification",
) -> ImageSet:
    """Finish the images, and take each one's values from the arrays."""
    images, layout = gathering.finish(items, folders, any_sequence=source == "sequence")
    rows, references = np.array(list(images), dtype=int), []
    for (item, reading), group in zip(images.values(), grouping.groups[rows].tolist(), strict=True):
        file, plain = item.assembly.parts[0].file, item.header.format in ("pictures", "figshare")
        inside = None if plain and item.index_in_file is None else (item.assembly, item.place)
        place = item.index_in_file, item.window, file.stamp
        references.append(
            ImageRef(file.path, item.name, item.key, group, *place, layout, reading, inside)
        )
    columns: dict[str, Any] = {**grouping._asdict(), "target": target, "signatures": signatures}
    # The signatures are a third of what is kept of each image, and a view spares their copy.
    kept = slice(None) if np.array_equal(rows, np.arange(len(items))) else rows
    columns |= {name: v[kept] for name, v in columns.items() if isinstance(v, np.ndarray)}
    return ImageSet(
        images=object_array(references),
        files=np.array([reference.name for reference in references]),
        **columns,
        unreadable=sorted(gathering.log.unreadable),
        notes=gathering.log.sentences(),
        surveyed=object_array(item for item, _ in images.values()),
        task=task,
        layout=layout,
        masks=masks,
    )


def _label_sheet(
    root: Path, files: Files, options: ScanOptions, log: Log
) -> "Path | DataFrame | None":
    table = options.sheet_for(root) or options.labels
    if table is not None and not isinstance(table, str):
        return table
    if options.names_columns:
        raise InputError(f"A sheet or column is named, but {root} has no labels.csv; add --labels.")
    if unused := [name for _, name in files if name.lower().endswith(SHEETS)]:
        remedy = f"To take labels from {some(unused, 3)}, add --labels."
        log.notes.append(Note("Used no label sheet.", remedy))
    return None


def _listed_stacks(stacks: list[Stack], labels: Labels, log: Log) -> list[Stack]:
    """Drop what the sheet doesn't name, but keep a series whole, since it is scaled as one."""
    listed = []
    for stack in stacks:
        names = [header.name for header in stack.headers]
        if labels.files.isdisjoint(names):
            log.dropped[_UNLISTED] += names
        else:
            listed.append(stack)
    return listed


def _keep(
    wanted: Sequence[object], items: list[Slice], signatures: np.ndarray, others: list[str]
) -> tuple[list[Slice], np.ndarray]:
    """Return the images that are wanted, and add the names of the rest to `others`."""
    if all(wanted):
        return items, signatures
    others += [item.name for item, kept in zip(items, wanted, strict=True) if not kept]
    return list(compress(items, wanted)), signatures[list(map(bool, wanted))]


def _check_any(images: Collection[object], where: object, log: Log) -> None:
    if not len(images):
        advice = (
            "Give JPEG, PNG, TIFF, DICOM, NIfTI, NRRD, MHA or Figshare .mat files, and check any "
            "filters."
        )
        raise InputError(
            " ".join([f"Found no images to use in {where}.", *log.sentences(), advice])
        )


def _check_target(target: np.ndarray, root: Path, labels: Labels | None, log: Log) -> None:
    if len(set(target.tolist())) < 2:
        found = f"only one class, {target.tolist()[0]!r}" if len(target) else "no classes"
        sheet = f"a label column of {labels.path.name}" if labels else "a sheet given with --labels"
        dropped = [
            f" Skipped {len(names):,} {what}." for what, names in log.dropped.items() if names
        ]
        raise InputError(
            f"{root} has {found}, and at least two are needed. Put each class in a folder of its "
            f"own, or in {sheet}.{''.join(dropped)}"
        )
