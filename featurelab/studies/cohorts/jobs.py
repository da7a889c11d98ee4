"""The units of a cohort study. Each can go to another machine, and returns a record to be saved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from featurelab.base.pipelines import Steps
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.evaluation.folds import Fold, Folds, HeldOut
from featurelab.evaluation.permutation import NullScore, null_score
from featurelab.evaluation.thresholds import OperatingPoint
from featurelab.evaluation.validation import cross_validate
from featurelab.export.metadata import SITE
from featurelab.studies.cohorts.steps import KnownFeatures
from featurelab.studies.recipes.cohort import assemble
from featurelab.studies.recipes.recipe import Recipe

BOTH, IMAGES, COVARIATES = "images and covariates", "images", "covariates"
HARMONISED, UNHARMONISED, SITES_LEFT_OUT = "harmonised", "not harmonised", "sites left out"
#: Fewer patients than folds can't show whether a site is recognised.
LEAST_AT_A_SITE = 5


def alone(sequence: str) -> str:
    """Name the model of one sequence's features."""
    return f"{sequence} alone"


def without(sequence: str) -> str:
    """Name the model of all the other image features."""
    return f"without {sequence}"


def extracted(extractor: Any, X: pd.DataFrame) -> KnownFeatures:
    """Run a fitted extractor. Each column of the result is named after its sequence."""
    sequences = extractor.feature_sequences_
    return KnownFeatures(pd.DataFrame(extractor.transform(X), X.index, sequences))


@dataclass(frozen=True, eq=False)
class CohortFold:
    """One fold's answers by each of the `models`, of which the recipe's is first."""

    models: NDArray
    n_features: NDArray
    predictions: NDArray
    probabilities: NDArray | None = None
    threshold: float | None = None

    def held_out(self, model: str) -> HeldOut:
        """Return one model's answers."""
        row = self.models.tolist().index(model)
        shares = None if self.probabilities is None else self.probabilities[row]
        return HeldOut(self.predictions[row], shares)


@dataclass(frozen=True)
class SiteRecognition:
    """The mean ROC AUC with which the image features tell each of so many sites from the rest."""

    n_sites: int
    raw: float
    harmonised: float


@dataclass(frozen=True, eq=False)
class CohortWork:
    """A recipe on some folds. `sources` are known features, or extractors that must learn."""

    recipe: Recipe
    sources: Steps
    layout: CohortLayout
    folds: Folds
    has_sites: bool = False
    operating: OperatingPoint | None = None

    def pipeline(self) -> Pipeline:
        """Return the recipe's pipeline, unfitted."""
        return assemble(self.recipe.settings, self.sources, self.layout, self.folds.task)

    def predict_fold(self, fold: Fold) -> HeldOut:
        """Return its answers for one fold's held-out patients."""
        return self.folds.fit_predict(self.pipeline(), fold)

    def study_fold(self, fold: Fold) -> CohortFold:
        """Return those, and the answers of each model that it is compared with."""
        models = dict(self._learned(fold)._models(fold.seed == self.folds.folds[0].seed))
        fitted = [self.folds.fit(model, fold) for model in models.values()]
        answers = [self.folds.predict(model, fold) for model in fitted]
        shares = [each.probabilities for each in answers if each.probabilities is not None]
        threshold = None
        if self.operating:
            threshold = self.operating.threshold_inside(self.pipeline(), self.folds, fold)
        return CohortFold(
            np.array(list(models)),
            np.array([model[-1].n_features_in_ for model in fitted]),
            np.array([each.predictions for each in answers]),
            np.array(shares) if shares else None,
            threshold,
        )

    def shuffle(self, number: int) -> NullScore:
        """Return the pipeline's score on one shuffle of the labels."""
        return null_score(self.pipeline(), self.folds, number)

    def recognise_sites(self, rows: NDArray[np.bool_]) -> SiteRecognition:
        """Predict these patients' sites, in place of their labels, from their image features."""
        X, groups, seeds = self.folds.X[rows], self.folds.groups, [self.folds.folds[0].seed]
        sites, groups = X[SITE].to_numpy(str), None if groups is None else groups[rows]
        folds = Folds.make(X, sites, groups, LEAST_AT_A_SITE, seeds, "classification")
        # What an extractor learns here is the label, never the site, so it may see every patient.
        sources, plain = self._learned(None).sources, self.recipe.change({"selection": False})
        raw, harmonised = (
            cross_validate(assemble(_harmonising(plain, on), sources, None, folds.task), folds)
            for on in (False, True)
        )
        return SiteRecognition(len(set(sites)), raw.roc_auc, harmonised.roc_auc)

    def _learned(self, fold: Fold | None) -> Self:
        """Fit each extractor that learns once, for all the models of a fold."""
        sources = dict(self.sources)
        for name, source in self.sources:
            if not isinstance(source, KnownFeatures):
                sources[name] = extracted(self.folds.fit(source, fold), self.folds.X)
        return replace(self, sources=list(sources.items()))

    def _models(self, by_sequence: bool) -> Iterator[tuple[str, Pipeline]]:
        settings, task = self.recipe.settings, self.folds.task
        if self.layout.covariates:
            yield BOTH, self.pipeline()
        yield IMAGES, assemble(settings, self.sources, None, task)
        if self.layout.covariates:
            yield COVARIATES, assemble(settings, [], self.layout, task)
        if self.has_sites:
            other = not settings["cohort"]["harmonise"]
            model = assemble(_harmonising(self.recipe, other), self.sources, self.layout, task)
            yield HARMONISED if other else UNHARMONISED, model
        sequences = dict.fromkeys(name for _, known in self.sources for name in known.features)
        for sequence in sequences if by_sequence and len(sequences) > 1 else ():
            for name, wanted in (alone(sequence), True), (without(sequence), False):
                yield name, assemble(settings, self._columns(sequence, wanted), None, task)

    def _columns(self, sequence: str, wanted: bool) -> Steps:
        parts = (
            (name, known.features.loc[:, (known.features.columns == sequence) == wanted])
            for name, known in self.sources
        )
        return [(name, KnownFeatures(part)) for name, part in parts if not part.empty]


def _harmonising(recipe: Recipe, harmonise: bool) -> Mapping[str, Any]:
    return recipe.settings | {"cohort": recipe["cohort"] | {"harmonise": harmonise}}
