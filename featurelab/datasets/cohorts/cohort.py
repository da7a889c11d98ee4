"""Patients with their scans, covariates and labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from featurelab.base.notes import Caution, Note
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.datasets.scans.references import object_array
from featurelab.datasets.tables.columns import some

if TYPE_CHECKING:
    from featurelab.base.tasks import Task

#: The column of `Cohort.X` that holds the scans.
SCANS = "scans"


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Patients with their scans, covariates and labels. Every array has one value a patient.

    Attributes
    ----------
    X : DataFrame
        Indexed by the patients' ids. Its column "scans" holds `PatientScans`. The covariates
        follow, as floats or as text, with NaN for gaps.
    target : ndarray of str or float
        Classes, or numbers for a regression. Empty strings for patients to predict on.
    groups : ndarray of str
        What no split may divide: a patient, or several who seem to be one person.
    layout : CohortLayout
        The sequences, mask and covariates that each patient should have.
    sites : ndarray of str, or None
        The hospital or scanner.
    task : {"classification", "regression"}
    positive : str or None
        The class that was asked for, against the rest.
    folds, split : ndarray or None
        As in `ImageSet`.
    group_source : str
        As in `ImageSet`.
    notes : list of str
        What was left out, missing or joined, in sentences for the user.
    """

    X: pd.DataFrame
    target: np.ndarray
    groups: np.ndarray
    layout: CohortLayout
    sites: np.ndarray | None = None
    task: "Task" = "classification"
    positive: str | None = None
    folds: np.ndarray | None = None
    split: np.ndarray | None = None
    group_source: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def patients(self) -> np.ndarray:
        """The patients' ids."""
        return np.array(self.X.index.tolist())

    def missing(self, row: int) -> list[str]:
        """Name what a patient lacks, as in ["sequence t1", "mask", "covariate age"].

        Parameters
        ----------
        row : int
            The patient's place in `X`.
        """
        return _missing(self.X, row)

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        classes = sorted(set(self.target.tolist()) - {""})
        target = "regression" if self.task == "regression" else f"classes={classes}"
        return f"Cohort({len(self)} patients, sequences={list(self.layout.sequences)}, {target})"


def make_frame(
    patients: Sequence[PatientScans], covariates: Mapping[str, np.ndarray], notes: list[str]
) -> pd.DataFrame:
    """Return `Cohort.X`, and note what is missing from it."""
    index = pd.Index([patient.name for patient in patients], name="patient")
    columns = {SCANS: object_array(patients), **covariates}
    frame = pd.DataFrame({k: pd.Series(v, index, dtype=v.dtype) for k, v in columns.items()})
    lacking = defaultdict(list)
    for row, patient in enumerate(patients):
        for what in _missing(frame, row):
            lacking[what].append(patient.name)
    for what, names in lacking.items():
        # A few gaps in a training sheet are usual, and imputing them is the plan.
        usual = what.startswith("covariate") and 2 * len(names) < len(patients)
        public = f"{len(names):,} of {len(patients):,} patient(s) lack the {what}."
        notes.append((Note if usual else Caution)(public, f"See {some(names, 3)}."))
    return frame


def _missing(frame: pd.DataFrame, row: int) -> list[str]:
    cells = frame.iloc[row]
    return cells[SCANS].missing() + [f"covariate {name}" for name in cells.index[cells.isna()]]
