"""Probabilities as a table: one row an image, or one a patient."""

from collections import defaultdict
from typing import Any

from numpy.typing import NDArray

from featurelab.datasets.scans.images import ImageSet

CsvRows = tuple[list[str], list[list[Any]]]


def image_rows(found: ImageSet, classes: NDArray, probabilities: NDArray) -> CsvRows:
    """Return a header, and for each image its name, class and probabilities."""
    pairs = zip(found.files.tolist(), probabilities, strict=True)
    return _header("file", classes), [_row(name, classes, shares) for name, shares in pairs]


def patient_rows(found: ImageSet, classes: NDArray, probabilities: NDArray) -> CsvRows:
    """Average each patient's images. With no patient id, a picture, volume or series stands in."""
    members = defaultdict(list)
    for index, group in enumerate(found.groups.tolist()):
        patient = "" if found.patients is None else str(found.patients[index])
        members[patient, "" if patient else group].append(index)
    rows = [
        [*_row(patient or group, classes, probabilities[images].mean(axis=0)), len(images)]
        for (patient, group), images in members.items()
    ]
    return [*_header("patient", classes), "images"], rows


def _header(first: str, classes: NDArray) -> list[str]:
    return [first, "predicted", *(f"p_{label}" for label in classes)]


def _row(name: str, classes: NDArray, shares: NDArray) -> list[Any]:
    return [name, classes[shares.argmax()].item(), *(f"{share:.6f}" for share in shares)]
