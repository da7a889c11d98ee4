"""Refusing to score a fine-tuned network on what it has memorised."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, group_codes


def check_held_out(model: Any, X: Any, groups: np.ndarray | None, splits: list[Split]) -> None:
    """Refuse test rows whose group a network has seen, be it behind `X` or frozen in `model`."""
    marks = [network.memorised(X) for network in _trained_networks(model)]
    if isinstance(X, np.ndarray) and (rows := getattr(X, "memorised", None)) is not None:
        marks.append(rows)
    if not marks:
        return
    codes = group_codes(groups, len(X))
    tested = np.unique(np.concatenate([test for _, test in splits]))
    if count := np.isin(codes[tested], codes[np.any(marks, axis=0)]).sum():
        raise InputError(
            f"The network was trained on {count} of the test images, or on their patients, so they "
            "aren't held out. Put an unfitted FineTunedCNN in the Pipeline, and pass the images."
        )


def _trained_networks(model: Any) -> Iterator[Any]:
    if isinstance(model, list | tuple):
        for part in model:
            yield from _trained_networks(part)
    elif isinstance(model, BaseEstimator):
        if "training_keys_" in vars(model):
            yield model
        yield from _trained_networks(list(vars(model).values()))
