"""A folder of scans and a clinical sheet as one row a patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.base.notes import Exclusion, warn_of
from featurelab.datasets.cohorts.choices import (
    Names,
    choose_scans,
    listed,
    note_excluded,
    settle_masks,
)
from featurelab.datasets.cohorts.cohort import SCANS, Cohort, make_frame
from featurelab.datasets.cohorts.covariates import (
    Columns,
    PatientSheet,
    learn_covariates,
    sites_in_column,
    sites_in_ids,
)
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.scans.formats.common import MASKS
from featurelab.datasets.scans.images import load_scans
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.datasets.scans.labels import Labels, SheetRow
from featurelab.datasets.scans.options import ScanOptions
from featurelab.datasets.tables.columns import fold_text, some

if TYPE_CHECKING:
    from pandas import DataFrame

REST = "rest"


def load_cohort(
    root: str | Path,
    labels: "str | Path | DataFrame | None" = None,
    *,
    label_column: str | None = None,
    positive: str | int | None = None,
    covariates: Names = (),
    categorical: Names = (),
    site_column: str | None = None,
    site_pattern: str | None = None,
    sequences: Names = None,
    channels: Names = None,
    use_masks: bool | str = "auto",
    masks: str | Path | None = None,
    sheet: str | None = None,
    id_column: str | None = None,
    patient_column: str | None = None,
    patient_pattern: str | None = None,
    patients: str = "auto",
    classes: str = "auto",
    task: str = "auto",
    series: str | None = None,
    plane: str = "auto",
    skip_unreadable: bool = False,
    store: str | Path | None = None,
    verbose: bool = False,
) -> Cohort:
    """Load one row a patient: their sequences, their lesion's mask, covariates and a label.

    Parameters
    ----------
    root : str or Path
        A folder of DICOM, NIfTI, NRRD or numbered pictures, or a zip file of one.
    labels : str, Path or DataFrame, optional
        The clinical sheet. By default, `labels.csv` in `root` if there is one.
    label_column : str, optional
        The column to predict, where its name doesn't give it away.
    positive : str or int, optional
        A class to tell from all the others, which become "rest" if there are several.
    covariates : str or list of str, default=()
        Columns to put beside the scans. Here and below, text lists names with commas between.
    categorical : str or list of str, default=()
        Covariates that are categories though they are written as numbers.
    site_column : str, optional
        The column that holds the hospital or scanner.
    site_pattern : str, optional
        Or a regular expression over the patient's id, whose first group is the site.
    sequences : str or list of str, optional
        The sequences to use. By default, those that at least half of the patients have.
    channels : str or list of str, optional
        The three sequences that colour pictures hold. By default "red", "green" and "blue".
    use_masks : "auto" or bool, default="auto"
        With masks, patients who have none are left out. "auto" uses them if four fifths of each
        class have one.
    masks, sheet, id_column, patient_column, patient_pattern, patients, classes, task
        As for `load_images`.
    series, plane, skip_unreadable, store, verbose
        As for `load_images`.

    Returns
    -------
    Cohort

    See Also
    --------
    find_patients : Reads new patients in the same way, to predict on.

    Examples
    --------
    >>> import tempfile
    >>> from featurelab.datasets import load_cohort, make_cohort
    >>> folder = make_cohort(tempfile.mkdtemp(), n_patients=6)
    >>> cohort = load_cohort(folder, covariates="age,sex", site_column="site")
    >>> list(cohort.X.columns), cohort.layout.sequences
    (['scans', 'age', 'sex'], ('t1', 't1ce', 'flair'))
    """
    require("use_masks", use_masks, use_masks in ("auto", True, False), '"auto", True or False')
    require("classes", classes, classes in ("auto", "folders"), '"auto" or "folders" for a cohort')
    if site_column is not None and site_pattern is not None:
        raise InputError("Both --site-column and --site-pattern are given; keep one.")
    if positive is not None and task == "regression":
        raise InputError(f"positive is {positive!r}, but a regression has no classes; keep one.")
    task = task if positive is None else "classification"
    columns = sheet, id_column, label_column, patient_column
    options = ScanOptions(labels, *columns, patient_pattern, patients, classes, task, masks, series)
    options = replace(options, plane=plane, skip_unreadable=skip_unreadable)
    data, joined = load_scans(root, options, None, store, verbose)
    # Here the masks are put to use, or a note says why not.
    notes = [note for note in data.notes if f" {MASKS}." not in note]

    assert data.surveyed is not None
    sheet_rows = [joined.row_of(item) if joined else None for item in data.surveyed]
    owners = _owners(data, joined, sheet_rows)
    rows = defaultdict(list)
    for row, owner in enumerate(owners):
        rows[owner].append(row)
    label_of, positive = _labels(data, rows, positive)
    scans, layout = choose_scans(data, owners, sequences, channels, use_masks is not False, notes)
    note_excluded(
        [name for name in rows if name not in scans], "none of the sequences in use", notes
    )
    classes_of = label_of if data.task == "classification" else dict.fromkeys(label_of, "")
    scans, masked = settle_masks(scans, classes_of, use_masks, masks is not None, notes)
    layout = replace(layout, masked=masked, id_column=joined.id_name if joined else "")
    layout = replace(layout, site_column=site_column or "", site_pattern=site_pattern or "")
    names = [name for name in rows if name in scans]
    target = np.array([label_of[name] for name in names])
    if len(set(target.tolist())) < 2:
        said = " ".join(note for note in notes if isinstance(note, Exclusion))
        raise InputError(f"The {len(names)} patient(s) left have one label or none. {said}")

    table: Columns = {}
    sites = None if site_pattern is None else sites_in_ids(names, site_pattern, notes)
    if covariates or categorical or site_column is not None:
        if joined is None:
            raise InputError("Covariates and a site column come from a sheet; add --labels.")
        lines = [sorted({r.line for i in rows[name] if (r := sheet_rows[i])}) for name in names]
        clinical = PatientSheet.of(joined, lines)
        asked = listed(covariates), listed(categorical)
        table, layout = learn_covariates(clinical, *asked, layout, notes)
        _check_covariates(layout, joined)
        sites = sites if site_column is None else sites_in_column(clinical, site_column, notes)

    first = [rows[name][0] for name in names]
    together = DisjointSets.sharing(owners, data.groups.tolist()).labels()
    groups = [owners[row] for row in together[first]]
    people = [PatientScans(n, g, scans[n], layout) for n, g in zip(names, groups, strict=True)]
    cohort = Cohort(
        make_frame(people, table, notes),
        target,
        np.array(groups),
        layout,
        sites,
        data.task,
        positive,
        None if data.folds is None else data.folds[first],
        None if data.split is None else data.split[first],
        data.group_source,
        notes,
    )
    warn_of(notes)
    return cohort


def _owners(data: ImageSet, joined: Labels | None, rows: Sequence[SheetRow | None]) -> list[str]:
    """Say whose each image is. A row that names a folder or a case says more than a guess does."""
    guessed = data.group_source in ("paths", "inferred")
    if guessed and joined and not joined.by_file:
        return [row.id if row else "" for row in rows]
    known = data.groups if data.patients is None else data.patients
    return [one or other for one, other in zip(known.tolist(), data.groups.tolist(), strict=True)]


def _labels(
    data: ImageSet, rows: dict[str, list[int]], positive: str | int | None
) -> tuple[dict[str, str | float], str | None]:
    """Return each patient's label, and the positive class as the sheet spells it."""
    found = {name: sorted(set(data.target[each].tolist())) for name, each in rows.items()}
    if mixed := [name for name, labels in found.items() if len(labels) > 1]:
        raise InputError(
            f"The scans of {some(mixed, 3)} have several labels, such as {some(found[mixed[0]])}; "
            "a cohort has one label a patient. Correct the sheet, or classify images instead."
        )
    labels = {name: label for name, (label,) in found.items()}
    if positive is None:
        return labels, None
    classes = sorted(set(labels.values()))
    alike = [c for c in classes if fold_text(c).removesuffix(".0") == fold_text(str(positive))]
    if not (alike := [c for c in classes if c == str(positive)] or alike):
        raise InputError(f"positive is {positive!r}; choose one of {some(classes, 12)}.")
    rest = REST if alike[0] != REST else "other"
    if len(classes) > 2:
        labels = {name: label if label == alike[0] else rest for name, label in labels.items()}
    return labels, alike[0]


def _check_covariates(layout: CohortLayout, joined: Labels) -> None:
    for name in layout.covariates:
        if name in (joined.label_name, *joined.label_name.split(", "), joined.id_name):
            raise InputError(f"{name!r} is the label or the id, so it can't be a covariate too.")
        if name == SCANS:
            raise InputError(f"A covariate can't be called {SCANS!r}; rename that column.")
