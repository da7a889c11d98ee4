"""Every stage of a fitted pipeline, and its controls, under every classifier of the bank."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from featurelab.base.dense import dense_probabilities
from featurelab.base.groups.fitting import fit
from featurelab.base.pipelines import pipeline_steps
from featurelab.classifiers import CLASSIFIERS, fit_bank
from featurelab.evaluation.timing import measure_latency
from featurelab.selectors.baselines import BaselineSelector
from featurelab.studies.recipes.pipelines import Steps, classifier
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.recipes.schema import HEAD

#: Microseconds a row, from features to label unless the name says otherwise.
TIMES = ("predict_us", "predict_us_low", "predict_us_high", "classifier_us", "single_us")

_BATCH_ROWS = 256
_REPEATS = 3


class Rows(NamedTuple):
    """The training side of a split."""

    features: NDArray
    target: NDArray
    groups: NDArray


class Entry(NamedTuple):
    """One stage and classifier in one fold."""

    stage: str
    classifier: str
    n_features: int
    predicted: NDArray
    times: tuple[float, ...]


class _Head(BaseEstimator):
    """A trained network's own classifier, from its features on."""

    def __init__(self, layers: Any, classes: NDArray) -> None:
        self.layers, self.classes, self.classes_ = layers, classes, classes

    def fit(self, X: Any, y: Any) -> Self:
        return self

    def predict_proba(self, X: NDArray) -> NDArray:
        return dense_probabilities(self.layers, X)

    def predict(self, X: NDArray) -> NDArray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def from_features(model: Pipeline) -> Pipeline:
    """Return what a fitted pipeline does after its network has pooled the features."""
    return Pipeline(model.steps[1:] or [("classifier", _head(model))])


def _head(model: Pipeline) -> _Head:
    network = pipeline_steps(model[0])[0][1]
    return _Head(network.head_, network.classes_)


def searches(recipe: Recipe, model: Pipeline) -> Steps:
    """Return each fitted selector under its method's name."""
    if "selection" not in model.named_steps:
        return []
    if isinstance(step := model["selection"], FeatureUnion):
        return list(step.transformer_list)
    return [(recipe["selection"]["methods"][0], step)]


def recommended_row(recipe: Recipe) -> tuple[str, str]:
    """Return the stage and classifier that the recipe fixes in advance."""
    methods, name = recipe["selection"].get("methods", []), recipe["classifiers"]["recommended"]
    stage = "fusion" if len(methods) > 1 else methods[0] if methods else "all"
    return "pca" if recipe["pca"] else stage, name if isinstance(name, str) else "chosen"


def score_stages(
    recipe: Recipe, model: Pipeline, train: Rows, held_out: NDArray
) -> Iterator[Entry]:
    """Fit the bank after each stage of `model`, and predict and time on held-out features."""
    for stage, steps in _stages(recipe, model, train):
        features = Pipeline(steps).transform(train.features) if steps else train.features
        ready = {HEAD: _head(model)} if recipe.trains and stage == "all" else {}
        if stage == recommended_row(recipe)[0]:
            ready[recommended_row(recipe)[1]] = from_features(model)[-1]
        for name, member in _bank(recipe, train._replace(features=features), ready).items():
            predictor = Pipeline([*steps, ("classifier", member)])
            batch, single = (
                measure_latency(predictor, held_out, rows, repeats=_REPEATS)
                for rows in (_BATCH_ROWS, 1)
            )
            times = (*batch.total, batch.classifier.median, single.total.median)
            yield Entry(stage, name, features.shape[1], predictor.predict(held_out), times)


def _stages(recipe: Recipe, model: Pipeline, train: Rows) -> Iterator[tuple[str, Steps]]:
    """Yield each stage's fitted steps. All but the controls are parts of `model`."""
    yield "all", []
    selectors = searches(recipe, model)
    yield from ((name, [("selection", selector)]) for name, selector in selectors)
    if len(selectors) > 1:
        yield "fusion", [("selection", model["selection"])]
    if recipe["pca"]:
        yield "pca", model.steps[1:-1]
    for method in recipe["selection"].get("controls", []):
        size = min(model["selection"].transform(train.features[:1]).size, train.features.shape[1])
        control = BaselineSelector(method, size, random_state=recipe["evaluation"]["seed"])
        yield method, [("selection", fit(control, *train))]


def _bank(recipe: Recipe, train: Rows, ready: dict[str, Any]) -> dict[str, Any]:
    """Return the bank in the recipe's order, fitting what isn't `ready`."""
    options, seed = recipe["classifiers"], recipe["evaluation"]["seed"]
    names = list(options.get("bank", []))
    if options["recommended"] in CLASSIFIERS and options["recommended"] not in names:
        names.append(options["recommended"])  # Or its speed-up and controls would be missing.
    plain = [name for name in names if name not in ready and name not in options]
    fitted = ready | fit_bank(train.features, train.target, plain, train.groups, seed)
    for name in set(names) - set(fitted):
        fitted[name] = fit(classifier(recipe.settings, name), *train)
    return {name: fitted[name] for name in [*names, *ready]}


def as_arrays(entries: list[Entry], classes: NDArray) -> dict[str, NDArray]:
    """Lay a fold's entries out for saving, with each prediction as its class's position."""
    arrays = dict(zip(Entry._fields, map(np.array, zip(*entries, strict=True)), strict=True))
    return arrays | {"predicted": np.searchsorted(classes, arrays["predicted"]).astype(np.int32)}
