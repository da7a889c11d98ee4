"""The units of a run. Each can go to another machine, and returns a record to be saved."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.pipeline import Pipeline

from featurelab.base.pipelines import pipeline_steps
from featurelab.evaluation.folds import Fold, Folds, HeldOut, predict_rows
from featurelab.evaluation.timing import measure_latency
from featurelab.explain import Explainer, Explanation, draw_overlay
from featurelab.export.predictor import Predictor
from featurelab.export.writer import model_content
from featurelab.studies.recipes.pipelines import NetworkOptions, make_steps
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run import stages

N_MISTAKES = 6
_PICTURE = (144, 144)
_TIMED_IMAGES = 16


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A fold's most confident mistakes, each with the kind of its heat map and a picture."""

    rows: NDArray
    probabilities: NDArray
    methods: NDArray
    pictures: NDArray


@dataclass(frozen=True, eq=False)
class FoldStudy:
    """All that one fold found.

    `searches` has rows of (method's number, masks scored, best score), and `losses` rows of
    (epoch, training loss, validation loss).
    """

    held_out: HeldOut
    stages: stages.StageScores
    searches: NDArray
    losses: NDArray
    mistakes: Mistakes


@dataclass(frozen=True, eq=False)
class Deployment:
    """The final model's file, its microseconds an image, and its answers for a blind set."""

    model: NDArray[np.uint8]
    network_us: float
    exported_us: float
    exported_single_us: float
    blind: HeldOut | None = None


@dataclass(frozen=True)
class Work:
    """A recipe on the folds of some images, whose features the store shares among them."""

    recipe: Recipe
    options: NetworkOptions
    folds: Folds

    def predict_fold(self, fold: Fold) -> HeldOut:
        """Return the recommended pipeline's answers for one fold's held-out images."""
        return self.folds.predict(self._fit(fold), fold)

    def study_fold(self, fold: Fold) -> FoldStudy:
        """Return those, every stage's predictions and times, curves and the worst mistakes."""
        model, recipe = self._fit(fold), self._seeded(fold)
        held_out = self.folds.predict(model, fold)
        features = self.folds.over(model[0].transform(self.folds.X))
        searches = [
            (number, *point)
            for number, (_, selector) in enumerate(stages.searches(recipe, model))
            for point in zip(
                *map(selector.history_.get, ("evaluations", "best_score")), strict=True
            )
        ]
        history = pipeline_steps(model)[0][1].history_ if recipe.trains else {}
        losses = np.transpose([history.get(k, []) for k in ("epoch", "loss", "validation_loss")])
        scores = stages.score_stages(recipe, model, features, fold)
        mistakes = self._mistakes(model, fold.test, held_out)
        return FoldStudy(held_out, scores, np.reshape(searches, (-1, 3)), losses, mistakes)

    def deploy(self, blind: NDArray | None) -> Deployment:
        """Refit on all the images, export, time from file to label, and predict a blind set."""
        model = self._fit(None)
        content = model_content(model)
        predictor = Predictor(content, "model.onnx")
        sample = self.folds.X[:: max(1, len(self.folds.X) // _TIMED_IMAGES)]
        return Deployment(
            np.frombuffer(content, np.uint8),
            measure_latency(model[0], sample, _TIMED_IMAGES, repeats=3).total.median,
            measure_latency(predictor, sample, _TIMED_IMAGES, repeats=3).total.median,
            measure_latency(predictor, sample, 1, repeats=_TIMED_IMAGES).total.median,
            None if blind is None else predict_rows(predictor, blind, self.folds.classes),
        )

    def _seeded(self, fold: Fold | None) -> Recipe:
        return self.recipe.change({"evaluation": {"seed": fold.seed}} if fold else {})

    def _fit(self, fold: Fold | None) -> Pipeline:
        return self.folds.fit(Pipeline(make_steps(self._seeded(fold).settings, self.options)), fold)

    def _mistakes(self, model: Pipeline, rows: NDArray, held_out: HeldOut) -> Mistakes:
        """Picture the most confident mistakes, with the heat of the model that made them."""
        predicted, shares = held_out.predictions, np.asarray(held_out.probabilities)
        order = np.argsort(-shares.max(axis=1), kind="stable")
        order = order[(predicted != self.folds.y[rows])[order]]
        firsts = np.unique(np.asarray(self.folds.groups)[rows[order]], return_index=True)[1]
        maps = []
        if len(worst := order[np.sort(firsts)][:N_MISTAKES]):
            explainer = Explainer(model)
            maps = [explainer.explain(self.folds.X[rows[i]], predicted[i]) for i in worst]
        methods = np.array(["flat" if each.flat else each.method for each in maps])
        return Mistakes(rows[worst], shares[worst], methods, np.array(list(map(_picture, maps))))


def _picture(explanation: Explanation) -> NDArray:
    """Put a small copy of the scan above its heat map."""
    sides = Image.fromarray(explanation.pixels).convert("RGB"), draw_overlay(explanation)
    return np.vstack([np.asarray(ImageOps.pad(side, _PICTURE)) for side in sides])
