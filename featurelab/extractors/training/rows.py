"""Each image's class or quantity, its weight, and whether it trains or validates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from featurelab.base.checks import check_number, require
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import GroupedFolds, Split
from featurelab.base.tasks import decide_task
from featurelab.extractors.training.schedule import Schedule

_VALIDATION = 0.1
_HEAVIEST = 1e12


class Targets(NamedTuple):
    """What a head learns.

    Attributes
    ----------
    truth : float32 ndarray of shape (n_images, n_classes) or (n_images, 1)
        One-hot classes, or a standardised quantity.
    weights : float32 ndarray of shape (n_images,)
        Each image's share of the loss.
    classes : ndarray or None
        None for a quantity.
    centre, scale : float
        The quantity is ``truth * scale + centre``.
    """

    truth: np.ndarray
    weights: np.ndarray
    classes: np.ndarray | None = None
    centre: float = 0.0
    scale: float = 1.0

    @property
    def is_quantity(self) -> bool:
        return self.truth.shape[1] == 1

    @property
    def codes(self) -> np.ndarray:
        """Each image's number among the classes; zeros for a quantity."""
        return self.truth.argmax(axis=1)

    def merits(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return, for each row's scores, a number whose mean is the accuracy, or R²."""
        if self.is_quantity:
            return 1 - (scores - self.truth[rows])[..., 0] ** 2
        return scores.argmax(axis=-1) == self.truth[rows].argmax(axis=1)


def resolve_targets(y: Any, n_images: int, task: str, class_weight: Any) -> Targets:
    """Check the target of so many images, and an estimator's `task` and `class_weight`."""
    if not n_images or np.shape(y)[:1] != (n_images,):
        raise InputError(
            f"y has shape {np.shape(y)}; give one label for each of {n_images} images."
        )
    if decide_task(y, task) == "classification":
        return _classes(y, class_weight)
    require("class_weight", class_weight, class_weight is None, "none, since y is a quantity")
    values = np.asarray(y, dtype=float).reshape(n_images, -1)
    if values.shape[1] > 1 or not np.isfinite(values).all() or not np.ptp(values):
        raise InputError("y must give every image one finite number, and not all the same.")
    centre, scale = float(values.mean()), float(values.std())
    truth = ((values - centre) / scale).astype(np.float32)
    return Targets(truth, np.ones(n_images, np.float32), None, centre, scale)


def _classes(y: Any, class_weight: Any) -> Targets:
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
    weights = compute_sample_weight(class_weight, codes).astype(np.float32)
    return Targets(np.eye(len(classes), dtype=np.float32)[codes], weights, classes)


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
