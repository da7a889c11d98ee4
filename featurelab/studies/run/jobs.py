"""The units of a run. Each can go to another machine, and returns a record to be saved."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from featurelab.base.pipelines import fused_parts, pipeline_steps
from featurelab.base.threads import thread_count
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.folds import Fold, Folds, HeldOut
from featurelab.evaluation.permutation import NullScore, null_score
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.thresholds import OperatingPoint
from featurelab.evaluation.timing import measure_latency
from featurelab.export.predictor import Answers, Predictor
from featurelab.export.writer import model_content
from featurelab.studies.recipes.pipelines import NetworkOptions, make_steps
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run import stages
from featurelab.studies.run.heat import N_EXAMPLES, HeatMaps, study_heat

_FEWEST_TIMED, _TIMED_IMAGES = 4, 8


@dataclass(frozen=True, eq=False)
class FoldStudy:
    """All that one fold found.

    `searches` has rows of (method's number, masks scored, best score), and `losses` rows of
    (epoch, training loss, validation loss). `averaged` counts the attention heads that inner
    folds replaced by averages.
    """

    held_out: HeldOut
    stages: stages.StageScores
    searches: NDArray
    losses: NDArray
    averaged: int
    heat: HeatMaps | None = None
    threshold: float | None = None


@dataclass(frozen=True, eq=False)
class UntimedFold:
    """A fold's study, whose classifiers have yet to be timed."""

    study: FoldStudy
    stages: stages.UntimedStages

    def timed(self) -> FoldStudy:
        """Time them. Nothing else may be running."""
        return replace(self.study, stages=self.stages.timed())


@dataclass(frozen=True, eq=False)
class Deployment:
    """The final model's file, its microseconds an image, and its answers for a blind set."""

    model: NDArray[np.uint8]
    network_us: float
    exported_us: float
    exported_single_us: float
    blind: Answers | None = None
    heat: HeatMaps | None = None


class _Tap(TransformerMixin, BaseEstimator):
    """A step that changes nothing, and keeps the training rows as they pass."""

    def fit(self, X: NDArray, y: Any = None) -> Self:
        self.rows_ = X
        return self

    def transform(self, X: NDArray) -> NDArray:
        return X


@dataclass(frozen=True, eq=False)
class Work:
    """A recipe on the folds of `data`, whose features the store shares among them.

    Under attention, studying a fold needs every image's plain `averages`.
    """

    recipe: Recipe
    options: NetworkOptions
    folds: Folds
    data: ImageSet
    test: ImageSet | None = None
    operating: OperatingPoint | None = None
    averages: NDArray | None = None

    def predict_fold(self, fold: Fold) -> HeldOut:
        """Return the recommended pipeline's answers for one fold's held-out images."""
        return self.folds.predict(self._fit(fold), fold)

    def study_fold(self, fold: Fold) -> FoldStudy:
        """Return those, every stage's predictions and times, curves and heat maps."""
        return self.untimed_fold(fold).timed()

    def untimed_fold(self, fold: Fold) -> UntimedFold:
        """Do all of that but the timing, and so all that may run beside other work."""
        (model, features), recipe = self._fit_with_features(fold), self._seeded(fold)
        held_out = (
            features.predict(model[1:], fold) if len(model) > 1 else self.folds.predict(model, fold)
        )
        heads = fused_parts(model[0]) if recipe.attends else []
        averaged = sum(head.pooling_ == "avg" for _, head in heads)
        scored = stages.score_stages(recipe, model, features, fold, self.averages)
        histories = [selector.history_ for _, selector in stages.searches(recipe, model)]
        searches = [
            (number, *point)
            for number, history in enumerate(histories)
            for point in zip(history["evaluations"], history["best_score"], strict=True)
        ]
        epochs = pipeline_steps(model)[0][1].history_ if recipe.trains else {}
        losses = np.transpose([epochs.get(k, []) for k in ("epoch", "loss", "validation_loss")])
        heat = study_heat(model, self.data, fold.test, held_out, -(-N_EXAMPLES // len(self.folds)))
        threshold = None
        if self.operating:
            threshold = self.operating.threshold_inside(model, self.folds, fold)
        curves = np.reshape(searches, (-1, 3)), losses
        study = FoldStudy(held_out, scored.scores, *curves, averaged, heat, threshold)
        return UntimedFold(study, scored)

    def shuffle(self, number: int) -> NullScore:
        """Return the recommended pipeline's score on one shuffle of the labels."""
        return null_score(self._pipeline(None), self.folds, number)

    def fit_all(self) -> Pipeline:
        """Return the recommended pipeline, fitted on all the images."""
        return self._fit(None)

    def deploy(
        self, validation: Evaluation, unseen: NDArray, fitted: Pipeline | None = None
    ) -> Deployment:
        """Refit on all the images, export, time from file to label, and predict a blind set.

        `unseen` are the rows of that set that training has not seen, and `fitted` is what
        `fit_all` gave, if it has been called already.
        """
        model = self.fit_all() if fitted is None else fitted
        decided = self.operating.fix(model, validation) if self.operating else model
        content = model_content(decided, validation, self.data)
        predictor = Predictor(content, "model.onnx", refuse_unfamiliar=False)
        # A small study would otherwise spend longer on this than on extracting its features.
        count = min(_TIMED_IMAGES, max(_FEWEST_TIMED, thread_count(), len(self.folds.X) // 20))
        sample = self.folds.X[:: max(1, len(self.folds.X) // count)]
        # The median passes over a first call that is slow.
        times = [
            measure_latency(step, sample, rows, repeats=repeats, warmup=0).total.median
            for step, rows, repeats in (
                (model[0], count, 3),
                (predictor, count, 3),
                (predictor, 1, count),
            )
        ]
        blind = heat = None
        if self.test:
            blind = Predictor(content, "model.onnx").answer(self.test.images)
            shares = None if blind.probabilities is None else blind.probabilities[unseen]
            heat = study_heat(
                model, self.test, unseen, HeldOut(blind.predictions[unseen], shares), N_EXAMPLES
            )
        return Deployment(
            np.frombuffer(content, np.uint8), times[0], times[1], times[2], blind, heat
        )

    def _seeded(self, fold: Fold | None) -> Recipe:
        return self.recipe.change({"evaluation": {"seed": fold.seed}} if fold else {})

    def _fit(self, fold: Fold | None) -> Pipeline:
        return self.folds.fit(self._pipeline(fold), fold)

    def _fit_with_features(self, fold: Fold) -> tuple[Pipeline, Folds]:
        """Fit a fold's pipeline, and give the folds over its network's features, made once."""
        network, *rest = self._pipeline(fold).steps
        if not rest:
            model = self._fit(fold)
            return model, self.folds.over(model[0].transform(self.folds.X))
        model = self.folds.fit(Pipeline([network, ("tap", _Tap()), *rest]), fold)
        trained = model.steps.pop(1)[1].rows_
        others = np.setdiff1d(np.arange(len(self.folds.y)), fold.train)
        features = np.empty((len(self.folds.y), trained.shape[1]), trained.dtype)
        features[fold.train], features[others] = trained, model[0].transform(self.folds.X[others])
        return model, self.folds.over(features)

    def _pipeline(self, fold: Fold | None) -> Pipeline:
        return Pipeline(make_steps(self._seeded(fold).settings, self.options, self.folds.task))
