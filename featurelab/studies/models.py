"""What a study puts after the features where no classifier is named, and what it calls a model."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from featurelab.base.cache.keys import identity
from featurelab.classifiers import CLASSIFIERS, make_classifier

RIDGE = "ridge"
# These are about the machine, or hold steps whose own parameters are listed.
_NOT_SETTINGS = {
    "store",
    "storage",
    "weights",
    "n_jobs",
    "verbose",
    "memory",
    "steps",
    "param_grid",
}


def ridge(after_pca: bool = False) -> Pipeline:
    """Return ridge regression, whose penalty is chosen on the training rows.

    Principal components are not rescaled, which would raise the last ones' noise.
    """
    model = RidgeCV(np.logspace(-2, 5, 8))
    return make_pipeline(StandardScaler(with_std=not after_pca), model)


def describe(model: Any) -> str:
    """Return the name that options give a model, or else its class's."""
    presets = {RIDGE: ridge(), **{name: make_classifier(name) for name in CLASSIFIERS}}
    key = identity(clone(model))
    return next((name for name in presets if identity(presets[name]) == key), type(model).__name__)


def settings(model: Any) -> str:
    """Spell out every parameter that decides a model's answers, defaults included."""
    plain = (bool, int, float, str, tuple, list, dict, type(None))
    return ", ".join(
        f"{name} = {Path(value).name if isinstance(value, str) else value}"
        for name, value in model.get_params().items()
        if isinstance(value, plain) and name.rpartition("__")[2] not in _NOT_SETTINGS
    )
