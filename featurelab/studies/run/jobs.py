"""The units of a run. Each can go to another machine, and returns plain arrays to be saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.pipeline import Pipeline

from featurelab.base.groups.fitting import fit
from featurelab.base.groups.splits import Split
from featurelab.base.pipelines import pipeline_steps
from featurelab.evaluation.timing import measure_latency
from featurelab.evaluation.validation import class_probabilities
from featurelab.explain import Explainer, Explanation, draw_overlay
from featurelab.export.predictor import Predictor
from featurelab.export.writer import model_content
from featurelab.studies.recipes.pipelines import make_steps
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run import stages

Arrays = dict[str, NDArray]

N_MISTAKES = 6

_PICTURE = (144, 144)
_TIMED_IMAGES = 16


@dataclass(frozen=True)
class Work:
    """A recipe and its data.

    Attributes
    ----------
    options : dict
        For the networks: `store`, `weights` and `verbose`.
    features : ndarray or None
        A frozen network's, which every fold shares.
    """

    recipe: Recipe
    options: Mapping[str, Any]
    images: NDArray
    target: NDArray
    groups: NDArray
    features: NDArray | None

    @property
    def classes(self) -> NDArray:
        return np.unique(self.target)

    def predict_fold(self, split: Split, seed: int) -> Arrays:
        """Return the recommended pipeline's probabilities for one split's held-out images."""
        model = self._fit(split[0], seed)
        return {"probabilities": self._probabilities(model, self._features(model, split[1]))}

    def study_fold(self, split: Split, seed: int) -> Arrays:
        """Return those, every stage's predictions and times, curves and the worst mistakes."""
        train, test = split
        model, recipe = self._fit(train, seed), self._seeded(seed)
        held_out = self._features(model, test)
        entries = list(stages.score_stages(recipe, model, self._rows(model, train), held_out))
        result = stages.as_arrays(entries, self.classes)
        result["probabilities"] = self._probabilities(model, held_out)
        for name, selector in stages.searches(recipe, model):
            history = selector.history_
            result[f"search_{name}"] = np.array([history["evaluations"], history["best_score"]])
        if recipe.trains:
            history = pipeline_steps(model)[0][1].history_
            result["losses"] = np.array([history[k] for k in ("epoch", "loss", "validation_loss")])
        return result | self._mistakes(model, test, result["probabilities"])

    def deploy(self, blind: NDArray | None) -> Arrays:
        """Refit on all the images, export, time from file to label, and predict a blind set."""
        model = self._fit(np.arange(len(self.images)), self.recipe["evaluation"]["seed"])
        content = model_content(model)
        predictor = Predictor(content, "model.onnx")
        sample = self.images[:: max(1, len(self.images) // _TIMED_IMAGES)]
        timed = {
            "network_us": (model[0], _TIMED_IMAGES),
            "exported_us": (predictor, _TIMED_IMAGES),
            "exported_single_us": (predictor, 1),
        }
        result: Arrays = {"model": np.frombuffer(content, np.uint8)}
        for name, (step, rows) in timed.items():
            latency = measure_latency(step, sample, rows, repeats=3 if rows > 1 else _TIMED_IMAGES)
            result[name] = np.array(latency.total)
        if blind is not None:
            result["probabilities"] = class_probabilities(predictor, blind, self.classes)
        return result

    def _seeded(self, seed: int) -> Recipe:
        return self.recipe.change({"evaluation": {"seed": seed}})

    def _fit(self, rows: NDArray, seed: int) -> Pipeline:
        """Fit the recommended pipeline, without extracting frozen features again."""
        steps = make_steps(self._seeded(seed).settings, self.options)
        fit(steps[0][1], self.images[rows], self.target[rows], self.groups[rows])
        if steps[1:]:
            steps[1:] = fit(Pipeline(steps[1:]), *self._rows(Pipeline(steps), rows)).steps
        return Pipeline(steps)

    def _rows(self, model: Pipeline, rows: NDArray) -> stages.Rows:
        return stages.Rows(self._features(model, rows), self.target[rows], self.groups[rows])

    def _features(self, model: Pipeline, rows: NDArray) -> NDArray:
        if self.features is None:
            return np.asarray(model[0].transform(self.images[rows]))
        return self.features[rows]

    def _probabilities(self, model: Pipeline, features: NDArray) -> NDArray:
        return class_probabilities(stages.from_features(model), features, self.classes)

    def _mistakes(self, model: Pipeline, rows: NDArray, shares: NDArray) -> Arrays:
        """Picture the most confident mistakes, with the heat of the model that made them."""
        predicted = self.classes[shares.argmax(axis=1)]
        order = np.argsort(-shares.max(axis=1), kind="stable")
        order = order[(predicted != self.target[rows])[order]]
        order = order[np.sort(np.unique(self.groups[rows[order]], return_index=True)[1])]
        if not len(worst := order[:N_MISTAKES]):
            return {}
        explainer = Explainer(model)
        maps = [explainer.explain(self.images[rows[i]], predicted[i]) for i in worst]
        return {
            "mistake_rows": rows[worst],
            "mistake_shares": shares[worst],
            "mistake_maps": np.array(["flat" if own.flat else own.method for own in maps]),
            "mistake_pictures": np.array([_picture(own) for own in maps]),
        }


def _picture(explanation: Explanation) -> NDArray:
    """Put a small copy of the scan above its heat map."""
    sides = Image.fromarray(explanation.pixels).convert("RGB"), draw_overlay(explanation)
    return np.vstack([np.asarray(ImageOps.pad(side, _PICTURE)) for side in sides])
