"""New patients, read as a model's training cohort was."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.notes import Exclusion, warn_of
from featurelab.datasets.cohorts.cohort import Cohort, make_frame
from featurelab.datasets.cohorts.covariates import PatientSheet, new_sites, read_covariates
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.matching import match_scans, rows_by_stack, split_channels
from featurelab.datasets.cohorts.naming import (
    CHANNEL_NUMBER,
    ONLY_SCAN,
    is_one_picture,
    trained_name,
    words_of,
)
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.formats.common import MASKS
from featurelab.datasets.scans.images import find_scans
from featurelab.datasets.scans.labels import Labels, join_labels
from featurelab.datasets.scans.names import SUBJECT, case_of, named_sequence
from featurelab.datasets.scans.options import ScanOptions
from featurelab.datasets.scans.patients import stated_patients
from featurelab.datasets.scans.stacks import Stack
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import fold_text, is_placeholder, some
from featurelab.datasets.tables.sheets import read_sheet, source_path

if TYPE_CHECKING:
    from pandas import DataFrame

_NO_ONES = re.compile(r"anat|ses-\w+|images?|scans?|slices?|dicom|nifti|nrrd", re.IGNORECASE)


def find_patients(
    paths: str | Path | Iterable[str | Path],
    layout: CohortLayout,
    sheet: "str | Path | DataFrame | None" = None,
    *,
    worksheet: str | None = None,
    id_column: str | None = None,
    patient_pattern: str | None = None,
    masks: str | Path | None = None,
    skip_unreadable: bool = False,
    store: str | Path | None = None,
) -> Cohort:
    """Read new patients as a training cohort was read, to predict on.

    Nobody is left out for lacking a sequence, a mask or a covariate: `Cohort.missing` names it.

    Parameters
    ----------
    paths : str, Path or iterable of them
        A patient's folder or files, or a folder of patients.
    layout : CohortLayout
        That of the training cohort.
    sheet : str, Path or DataFrame, optional
        The patients' covariates. One patient's single row needs no id.
    worksheet : str, optional
        The worksheet, where an Excel file has several.
    id_column : str, optional
        The sheet's column of ids. By default, that of training if the sheet has it.
    patient_pattern, masks, skip_unreadable, store
        As for `load_images`.

    Returns
    -------
    Cohort
        Its target is empty.

    See Also
    --------
    load_cohort : Loads the patients to train on.
    """
    if not isinstance(layout, CohortLayout):
        raise InputError(f"layout is {layout!r}; give a CohortLayout, such as Cohort.layout.")
    given = [paths] if isinstance(paths, str | Path) else paths
    roots = [Path(os.path.abspath(Path(path).expanduser())) for path in given]  # noqa: PTH100
    options = ScanOptions(masks=masks, scaling="volume", skip_unreadable=skip_unreadable)
    data = find_scans(_prefixes(roots), options, layout.scans, store, verbose=False)
    assert data.surveyed is not None
    notes = [note for note in data.notes if f" {MASKS}." not in note]
    items = {stack: data.surveyed[rows[0]] for stack, rows in rows_by_stack(data).items()}
    known = (ONLY_SCAN,) if layout.channels else layout.sequences
    names = {stack: name for stack in items if (name := trained_name(stack, known))}
    others = [stack.name for stack in items if stack not in names]
    if not names:
        raise InputError(
            f"{some(others, 3)} is none of the model's sequences, {some(known, 12)}; give those "
            "scans, with the sequence in their names."
        )
    if others:
        reason = "scan(s) of a sequence that the model doesn't use"
        notes.append(Exclusion.of(len(others), reason, f"See {some(others, 3)}."))
    if layout.channels and all(item.shape[2] == 1 for item in data.surveyed):
        raise InputError(
            f"{data.files[0]} is grey, but the model was trained on pictures whose colours are "
            f"{some(layout.channels)}; give such pictures."
        )

    header, cells = list[str](), list[tuple[int, list[str]]]()
    if sheet is not None:
        header, lines = read_sheet(sheet, worksheet, notes)
        cells = list(lines)
    covariates = set(map(fold_text, (*layout.covariates, layout.site_column)))
    joined = None
    if sheet is not None and (id_column or not covariates.issuperset(map(fold_text, header))):
        as_trained = fold_text(layout.id_column) in map(fold_text, header)
        id_column = id_column or (layout.id_column if as_trained else None)
        joining = ScanOptions(sheet=worksheet, id_column=id_column, classes="none")
        joined = join_labels(sheet, list(names), joining, [])
    owners = _owners({s: items[s] for s in names}, names, joined, patient_pattern, roots)
    stacks = {stack: (owners[stack], name) for stack, name in names.items()}
    scans = match_scans(data, stacks, known, layout.masked, notes)
    if layout.channels:
        scans = {k: split_channels(v, layout.channels, layout.sequences) for k, v in scans.items()}

    if joined:
        found = [(owners[s], row.line) for s in names if (row := joined.row_of(items[s]))]
        numbers = [sorted({line for owner, line in found if owner == name}) for name in scans]
        clinical = PatientSheet.of(joined, numbers)
    elif sheet is None:
        clinical = PatientSheet(Path(), [], [[] for _ in scans])
    elif len(cells) == len(scans) == 1:
        clinical = PatientSheet(source_path(sheet), header, [cells])
    else:
        raise InputError(
            f"{source_path(sheet)} has {len(cells)} row(s) for {len(scans)} patient(s), and no "
            "ids; add a column of the patients' ids."
        )
    people = [PatientScans(name, name, each, layout) for name, each in scans.items()]
    frame = make_frame(people, read_covariates(clinical, layout, notes), notes)
    sites = new_sites(clinical, list(scans), layout)
    warn_of(notes)
    return Cohort(frame, np.full(len(frame), ""), np.array(list(scans)), layout, sites, notes=notes)


def _prefixes(roots: list[Path]) -> dict[Path, str]:
    """Name the paths from the patient's folder down, so that no folder above passes for an id."""
    homes = [_above_kinds(root.parent if root.is_file() else root, "", set()) for root in roots]
    try:
        top = os.path.commonpath([home.parent for home in homes])
    except ValueError:  # No paths, or several drives.
        return {root: root.as_posix() for root in roots}
    return {root: root.relative_to(top).as_posix() for root in roots}


