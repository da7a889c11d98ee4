"""Each image's class and weight, and whether it trains or validates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from featurelab.base.checks import check_number, require
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import GroupedFolds, Split
from featurelab.extractors.training.schedule import Schedule

_VALIDATION = 0.1
_HEAVIEST = 1e12


class Labels(NamedTuple):
    """The classes, each image's number among them, and its share of the loss."""

    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


def check_length(y: Any, n_images: int) -> None:
    """Refuse a target that doesn't have one row for each of so many images, or has none."""
    if not n_images or np.shape(y)[:1] != (n_images,):
        raise InputError(
            f"y has shape {np.shape(y)}; give one label for each of {n_images} images."
        )


def resolve_classes(y: Any, n_images: int, class_weight: Any) -> Labels:
    """Check the labels of so many images, and an estimator's `class_weight`."""
    check_length(y, n_images)
    try:
        check_classification_targets(y := column_or_1d(y))
        classes, codes = np.unique(y, return_inverse=True)
    except (ValueError, TypeError) as error:
        raise InputError("y isn't a list of classes; give every image one class.") from error
    if len(classes) < 2:
        raise InputError(f"y holds only {classes.tolist()}; give images of at least two classes.")
    if isinstance(class_weight, Mapping):
        valid = set(class_weight) <= set(classes)
        require("class_weight", class_weight, valid, f"weights for some of {classes.tolist()}")
        for weight in class_weight.values():
            check_number("class_weight", weight, 0, _HEAVIEST)
        class_weight = {code: class_weight.get(label, 1) for code, label in enumerate(classes)}
        require("class_weight", class_weight, any(class_weight.values()), "some weight above 0")
    else:
        valid = class_weight in (None, "balanced")
        require("class_weight", class_weight, valid, '"balanced", or a dict from class to weight')
    return Labels(classes, codes, compute_sample_weight(class_weight, codes).astype(np.float32))


def set_aside(
    codes: np.ndarray, groups: np.ndarray, fraction: float | None, schedule: Schedule, seed: int
) -> Split:
    """Split the rows into training and validation, keeping each group whole."""
    if fraction is None:
        fraction = _VALIDATION if schedule.needs_validation else 0
    check_number("validation_fraction", fraction, 0, 0.5)
    if not fraction:
        wanted = 'a share above 0, since patience and "plateau" watch the validation loss'
        require("validation_fraction", fraction, not schedule.needs_validation, wanted)
        return np.arange(len(codes)), np.arange(0)
    for train, validation in GroupedFolds(round(1 / fraction), seed).split(codes, codes, groups):
        if set(codes[train]) == set(codes):
            return train, validation
    raise InputError(
        "Setting any group aside for validation leaves a class with no training images. Add "
        'groups (patients), or train without patience, "plateau" and validation_fraction.'
    )
