"""A rough forecast of a run's time on a CPU, from how long the network takes here."""

from dataclasses import dataclass
from typing import Any

from featurelab.base.pipelines import Steps
from featurelab.base.threads import thread_count
from featurelab.evaluation.timing import measure_latency
from featurelab.extractors import FineTunedCNN
from featurelab.selectors import QGASelector
from featurelab.studies.recipes.recipe import Recipe

_TIMED_IMAGES = 8
# Rounded from runs on two cores. Only the network's own speed is measured each time.
_TRAINING_PASSES = 12  # A training step on the whole network, in exported forward passes.
_COMPILING_SECONDS = 25
_ATTENTION_SECONDS_A_ROW = 2e-3
_SEARCH_SECONDS_A_ROW = 1.5e-3
_LINEAR_SEARCH_SECONDS_A_CELL = 1e-6  # For a row, and a feature kept, in a thousand evaluations.
_CLASSIFIER_SECONDS_A_ROW = 3e-5
_DENSE_HEAD_CLASSIFIERS = 500
_SCRATCH_SECONDS = 2e-3  # A forward pass of the small CNN, which has no weights to time.


@dataclass(frozen=True)
class Forecast:
    """A recipe, its network's seconds an image, and that network's number of stages."""

    recipe: Recipe
    image_seconds: float
    n_stages: int

    @classmethod
    def measure(cls, recipe: Recipe, extractors: Steps, images: Any) -> "Forecast":
        """Time fitted, frozen extractors on a few images."""
        # One a core, or the forecast would take a small study as long as its extraction.
        rows = max(thread_count(), min(_TIMED_IMAGES, len(images) // 100))
        times = [
            measure_latency(network, images, rows, repeats=1).total.median
            for _, network in extractors
        ]
        depths = [network.n_stages_ for _, network in extractors]
        return cls(recipe, sum(times) / 1e6 or _SCRATCH_SECONDS, max(depths, default=1))

    def fit_seconds(self, n_rows: int, whole_table: bool) -> float:
        """Forecast one fit of the recommended pipeline, or of all the stages and classifiers."""
        selection, options = self.recipe["selection"], self.recipe["classifiers"]
        methods = selection.get("methods", [])
        n_stages = 1 + len(methods) + (len(methods) > 1) + bool(self.recipe["pca"])
        n_stages += len(selection.get("controls", [])) + self.recipe.attends
        fitted = [options["recommended"], *options.get("bank", []) * n_stages * whole_table]
        weight = sum(_DENSE_HEAD_CLASSIFIERS if name == "dense_head" else 1 for name in fitted)
        row = len(methods) * self._search_seconds() + weight * _CLASSIFIER_SECONDS_A_ROW
        row += self.recipe.attends * len(self.recipe.backbones) * _ATTENTION_SECONDS_A_ROW
        if not self.recipe.trains:
            return n_rows * row
        training = n_rows * self._passes() * self.image_seconds + _COMPILING_SECONDS
        return n_rows * row + training * (1 + self.recipe["search"].get("trials", 0))

    def _search_seconds(self) -> float:
        """Return one search's seconds a row."""
        selection = self.recipe["selection"]
        if selection.get("objective") != "linear" or not selection.get("max_features"):
            return _SEARCH_SECONDS_A_ROW
        thousands = selection.get("max_evaluations", QGASelector().max_evaluations) / 1000
        return _LINEAR_SEARCH_SECONDS_A_CELL * selection["max_features"] * thousands

    def _passes(self) -> float:
        network = FineTunedCNN(**self.recipe["training"])
        share = 1.0 if isinstance(network.stages, str) else min(1.0, network.stages / self.n_stages)
        epochs = network.epochs + network.head_epochs
        views = epochs if isinstance(network.views, str) else min(epochs, network.views)
        return (
            1
            + views * (1 - share)
            + _TRAINING_PASSES * share * (network.epochs + network.head_epochs / 3)
        )


def in_words(seconds: float) -> str:
    """Say a duration no more exactly than it is known."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "about a minute or less"
