"""A run's saved folds, gathered into evaluations and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.datasets.scans.images import ImageSet
from featurelab.evaluation.auditing.audit import Audit
from featurelab.evaluation.metrics import paired_difference
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.statistics import holm
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run.jobs import Arrays
from featurelab.studies.run.protocol import Protocol
from featurelab.studies.run.stages import TIMES, recommended_row


def gather(protocol: Protocol, data: ImageSet, folds: Sequence[Arrays]) -> Evaluation:
    """Join the recommended pipeline's predictions in each fold."""
    classes, shares = np.unique(data.target), [fold["probabilities"] for fold in folds]
    labels = [classes[own.argmax(axis=1)] for own in shares]
    return Evaluation.of_folds(protocol.splits, data.target, data.groups, classes, labels, shares)


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """All that a run found.

    Attributes
    ----------
    recipe : Recipe
    data, test : ImageSet
        The images that were cross-validated, and the blind set or None.
    audit : Audit
    protocol : Protocol
    folds, deployed : saved arrays of each fold, and of the final model
    by_image : Evaluation or None
        The recommended pipeline on a split that ignores groups, as the papers' do.
    variants : dict
        By table and row, an Evaluation, or None for a row whose network can't be had.
    """

    recipe: Recipe
    data: ImageSet
    test: ImageSet | None
    audit: Audit
    protocol: Protocol
    folds: list[Arrays]
    deployed: Arrays
    by_image: Evaluation | None
    variants: dict[tuple[str, str], Evaluation | None]

    @cached_property
    def classes(self) -> NDArray:
        """The sorted labels."""
        return np.unique(self.data.target)

    @cached_property
    def grouped(self) -> Evaluation:
        """The recommended pipeline's held-out predictions, with groups kept together."""
        return gather(self.protocol, self.data, self.folds)

    @cached_property
    def blind(self) -> Evaluation | None:
        """The final model's predictions for the test images that training never saw."""
        if self.test is None or not len(rows := np.flatnonzero(~self.test_in_train)):
            return None
        shares = self.deployed["probabilities"][rows]
        labels, test = self.classes[shares.argmax(axis=1)], self.test
        return Evaluation.of_folds(
            [(rows[:0], rows)], test.target, test.groups, self.classes, [labels], [shares]
        )

    @property
    def test_in_train(self) -> NDArray:
        """Whether each test image, or its patient, also occurs in training."""
        return np.asarray(self.audit.test_in_train)

    @property
    def headline(self) -> Evaluation:
        """The blind set's figure if there is one, and otherwise the grouped one."""
        return self.blind or self.grouped

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row a stage and classifier, as in `results.csv`."""
        first = self.folds[0]
        table = pd.DataFrame({name: first[name] for name in ("stage", "classifier")})
        sizes = np.mean([fold["n_features"] for fold in self.folds], axis=0)
        table["n_features"] = sizes.round().astype(int)
        scores = pd.DataFrame([self._scores(self._entry(row)) for row in table.index])
        scores["p_holm"] = holm(scores["p_value"])
        times = pd.DataFrame(np.median([f["times"] for f in self.folds], axis=0), columns=TIMES)
        unreduced = times["predict_us"].set_axis(table["classifier"])[first["stage"] == "all"]
        times.insert(1, "speedup", table["classifier"].map(unreduced) / times["predict_us"])
        times["file_to_label_us"] = self.deployed["network_us"][0] + times["predict_us"]
        stage, name = recommended_row(self.recipe)
        chosen = ((table["stage"] == stage) & (table["classifier"] == name)).rename("recommended")
        parts = [table, scores.iloc[:, :1], times, scores.iloc[:, 1:], chosen]
        return pd.concat(parts, axis=1)

    def comparisons(self) -> dict[str, pd.DataFrame]:
        """Return the recipe's comparison tables, each row beside the recommended pipeline."""
        tables: dict[str, list[dict]] = {}
        for (title, row), result in self.variants.items():
            own = tables.setdefault(title, [{"row": "(recipe)", "accuracy": self.grouped.accuracy}])
            scores = (
                {"note": "not run: network unavailable"} if result is None else self._scores(result)
            )
            own.append({"row": row, **scores})
        return {title: pd.DataFrame(rows) for title, rows in tables.items()}

    def predictions(self) -> pd.DataFrame:
        """Return `predictions.csv`: one row each time that an image was held out."""
        result = self.grouped
        folds = np.array(self.protocol.names)[result.folds]
        return self._predictions(self.data, result.rows, {"fold": folds}, result.probabilities)

    def test_predictions(self, test: ImageSet) -> pd.DataFrame:
        """Return `test_predictions.csv`, with the images that the headline leaves out marked."""
        rows, marks = np.arange(len(test)), {"in_training": self.test_in_train}
        return self._predictions(test, rows, marks, self.deployed["probabilities"])

    def _predictions(
        self, data: ImageSet, rows: NDArray, extra: Arrays, shares: NDArray | None
    ) -> pd.DataFrame:
        shares = np.asarray(shares, dtype=float)
        columns = {"file": data.files[rows], "group": data.groups[rows], **extra}
        columns |= {"label": data.target[rows], "predicted": self.classes[shares.argmax(axis=1)]}
        columns |= {f"p_{c}": own for c, own in zip(self.classes, shares.T.round(6), strict=True)}
        return pd.DataFrame(columns)

    def _entry(self, row: int) -> Evaluation:
        labels = [self.classes[fold["predicted"][row]] for fold in self.folds]
        data = self.data
        return Evaluation.of_folds(
            self.protocol.splits, data.target, data.groups, self.classes, labels
        )

    def _scores(self, result: Evaluation) -> dict[str, float]:
        """Score a row, and test it against the recommended pipeline."""
        difference = paired_difference(result, self.grouped)
        return {
            "accuracy": result.accuracy,
            "balanced_accuracy": result.balanced_accuracy,
            "difference": difference.value,
            "difference_low": difference.low,
            "difference_high": difference.high,
            "p_value": difference.p_value,
        }
