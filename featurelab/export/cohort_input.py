"""Patients' scans and covariates as the columns that a cohort model's graph takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.datasets.cohorts.cohort import SCANS, Cohort
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.datasets.cohorts.new_patients import find_patients
from featurelab.datasets.cohorts.scans import PatientScans
from featurelab.export.metadata import SITE, CohortFacts
from featurelab.extractors.patients.restoring import restore_features


class CohortInput:
    """A model's extractors, restored from its file, and the layout of its training cohort."""

    def __init__(self, facts: CohortFacts, networks: Sequence[bytes | None]) -> None:
        self.facts, self.layout = facts, CohortLayout.from_dict(facts.layout)
        self._extractors = [
            (restore_features(saved["settings"], network), np.array(saved["columns"], np.intp))
            for saved, network in zip(facts.extractors, networks, strict=True)
        ]

    def find(self, X: Any, sheet: Any = None, **reading: Any) -> Cohort:
        """Return a Cohort as it is, or else read the patients in some folders."""
        return X if isinstance(X, Cohort) else find_patients(X, self.layout, sheet, **reading)

    def table(self, X: Any) -> tuple[NDArray[np.object_], NDArray[np.bool_]]:
        """Return the covariates and then the features, and who has any features at all."""
        frame = self._frame(X)
        if SITE in self.facts.covariates:  # No site is like a new one, which is left as it is.
            frame = frame.assign(**{SITE: frame[SITE].fillna("") if SITE in frame else ""})
        if absent := [name for name in (SCANS, *self.facts.covariates) if name not in frame]:
            raise InputError(
                f"X lacks the column {absent[0]!r}; give what find_patients(paths, "
                "model.cohort_layout, sheet) returns, which has NaN for what is missing."
            )
        scans = frame[SCANS].tolist()
        if not all(isinstance(each, PatientScans) for each in scans):
            raise InputError(f"The column {SCANS!r} must hold what find_patients puts there.")
        parts = [extract(scans)[:, columns] for extract, columns in self._extractors]
        features = np.hstack([np.empty((len(scans), 0)), *parts])
        usable = ~np.isnan(features).all(axis=1) | (not parts)
        return np.hstack([frame[self.facts.covariates].to_numpy(object), features]), usable

    def _frame(self, X: Any) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            return X
        if not isinstance(X, Cohort | str | Path):
            items = np.ravel(np.asarray(X, dtype=object)).tolist()
            if not items or not all(isinstance(item, str | Path) for item in items):
                return pd.DataFrame({SCANS: pd.Series(items, dtype=object)})
        cohort = self.find(X)
        return cohort.X if cohort.sites is None else cohort.X.assign(**{SITE: cohort.sites})
