"""A model's answers as a table: one row an image, a patient or a row of the input."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from featurelab.datasets.scans.images import ImageSet
from featurelab.export.predictor import Answers, Predictor

CsvRows = tuple[list[str], list[list[Any]]]


def answer_rows(
    predictor: Predictor, title: str, names: Sequence[Any], answers: Answers, **columns: Sequence
) -> CsvRows:
    """Return a header, and for each name its prediction and probabilities, then any `columns`.

    A model that turns images away adds their status, and leaves their other cells empty.
    """
    if predictor.metadata.familiarity:
        columns["status"] = answers.status.tolist()
    header = [title, "predicted", *(f"p_{label}" for label in predictor.classes_), *columns]
    if answers.probabilities is None:
        cells = [[f"{value:.7g}"] for value in answers.predictions]
    else:
        pairs = zip(answers.predictions.tolist(), answers.probabilities, strict=True)
        cells = [[label, *(f"{share:.6f}" for share in shares)] for label, shares in pairs]
    rows = zip(names, cells, answers.accepted, *columns.values(), strict=True)
    return header, [
        [name, *(row if ok else [""] * len(row)), *more] for name, row, ok, *more in rows
    ]


def patient_rows(predictor: Predictor, found: ImageSet, answers: Answers) -> CsvRows:
    """Answer for each patient. With no patient id, a picture, volume or series stands in."""
    patients = [""] * len(found) if found.patients is None else found.patients.tolist()
    keys = [(who, "" if who else group) for who, group in zip(patients, found.groups, strict=True)]
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    owners = [codes[key] for key in keys]
    _, joined = predictor.answer_patients(answers, owners)
    names = [patient or str(group) for patient, group in codes]
    images = np.bincount(owners, answers.accepted).astype(int).tolist()
    return answer_rows(predictor, "patient", names, joined, images=images)
