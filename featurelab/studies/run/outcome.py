"""A run's saved folds, gathered into evaluations and tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.auditing.audit import Audit
from featurelab.evaluation.folds import HeldOut
from featurelab.evaluation.metrics import paired_difference
from featurelab.evaluation.permutation import NullScore, Permutation
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.statistics import holm
from featurelab.export.contract.assessment import Assessment, assess_validation
from featurelab.extractors.backbones.records import BACKBONES
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run.jobs import Deployment, FoldStudy
from featurelab.studies.run.protocol import StudyProtocol
from featurelab.studies.run.stages import TIMES, recommended_row


class NetworkFacts(NamedTuple):
    """What a methods paragraph says of a pretrained network."""

    name: str
    pretraining: str
    stages: list[int]
    size: int

    @classmethod
    def of(cls, provenance: dict[str, Any]) -> Self:
        """Read a fitted extractor's provenance."""
        name, record = provenance["backbone"], BACKBONES.get(provenance["backbone"])
        source = record and (
            f"timm's {record.checkpoint}" if record.checkpoint else "Keras's ImageNet"
        )
        pretraining = f"{source} weights" if source else "weights supplied by the authors"
        return cls(name, pretraining, provenance["stages"], provenance["preprocessing"]["size"])


def validation(protocol: StudyProtocol, folds: list[FoldStudy]) -> Evaluation:
    """Gather the recommended pipeline's held-out answers, each by its fold's threshold if any."""
    held_out = protocol.folds.gather([fold.held_out for fold in folds])
    thresholds = [fold.threshold for fold in folds if fold.threshold is not None]
    return protocol.operating.decide(held_out, thresholds) if protocol.operating else held_out


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """All that a run found.

    Attributes
    ----------
    results : DataFrame
        One row a stage and classifier, as in `results.csv`.
    headline : Evaluation
        The recommended pipeline on the blind set if there is one, and otherwise `grouped`.
    grouped : Evaluation
        Its held-out predictions, with groups kept together and probabilities calibrated.
    by_image : Evaluation or None
        The same pipeline on a split that ignores groups, as the papers' do.
    assessment : Assessment
        The saved model's calibration and its rule for a patient, with their held-out scores.
    permutation : Permutation or None
        The test against shuffled labels, if the recipe asks for one.
    audit : Audit
        What in the data would inflate a score.
    recipe : Recipe
        The settings in use.
    data, test : ImageSet
        The images that were cross-validated, and the blind set or None.
    variants : dict
        By table and row, an Evaluation, or None for a row whose network can't be had.
    """

    recipe: Recipe
    data: ImageSet
    test: ImageSet | None
    audit: Audit
    protocol: StudyProtocol
    folds: list[FoldStudy]
    deployed: Deployment
    by_image: Evaluation | None
    variants: dict[tuple[str, str], Evaluation | None]
    networks: list[NetworkFacts]
    nulls: list[NullScore]

    @property
    def classes(self) -> NDArray | None:
        """The sorted labels, or None for a regression."""
        return self.protocol.folds.classes

    @property
    def recipe_toml(self) -> str:
        """The settings in use, with a record of how the scans were read."""
        layout = self.data.layout
        return self.recipe.to_toml(layout.as_dict() if layout else None)

    @property
    def metric(self) -> str:
        """The name of the score in `results`."""
        return "r2" if self.classes is None else "accuracy"

    @cached_property
    def _likeliest(self) -> Evaluation:
        return self.protocol.folds.gather([fold.held_out for fold in self.folds])

    @cached_property
    def _uncalibrated(self) -> Evaluation:
        return validation(self.protocol, self.folds)

    @property
    def permutation(self) -> Permutation | None:
        """The test against shuffled labels, if the recipe asks for one."""
        return Permutation.of(self._likeliest, self.nulls) if self.nulls else None

    @cached_property
    def assessment(self) -> Assessment:
        """What the saved model learned from the held-out predictions."""
        return assess_validation(self._uncalibrated, self.data)

    @cached_property
    def grouped(self) -> Evaluation:
        """The recommended pipeline's held-out predictions, as the saved model would give them."""
        return replace(self._uncalibrated, probabilities=self.assessment.probabilities)

    @cached_property
    def blind(self) -> Evaluation | None:
        """The final model's predictions for the test images that training never saw."""
        return self._on_test(np.flatnonzero(~self.test_in_train)) if self.test else None

    @cached_property
    def whole_test(self) -> Evaluation | None:
        """Its predictions for all the test images, whether or not training saw them."""
        return self._on_test(np.arange(len(self.test))) if self.test else None

    @property
    def test_in_train(self) -> NDArray:
        """Whether each test image, or its patient, also occurs in training."""
        return np.asarray(self.audit.test_in_train)

    @property
    def headline(self) -> Evaluation:
        """The blind set's figure if there is one, and otherwise the grouped one."""
        return self.blind or self.grouped

    @property
    def headline_data(self) -> ImageSet:
        """The images that the headline's rows belong to."""
        return self.test if self.test and self.blind else self.data

    @cached_property
    def patients(self) -> Evaluation | None:
        """The headline's images, joined into one answer a patient by the saved model's rule."""
        if self.blind:
            return self.assessment.score_patients(self.blind, self.headline_data)
        return self.assessment.patients

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row a stage and classifier, as in `results.csv`."""
        first = self.folds[0].stages
        table = pd.DataFrame({"stage": first.stage, "classifier": first.classifier})
        sizes = np.mean([fold.stages.n_features for fold in self.folds], axis=0)
        table["n_features"] = sizes.round().astype(int)
        stage, name = recommended_row(self.recipe, self.classes is None)
        chosen = ((table["stage"] == stage) & (table["classifier"] == name)).rename("recommended")
        rows = [self._likeliest if chosen[row] else self._stage_result(row) for row in table.index]
        scores = pd.DataFrame(map(self._scores, rows))
        scores["p_holm"] = holm(scores["p_value"])
        times = pd.DataFrame(first.times, columns=TIMES)
        unreduced = times["predict_us"].set_axis(table["classifier"])[first.stage == "all"]
        times.insert(1, "speedup", table["classifier"].map(unreduced) / times["predict_us"])
        times["file_to_label_us"] = self.deployed.network_us + times["predict_us"]
        parts = [table, scores.iloc[:, :1], times, scores.iloc[:, 1:], chosen]
        return pd.concat(parts, axis=1)

    def comparisons(self) -> dict[str, pd.DataFrame]:
        """Return the recipe's comparison tables, each row beside the recommended pipeline."""
        tables: dict[str, list[dict]] = {}
        for (title, row), result in self.variants.items():
            rows = tables.setdefault(
                title, [{"row": "(recipe)", self.metric: self._likeliest.score}]
            )
            scores = self._scores(result) if result else {"note": "not run: network unavailable"}
            rows.append({"row": row, **scores})
        return {title: pd.DataFrame(rows) for title, rows in tables.items()}

    def predictions(self) -> pd.DataFrame:
        """Return `predictions.csv`: one row each time that an image was held out."""
        folds = np.array(self.protocol.names)[self.grouped.folds]
        return _predictions(self.data, self.grouped, fold=folds)

    def test_predictions(self) -> pd.DataFrame | None:
        """Return `test_predictions.csv`, with the images that the headline leaves out marked."""
        if not (self.test and self.whole_test and self.deployed.blind):
            return None
        table = _predictions(self.test, self.whole_test, in_training=self.test_in_train)
        return table.assign(status=self.deployed.blind.status)

    def _on_test(self, rows: NDArray) -> Evaluation | None:
        test, said = self.test, self.deployed.blind
        if not (test and said and len(rows)):
            return None
        shares = None if said.probabilities is None else said.probabilities[rows]
        answers = said.predictions[rows], test.target[rows], shares
        return Evaluation(*answers, self.classes, rows, np.zeros_like(rows), test.groups[rows])

    def _stage_result(self, row: int) -> Evaluation:
        answers = [HeldOut(fold.stages.predictions[row]) for fold in self.folds]
        return self.protocol.folds.gather(answers)

    def _scores(self, result: Evaluation) -> dict[str, float]:
        """Score a row, and test it against the recommended pipeline."""
        difference, scores = paired_difference(result, self._likeliest), {self.metric: result.score}
        if self.classes is None:
            scores["mae"] = float(np.abs(result.predictions - result.truth).mean())
        else:
            scores["balanced_accuracy"] = result.balanced_accuracy
        return scores | {
            "difference": difference.value,
            "difference_low": difference.low,
            "difference_high": difference.high,
            "p_value": difference.p_value,
        }


def _predictions(data: ImageSet, result: Evaluation, **extra: NDArray) -> pd.DataFrame:
    about = pd.DataFrame(
        {"file": data.files[result.rows], "group": data.groups[result.rows], **extra}
    )
    return about.join(result.to_frame().drop(columns=["row", "group", "fold"]))
