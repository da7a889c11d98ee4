"""Which images train and which test: folds, hold-outs, repeats and blind sets."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.thresholds import OperatingPoint

_FOLDS = 5


@dataclass(frozen=True)
class StudyProtocol:
    """Folds, with each one's name, all of that in words, and any threshold to choose in them."""

    folds: Folds
    names: list[str]
    description: str
    operating: OperatingPoint | None = None


def plan_splits(
    data: ImageSet, evaluation: Mapping[str, Any], by_image: bool = False, positive: Any = None
) -> StudyProtocol:
    """Split as a recipe's `[evaluation]` asks. `by_image` ignores the groups, as the papers do."""
    cv, repeats, first_seed = (evaluation[key] for key in ("split", "repeats", "seed"))
    if cv == "given" and data.folds is None:
        raise InputError("There are no given folds; add a fold column to the label sheet.")
    if isinstance(cv, str):
        cv = _FOLDS if data.folds is None else data.folds
    given = isinstance(cv, np.ndarray)
    labels = np.unique(cv) if given else range(1, len(data) + 1)
    if given and by_image:
        cv = len(labels)
    groups = np.arange(len(data)) if by_image else data.groups
    seeds = range(first_seed, first_seed + repeats)
    folds = Folds.make(data.images, data.target, groups, cv, seeds, data.task)
    count = len(folds) // repeats
    names = [str(name) for name in labels[:count]]
    if isinstance(cv, float):
        words = f"a hold-out of {folds.test_share:.0%} of the images"
    elif given:
        words = f"the label sheet's {count} folds"
    else:
        words = f"{count}-fold cross-validation"
        words += f" (too few groups for {cv} folds)" if count < cv else ""
    if repeats > 1:
        names = [f"{repeat + 1}-{name}" for repeat in range(repeats) for name in names]
        words += f", {repeats} times over"
    operating = OperatingPoint.of(folds.classes, evaluation.get("sensitivity"), positive)
    return StudyProtocol(folds, names, words, operating)


def divide(data: ImageSet, test: ImageSet | None) -> tuple[ImageSet, ImageSet | None]:
    """Return the images to develop on, and the blind set: `test`, or else the data's own."""
    if test is None and data.split is not None:
        blind = data.split == "test"
        if blind.all():
            raise InputError("Every image is on the test side; add training images.")
        if blind.any():
            data, test = _take(data, ~blind), _take(data, blind)
    if test is not None and test.task != data.task:
        raise InputError(
            f"The training images were read for {data.task}, and the test images for {test.task}; "
            "give both the same task."
        )
    classifies = data.task == "classification"
    if (
        test is not None
        and classifies
        and (strangers := np.setdiff1d(test.target, data.target).tolist())
    ):
        raise InputError(
            f"The test images have the class {strangers[0]!r}, which training lacks; "
            f"name their classes as in training: {np.unique(data.target).tolist()}."
        )
    return data, test


def _take(data: ImageSet, rows: NDArray) -> ImageSet:
    values = {field.name: getattr(data, field.name) for field in fields(data)}
    arrays: dict[str, Any] = {k: v[rows] for k, v in values.items() if isinstance(v, np.ndarray)}
    return replace(data, **arrays)
