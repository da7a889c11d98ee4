"""Who the patients are, and the warning that a model has met one of them in training."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from featurelab.base.cache.keys import hash_values
from featurelab.base.errors import FeaturelabWarning, InputError
from featurelab.base.groups.origins import find_origins
from featurelab.base.timed import TIMED_THREADS


def reference_groups(X: Any) -> NDArray | None:
    """Return the groups that the image references in `X` carry, if it holds any."""
    if getattr(X, "shape", ())[1:] == (1,) and hasattr(X, "__array__"):
        X = np.asarray(X)[:, 0]
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if listed and len(X) and all(isinstance(getattr(item, "group", None), str) for item in X):
        return np.array([item.group for item in X])
    return None


def resolve_groups(
    X: Any, groups: ArrayLike | None = None, *, strict: bool = True
) -> NDArray | None:
    """Return `groups`, or else those of the images that `X` holds or was extracted from.

    If `strict`, features of which only some rows can be traced to their patients are refused.
    """
    if groups is not None:
        return np.asarray(groups)
    if (origins := find_origins(X)) is None:
        return reference_groups(X)
    if origins.known.all():
        return np.array(origins.groups.tolist())
    if strict and origins.repeats and origins.known.any():
        raise InputError(
            "These features were extracted from images of which several belong to one patient, "
            f"but only {origins.known.sum()} of the {len(origins.known)} rows can still be traced "
            "to theirs. Pass groups=, with each row's patient, such as load_images(...).groups."
        )
    return None


@dataclass(frozen=True, repr=False)
class TrainingPatients:
    """The images and patients that a model was fitted on, hashed, since models get shared."""

    images: frozenset[str] = frozenset()
    patients: frozenset[str] = frozenset()

    @classmethod
    def of(cls, images: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        """Record the arguments of an extractor's `fit`.

        Without labels nothing is learned, and a caller who gives other `groups` than the
        references' has chosen how to split. In both cases the record is empty.
        """
        carried = None if y is None else reference_groups(images)
        if carried is None or (
            groups is not None and carried.tolist() != np.ravel(groups).tolist()
        ):
            return cls()
        return cls(*map(frozenset, _identities(np.ravel(images))))

    def warn_if_met(self, images: Any) -> None:
        """Warn of new images of the training patients. The training images themselves pass."""
        if not self.patients or TIMED_THREADS.get() or reference_groups(images) is None:
            return
        pairs = zip(*_identities(np.ravel(images)), strict=True)
        if any(patient in self.patients and image not in self.images for image, patient in pairs):
            warnings.warn(
                "Some of these images belong to patients that the model was trained on, so a score "
                "on them is too high. Use featurelab.evaluate, or split by the images' groups.",
                FeaturelabWarning,
                stacklevel=3,
            )


def _identities(references: Sequence[Any] | NDArray) -> tuple[list[str], list[str]]:
    """Hash each reference's place, and its patient."""
    images, patients = [], []
    for reference in references:
        path, name = reference.path.as_posix(), reference.name.partition("#")[0]
        # A group without a patient id is named after a file, and another folder may reuse the name.
        is_file = reference.group.endswith(reference.path.suffix or "/")
        root = path.removesuffix(name) if is_file else ""
        images.append(hash_values(f"{path} {reference.index}".encode()))
        patients.append(hash_values(f"{root} {reference.group}".encode()))
    return images, patients
