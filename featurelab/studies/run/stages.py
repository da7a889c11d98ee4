"""Every stage of a fitted pipeline, and its controls, under every classifier of the bank."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from featurelab.base.dense import dense_probabilities
from featurelab.base.pipelines import Steps, fused_parts, pipeline_steps
from featurelab.classifiers import CLASSIFIERS, fit_bank
from featurelab.evaluation.controls import control
from featurelab.evaluation.folds import Fold, Folds
from featurelab.evaluation.timing import Quartiles, measure_latency
from featurelab.studies.models import RIDGE, ridge
from featurelab.studies.recipes.pipelines import classifier, classifier_changes
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.recipes.schema import HEAD

#: Microseconds a row, from features to label unless the name says otherwise.
TIMES = ("predict_us", "predict_us_low", "predict_us_high", "classifier_us", "single_us")
#: The stage of plain averages, which shows what attention adds.
AVERAGED = "averaged"
_BATCH_ROWS = 256
_REPEATS = 7
_NO_BUDGET = {"attention": {"svm_budget": False}}

_Call = tuple[Any, NDArray]


@dataclass(frozen=True, eq=False)
class StageScores:
    """One fold's results, a row for each stage and classifier.

    `times` has the columns `TIMES` in the one fold that is timed, and no columns in the others.
    """

    stage: NDArray
    classifier: NDArray
    n_features: NDArray
    predictions: NDArray
    times: NDArray


@dataclass(frozen=True, eq=False)
class UntimedStages:
    """A fold's `scores`, and what is to be timed once nothing else is running.

    For each stage, `calls` has its steps and its classifiers, each with the rows that it takes.
    """

    scores: StageScores
    calls: list[tuple[_Call | None, list[_Call]]]

    def timed(self) -> StageScores:
        """Return the scores with their times, if this is the fold that is timed."""
        times = []
        for steps, members in self.calls:
            before = steps and _time(*steps)
            times += [_total_times(before, _time(*member)) for member in members]
        return replace(self.scores, times=np.array(times)) if times else self.scores


class _Head(BaseEstimator):
    """A trained network's own classifier, from its features on."""

    def __init__(self, layers: Any, classes: NDArray) -> None:
        self.layers, self.classes = layers, classes

    def fit(self, X: Any, y: Any) -> Self:
        return self

    def predict(self, X: NDArray) -> NDArray:
        return self.classes[dense_probabilities(self.layers, X).argmax(axis=1)]


def searches(recipe: Recipe, model: Pipeline) -> Steps:
    """Return each fitted selector under its method's name."""
    if "selection" not in model.named_steps:
        return []
    return fused_parts(model["selection"], recipe["selection"]["methods"][0])


def recommended_row(recipe: Recipe, regression: bool) -> tuple[str, str]:
    """Return the stage and classifier that the recipe fixes in advance."""
    methods, name = recipe["selection"].get("methods", []), recipe["classifiers"]["recommended"]
    stage = "fusion" if len(methods) > 1 else methods[0] if methods else "all"
    name = RIDGE if regression else name if isinstance(name, str) else "chosen"
    return "pca" if recipe["pca"] else stage, name


def score_stages(
    recipe: Recipe, model: Pipeline, folds: Folds, fold: Fold, averaged: NDArray | None
) -> UntimedStages:
    """Fit the bank after each stage of `model`, and predict the fold's held-out features."""
    final_stage, final_name = recommended_row(recipe, folds.classes is None)
    has_head, rows, calls = recipe.trains or final_name == HEAD, [], []
    for stage, steps, source in _stages(recipe, model, folds, fold, averaged):
        reduced = source.over(Pipeline(steps).transform(source.X)) if steps else source
        ready = {}
        if has_head and stage == "all" and folds.classes is not None:
            network = pipeline_steps(model[0])[0][1]
            ready[HEAD] = _Head(network.head_, network.classes_)
        if stage == final_stage and len(model) > 1:
            ready[final_name] = model[-1]
        held_out = reduced.X[fold.test]
        # Averages have learned nothing, so their classifiers are those of no attention.
        plain = recipe.change(_NO_BUDGET) if stage == AVERAGED else recipe
        bank = _bank(plain, reduced, fold, ready, after_pca=stage == "pca")
        for name, member in bank.items():
            rows.append((stage, name, held_out.shape[1], member.predict(held_out), ()))
        if fold is folds.folds[0]:  # The others would only repeat its times.
            before = (Pipeline(steps), source.X[fold.test]) if steps else None
            calls.append((before, [(member, held_out) for member in bank.values()]))
    return UntimedStages(StageScores(*map(np.array, zip(*rows, strict=True))), calls)


def _time(model: Any, X: NDArray) -> tuple[Quartiles, float]:
    """Return the microseconds a row in a batch, and those of one row alone."""
    batch, single = (measure_latency(model, X, n, repeats=_REPEATS).total for n in (_BATCH_ROWS, 1))
    return batch, single.median


def _total_times(
    before: tuple[Quartiles, float] | None, member: tuple[Quartiles, float]
) -> tuple[float, ...]:
    batch, single = before or (Quartiles(0, 0, 0), 0)
    return (*np.add(batch, member[0]), member[0].median, single + member[1])


def _stages(
    recipe: Recipe, model: Pipeline, folds: Folds, fold: Fold, averaged: NDArray | None
) -> Iterator[tuple[str, Steps, Folds]]:
    """Yield each stage's fitted steps and their input. All but the controls are in `model`."""
    if averaged is not None:
        yield AVERAGED, [], folds.over(averaged)
    yield "all", [], folds
    selectors = searches(recipe, model)
    yield from ((name, [("selection", selector)], folds) for name, selector in selectors)
    if len(selectors) > 1:
        yield "fusion", [("selection", model["selection"])], folds
    if recipe["pca"]:
        yield "pca", model.steps[1:-1], folds
    for method in recipe["selection"].get("controls", []):
        size = min(model["selection"].transform(folds.X[:1]).size, folds.X.shape[1])
        yield method, [("selection", folds.fit(control(method, size, fold.seed), fold))], folds


def _bank(
    recipe: Recipe, folds: Folds, fold: Fold, ready: dict[str, Any], after_pca: bool
) -> dict[str, Any]:
    """Return the bank in the recipe's order, fitting what isn't `ready`."""
    if folds.classes is None:
        return ready or {RIDGE: folds.fit(ridge(after_pca), fold)}
    options = recipe["classifiers"]
    names = list(options.get("bank", []))
    if options["recommended"] in CLASSIFIERS and options["recommended"] not in names:
        names.append(options["recommended"])  # Or its speed-up and controls would be missing.
    due, scaling = [name for name in names if name not in ready], "shared" if after_pca else "each"
    presets = [name for name in due if not classifier_changes(recipe.settings, name)]
    X, y, groups = folds.training_rows(fold)
    fitted = ready | fit_bank(X, y, presets, groups, recipe["evaluation"]["seed"], scaling)
    for name in set(due) - set(presets):
        fitted[name] = folds.fit(classifier(recipe.settings, name, scaling), fold)
    return {name: fitted[name] for name in [*names, *ready]}
