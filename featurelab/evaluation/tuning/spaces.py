"""The parameters that a search or an ablation changes."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from featurelab.base.errors import InputError

NETWORK_SPACE: Mapping[str, Any] = {
    "dense": [[32], [64], [128], [256], [512]],
    "dropout": {"low": 0.1, "high": 0.5},
    "optimizer": ["adam", "sgd", "rmsprop", "adagrad"],
    "learning_rate": {"low": 1e-5, "high": 1e-2, "log": True},
    "batch_size": [16, 32, 64],
}


def configure(model: Any, changes: Mapping[str, Any]) -> Any:
    """Return an unfitted copy of `model` with some parameters changed."""
    known = model.get_params()
    for name in changes:
        if name not in known:
            longer = [other for other in known if other.endswith(f"__{name}")]
            remedy = f"name it {longer[0]!r}" if longer else "take a name from its get_params()"
            raise InputError(f"{type(model).__name__} has no parameter {name!r}; {remedy}.")
    return clone(model).set_params(**{k: clone(v, safe=False) for k, v in changes.items()})


def is_choices(values: Any) -> bool:
    """Tell whether `values` lists at least one value."""
    listed = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    return listed and len(values) > 0


class Space:
    """`BayesianSearch`'s `space`, as Optuna's distributions.

    Optuna stores only plain values, so it is given the numbers of the choices.
    """

    def __init__(self, space: Mapping[str, Any] | None, model: Any) -> None:
        self.space = _network_space(model) if space is None else space
        if not isinstance(self.space, Mapping) or not self.space:
            raise InputError(f"space is {space!r}; give a dict from parameters' names to values.")
        configure(model, dict.fromkeys(self.space))
        self.distributions = {name: _distribution(name, v) for name, v in self.space.items()}

    def decode(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        """Turn a trial's parameters into the model's."""
        return {
            name: values[drawn[name]] if is_choices(values) else drawn[name]
            for name, values in self.space.items()
        }


def _network_space(model: Any) -> dict[str, Any]:
    steps = {"": model} | {f"{name}__": step for name, step in model.get_params().items()}
    for prefix, step in steps.items():
        if has_fit_parameter(step, "on_epoch"):
            return {prefix + name: values for name, values in NETWORK_SPACE.items()}
    raise InputError(f"This {type(model).__name__} holds no FineTunedCNN; give a space to search.")


def _distribution(name: str, values: Any) -> Any:
    from optuna import distributions

    if is_choices(values):
        return distributions.CategoricalDistribution(range(len(values)))
    try:
        if isinstance(values["low"], Integral) and isinstance(values["high"], Integral):
            return distributions.IntDistribution(**values)
        return distributions.FloatDistribution(**values)
    except (TypeError, KeyError, IndexError, ValueError) as error:
        raise InputError(
            f'The space for {name} is {values!r}; give a list of choices, or {{"low": ..., '
            '"high": ...}, in order, and above 0 with "log".'
        ) from error
