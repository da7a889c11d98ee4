"""Every stage of a fitted pipeline, and its controls, under every classifier of the bank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from featurelab.base.dense import dense_probabilities
from featurelab.base.pipelines import pipeline_steps
from featurelab.classifiers import CLASSIFIERS, fit_bank
from featurelab.evaluation.controls import control
from featurelab.evaluation.folds import Fold, Folds
from featurelab.evaluation.timing import measure_latency
from featurelab.studies.recipes.pipelines import Steps, classifier
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.recipes.schema import HEAD

#: Microseconds a row, from features to label unless the name says otherwise.
TIMES = ("predict_us", "predict_us_low", "predict_us_high", "classifier_us", "single_us")

_BATCH_ROWS = 256
_REPEATS = 3


@dataclass(frozen=True, eq=False)
class StageScores:
    """One fold's results, a row for each stage and classifier. `times` has the columns `TIMES`."""

    stage: NDArray
    classifier: NDArray
    n_features: NDArray
    predictions: NDArray
    times: NDArray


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


def score_stages(recipe: Recipe, model: Pipeline, folds: Folds, fold: Fold) -> StageScores:
    """Fit the bank after each stage of `model`, and predict and time on held-out features."""
    held_out, rows = folds.X[fold.test], []
    for stage, steps in _stages(recipe, model, folds, fold):
        reduced = folds.over(Pipeline(steps).transform(folds.X)) if steps else folds
        ready = {HEAD: _head(model)} if recipe.trains and stage == "all" else {}
        if stage == recommended_row(recipe)[0] and len(model) > 1:
            ready[recommended_row(recipe)[1]] = model[-1]
        for name, member in _bank(recipe, reduced, fold, ready, after_pca=stage == "pca").items():
            predictor = Pipeline([*steps, ("classifier", member)])
            batch, single = (
                measure_latency(predictor, held_out, size, repeats=_REPEATS)
                for size in (_BATCH_ROWS, 1)
            )
            times = (*batch.total, batch.classifier.median, single.total.median)
            rows.append((stage, name, reduced.X.shape[1], predictor.predict(held_out), times))
    return StageScores(*map(np.array, zip(*rows, strict=True)))


def _stages(
    recipe: Recipe, model: Pipeline, folds: Folds, fold: Fold
) -> Iterator[tuple[str, Steps]]:
    """Yield each stage's fitted steps. All but the controls are parts of `model`."""
    yield "all", []
    selectors = searches(recipe, model)
    yield from ((name, [("selection", selector)]) for name, selector in selectors)
    if len(selectors) > 1:
        yield "fusion", [("selection", model["selection"])]
    if recipe["pca"]:
        yield "pca", model.steps[1:-1]
    for method in recipe["selection"].get("controls", []):
        size = min(model["selection"].transform(folds.X[:1]).size, folds.X.shape[1])
        yield method, [("selection", folds.fit(control(method, size, fold.seed), fold))]


def _bank(
    recipe: Recipe, folds: Folds, fold: Fold, ready: dict[str, Any], after_pca: bool
) -> dict[str, Any]:
    """Return the bank in the recipe's order, fitting what isn't `ready`."""
    options, seed = recipe["classifiers"], recipe["evaluation"]["seed"]
    names = list(options.get("bank", []))
    if options["recommended"] in CLASSIFIERS and options["recommended"] not in names:
        names.append(options["recommended"])  # Or its speed-up and controls would be missing.
    plain = [name for name in names if name not in ready and name not in options]
    X, y, groups = folds.training_rows(fold)
    scaling = "shared" if after_pca else "each"
    fitted = ready | fit_bank(X, y, plain, groups, seed, scaling=scaling)
    for name in set(names) - set(fitted):
        fitted[name] = folds.fit(classifier(recipe.settings, name, scaling), fold)
    return {name: fitted[name] for name in [*names, *ready]}
