"""What any package may ask of a model's steps, without importing the libraries for images."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

Steps = list[tuple[str, Any]]


@runtime_checkable
class Extractor(Protocol):
    """A step that takes images. If it `learns` nothing, all folds can share its features."""

    learns: bool
    store: Any


@runtime_checkable
class Wrapper(Protocol):
    """A fitted step that hands every prediction to another estimator."""

    def unwrap(self) -> Any:
        """Return that estimator."""


def pipeline_steps(model: Any, name: str = "") -> Steps:
    """List the steps that predicting runs, looking inside Pipelines, searches and wrappers."""
    if model is None or isinstance(model, str):
        return []
    if isinstance(model, FrozenEstimator):
        return pipeline_steps(model.estimator, name)
    if hasattr(model, "best_estimator_"):  # scikit-learn's convention for every search.
        return pipeline_steps(model.best_estimator_, name)
    if isinstance(model, Wrapper):
        return pipeline_steps(model.unwrap(), name)
    if not isinstance(model, Pipeline):
        return [(name or type(model).__name__.lower(), model)]
    prefix = f"{name}__" if name else ""
    return [pair for inner, step in model.steps for pair in pipeline_steps(step, prefix + inner)]


def nested_estimators(model: Any) -> Iterator[Any]:
    """Yield a model and every estimator among its parameters, however deep, a grid's too."""
    if isinstance(model, dict):
        model = list(model.values())
    if isinstance(model, BaseEstimator):
        yield model
        model = list(model.get_params(deep=False).values())
    if isinstance(model, list | tuple):
        for part in model:
            yield from nested_estimators(part)


def fused_parts(step: Any, name: str = "") -> Steps:
    """Return a fusion's parts under their names, or any other step alone under `name`."""
    return list(step.transformer_list) if isinstance(step, FeatureUnion) else [(name, step)]


def is_frozen(step: Any) -> bool:
    """Tell whether a step is only extractors that learn nothing from the data."""
    if isinstance(step, FeatureUnion):
        return all(is_frozen(part) for _, part in step.transformer_list)
    return isinstance(step, Extractor) and not step.learns
