"""Which images train and which test: folds, hold-outs, repeats and blind sets.

A cohort's patients are split by the same rules, and in the same words.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.thresholds import OperatingPoint

if TYPE_CHECKING:
    from featurelab.datasets.cohorts.cohort import Cohort

Rows = TypeVar("Rows", ImageSet, "Cohort")
#: A number of folds, a share to hold out, or each row's fold.
Splitting = int | float | NDArray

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
    cv, repeats = choose_splitting(evaluation["split"], data.folds), evaluation["repeats"]
    given = isinstance(cv, np.ndarray)
    labels = np.unique(cv) if given else range(1, len(data) + 1)
    groups = np.arange(len(data)) if by_image else data.groups
    seeds = range(evaluation["seed"], evaluation["seed"] + repeats)
    used = len(labels) if given and by_image else cv
    folds = Folds.make(data.images, data.target, groups, used, seeds, data.task)
    names = [str(name) for name in labels[: len(folds) // repeats]]
    if repeats > 1:
        names = [f"{repeat + 1}-{name}" for repeat in range(repeats) for name in names]
    operating = OperatingPoint.of(folds.classes, evaluation.get("sensitivity"), positive)
    return StudyProtocol(folds, names, describe_splits(folds, cv, repeats, "images"), operating)


def choose_splitting(split: str | int | float, given: NDArray | None) -> Splitting:
    """Resolve a recipe's "auto" and "given", by the label sheet's folds if it has any."""
    if split == "given" and given is None:
        raise InputError("There are no given folds; add a fold column to the label sheet.")
    if not isinstance(split, str):
        return split
    return _FOLDS if given is None else np.asarray(given)


def describe_splits(folds: Folds, asked: Splitting, repeats: int, units: str) -> str:
    """Say how the `units`, images or patients, were split, and if not as `asked`, why."""
    count = len(folds) // repeats
    if isinstance(asked, float):
        words = f"a hold-out of {folds.test_share:.0%} of the {units}"
    elif isinstance(asked, np.ndarray):
        words = f"the label sheet's {count} folds"
    else:
        words = f"{count}-fold cross-validation"
        words += f" (too few groups for {asked} folds)" if count < asked else ""
    return f"{words}, {repeats} times over" if repeats > 1 else words


def divide(data: ImageSet, test: ImageSet | None) -> tuple[ImageSet, ImageSet | None]:
    """Return the images to develop on, and the blind set: `test`, or else the data's own."""
    if test is None:
        data, test = part_sides(data, "image")
    if test is not None:
        check_blind_set(data, test, "image")
    return data, test


def part_sides(data: Rows, unit: str) -> tuple[Rows, Rows | None]:
    """Return the training side of the data's own split, and its test side if it has one."""
    if data.split is None or not (blind := data.split == "test").any():
        return data, None
    if blind.all():
        raise InputError(f"Every {unit} is on the test side; add {unit}s to train on.")
    return take(data, ~blind), take(data, blind)


def check_blind_set(data: Rows, test: Rows, unit: str) -> None:
    """Refuse a blind set that a model of `data` can't be scored on."""
    if test.task != data.task:
        raise InputError(
            f"The training {unit}s were read for {data.task}, and the test {unit}s for "
            f"{test.task}; give both the same task."
        )
    if data.task == "regression":
        return
    if strangers := np.setdiff1d(test.target, data.target).tolist():
        raise InputError(
            f"The test {unit}s have the class {strangers[0]!r}, which training lacks; "
            f"name their classes as in training: {np.unique(data.target).tolist()}."
        )


def take(data: Rows, rows: NDArray[np.bool_]) -> Rows:
    """Return some of the images or patients."""
    values = {field.name: getattr(data, field.name) for field in fields(data)}
    by_row = np.ndarray | pd.DataFrame
    kept: dict[str, Any] = {k: v[rows] for k, v in values.items() if isinstance(v, by_row)}
    return replace(data, **kept)
