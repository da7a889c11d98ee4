"""Refusing to score a trained network on what it has memorised."""

from collections.abc import Iterator
from traceback import walk_stack
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from featurelab.base.errors import InputError
from featurelab.base.groups.origins import find_origins
from featurelab.base.groups.splits import Split, group_codes

_PIPELINE_FITS = {"Pipeline.fit", "Pipeline.fit_transform", "Pipeline.fit_predict", "_fit_steps"}


def check_held_out(model: Any, X: Any, groups: NDArray | None, splits: list[Split]) -> None:
    """Refuse test rows whose group a network has seen, be it behind `X` or frozen in `model`."""
    marks = [network.memorised(X) for network in _trained_networks(model)]
    origins = find_origins(X)
    if origins is not None and origins.memorised.any() and not _inside_a_pipeline():
        marks.append(origins.memorised)
    if not marks:
        return
    codes = group_codes(groups, len(marks[0]))
    tested = np.unique(np.concatenate([test for _, test in splits]))
    if count := np.isin(codes[tested], codes[np.any(marks, axis=0)]).sum():
        raise InputError(
            f"The network was trained on {count} of the test images, or on their patients, so they "
            "aren't held out. Put the network, unfitted, in the Pipeline, and pass the images."
        )


def _inside_a_pipeline() -> bool:
    """Tell whether the caller is a step, which rightly gets a network's own training rows.

    scikit-learn's `Pipeline.fit` tells its steps nothing, so only the call stack shows it.
    """
    return any(frame.f_code.co_qualname in _PIPELINE_FITS for frame, _ in walk_stack(None))


def _trained_networks(model: Any) -> Iterator[Any]:
    if isinstance(model, dict):
        model = list(model.values())
    if isinstance(model, list | tuple):
        for part in model:
            yield from _trained_networks(part)
    elif isinstance(model, BaseEstimator):
        if "training_keys_" in vars(model):
            yield model
        yield from _trained_networks(vars(model))
