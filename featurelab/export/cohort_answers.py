"""A cohort model's answers as a table with one row a patient."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from featurelab.datasets.cohorts.cohort import Cohort
from featurelab.export.metadata import SITE, Metadata

if TYPE_CHECKING:
    from featurelab.export.predictions import CsvRows
    from featurelab.export.predictor import Answers


def cohort_frame(metadata: Metadata, cohort: Cohort, answers: "Answers") -> pd.DataFrame:
    """Return what `Predictor.predict_cohort` describes."""
    facts, table = metadata.cohort, pd.DataFrame({"predicted": answers.predictions})
    assert facts
    if answers.probabilities is not None:
        table[[f"p_{label}" for label in metadata.classes]] = answers.probabilities.astype(float)
    table = table.where(pd.Series(answers.accepted), axis=0)
    table.insert(0, "patient", cohort.patients)
    if facts.threshold is not None:
        # Calibration moves the probabilities, and so where the threshold stands among them.
        pair = metadata.calibration.apply(np.array([[facts.threshold, 1 - facts.threshold]]))
        table = table.assign(positive=facts.positive, threshold=pair[0, 0])
    missing = [cohort.missing(row) for row in range(len(cohort))]
    if SITE in facts.covariates:
        for row, lacking in enumerate(missing):
            lacking += ["site"] * (cohort.sites is None or not cohort.sites[row])
    return table.assign(missing=["; ".join(each) for each in missing], status=answers.status)


def cohort_rows(table: pd.DataFrame) -> "CsvRows":
    """Return that table's header and cells, as `predict` prints them."""

    def cell(column: str, value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return "" if np.isnan(value) else format(value, ".7g" if column == "predicted" else ".6f")

    header = list(map(str, table.columns))
    return header, [list(map(cell, header, row)) for row in table.to_numpy(object).tolist()]
