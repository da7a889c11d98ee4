"""Which images train and which test: folds, hold-outs, repeats and blind sets."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, make_splits
from featurelab.datasets.scans.images import ImageSet
from featurelab.evaluation.validation import check_splits

_FOLDS = 5
_FINEST_SHARE = 20


@dataclass(frozen=True)
class Protocol:
    """Splits, with each one's name and its models' seed, and all of that in words."""

    splits: list[Split]
    names: list[str]
    seeds: list[int]
    description: str


def plan_splits(data: ImageSet, evaluation: Mapping[str, Any], by_image: bool = False) -> Protocol:
    """Split as a recipe's `[evaluation]` asks. `by_image` ignores the groups, as the papers do."""
    split, repeats, first_seed = (evaluation[key] for key in ("split", "repeats", "seed"))
    if split == "given" and data.folds is None:
        raise InputError("There are no given folds; add a fold column to the label sheet.")
    cv: Any = split
    if isinstance(split, str):
        cv = _FOLDS if data.folds is None else data.folds
    given = isinstance(cv, np.ndarray)
    labels = np.unique(cv) if given else range(1, len(data) + 1)
    if given and by_image:
        cv = len(labels)

    splits, names, seeds = [], [], []
    groups = None if by_image else data.groups
    for repeat, seed in enumerate(range(first_seed, first_seed + repeats), 1):
        own = (_hold_out if isinstance(cv, float) else make_splits)(cv, data.target, groups, seed)
        splits += own
        names += [f"{repeat}-{n}" if repeats > 1 else str(n) for n in labels[: len(own)]]
        seeds += [seed] * len(own)
    check_splits(splits, data.target, np.unique(data.target))

    if isinstance(cv, float):
        words = f"a hold-out of {len(splits[0][1]) / len(data):.0%} of the images"
    elif given:
        words = f"the label sheet's {len(own)} folds"
    else:
        words = f"{len(own)}-fold cross-validation"
        words += f" (too few groups for {cv} folds)" if len(own) < cv else ""
    return Protocol(splits, names, seeds, words + (f", {repeats} times over" * (repeats > 1)))


def _hold_out(share: float, y: NDArray, groups: NDArray | None, seed: int) -> list[Split]:
    """Hold out some of a number of folds, so that the classes stay balanced: 3 of 10 for 0.3."""
    finest = max(_FINEST_SHARE, round(1 / min(share, 1 - share)))
    folds = make_splits(Fraction(share).limit_denominator(finest).denominator, y, groups, seed)
    count = min(max(1, round(share * len(folds))), len(folds) - 1)
    # At random, since the first fold always gets one of the largest groups.
    drawn = np.random.default_rng(seed).permutation(len(folds))[:count]
    test = np.sort(np.concatenate([folds[number][1] for number in drawn]))
    return [(np.setdiff1d(np.arange(len(y)), test), test)]


def divide(data: ImageSet, test: ImageSet | None) -> tuple[ImageSet, ImageSet | None]:
    """Return the images to develop on, and the blind set: `test`, or else the data's own."""
    if test is None and data.split is not None:
        blind = data.split == "test"
        if blind.all():
            raise InputError("Every image is on the test side; add training images.")
        if blind.any():
            data, test = _take(data, ~blind), _take(data, blind)
    if test is not None and (strangers := np.setdiff1d(test.target, data.target).tolist()):
        raise InputError(
            f"The test images have the class {strangers[0]!r}, which training lacks; "
            f"name their classes as in training: {np.unique(data.target).tolist()}."
        )
    return data, test


def _take(data: ImageSet, rows: NDArray) -> ImageSet:
    values = {field.name: getattr(data, field.name) for field in fields(data)}
    arrays: dict[str, Any] = {k: v[rows] for k, v in values.items() if isinstance(v, np.ndarray)}
    return replace(data, **arrays)