def _owners(
    items: Mapping[Stack, Slice],
    names: Mapping[Stack, str],
    joined: Labels | None,
    pattern: str | None,
    roots: list[Path],
) -> dict[Stack, str]:
    """Say whose each stack is: by the pattern, the sheet, the headers, or else the paths."""
    if pattern is not None:
        slices = list(items.values())
        ids, _ = stated_patients("auto", pattern, slices, [], [], [""] * len(slices), [])
        return dict(zip(items, ids, strict=True))
    owners: dict[Stack, str] = {}
    homes, given = defaultdict(list), set(roots)
    for stack, item in items.items():
        row, header = joined and joined.row_of(item), stack.header
        if joined and row and (row.patient or not joined.by_file):
            owners[stack] = row.patient or row.id
        elif not is_placeholder(header.patient):
            owners[stack] = header.patient
        elif subjects := SUBJECT.findall(header.name):
            owners[stack] = subjects[-1]
        else:
            homes[_home(stack, names[stack], given)].append(stack)

    for home, stacks in homes.items():
        cases = {stack: _case(stack, names[stack]) for stack in stacks}
        # A folder that holds one sequence under two names holds several patients.
        several = len({(names[s], cases[s]) for s in stacks}) > len({names[s] for s in stacks})
        taken = set(owners.values())
        for stack in stacks:
            name = cases[stack] if several else home.name
            owners[stack] = (home / name if several else home).as_posix() if name in taken else name
    return owners


def _home(stack: Stack, sequence: str, given: set[Path]) -> Path:
    """Return the folder that a stack's patient seems to have."""
    folder = stack.header.path.parent
    if stack.header.format == "dicom" and folder not in given:  # It is the series'.
        return folder.parent
    return _above_kinds(folder, sequence, given)


def _above_kinds(folder: Path, sequence: str, given: set[Path]) -> Path:
    """Return the nearest folder that is not named after a sequence or a kind of file."""
    for place in (folder, *folder.parents):
        name = place.name
        serial = named_sequence(name) and place not in given
        if not (serial or _NO_ONES.fullmatch(name) or words_of(name) == words_of(sequence)):
            return place
    return folder


def _case(stack: Stack, sequence: str) -> str:
    """Return what the names of one patient's scans have in common."""
    if stack.header.format == "dicom":
        return stack.header.path.parent.name
    case = CHANNEL_NUMBER.sub("", case_of(stack.header))
    case = case.rstrip("0123456789") if is_one_picture(stack) else case
    case = re.sub(r"[\W_]".join(map(re.escape, words_of(sequence))), "", case, flags=re.IGNORECASE)
    return case.strip("-_ .") or stack.header.path.parent.name
