"""A cohort study's saved folds, gathered into evaluations and tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.datasets.cohorts.cohort import Cohort
from featurelab.evaluation.folds import Folds, HeldOut
from featurelab.evaluation.metrics import find_positive, metrics_table, paired_difference
from featurelab.evaluation.permutation import NullScore, Permutation
from featurelab.evaluation.results import Evaluation
from featurelab.studies.cohorts import jobs
from featurelab.studies.cohorts.protocol import first_repeat, in_training, with_sites
from featurelab.studies.recipes.recipe import Recipe
from featurelab.studies.run.protocol import StudyProtocol

_PAIRS = (jobs.BOTH, jobs.COVARIATES), (jobs.BOTH, jobs.IMAGES), (jobs.IMAGES, jobs.COVARIATES)


@dataclass(frozen=True, eq=False, repr=False)
class CohortOutcome:
    """All that a cohort study found.

    Attributes
    ----------
    results : DataFrame
        One row a model, as in `results.csv`.
    headline : Evaluation
        The recipe's pipeline on the blind set if there is one, and otherwise `validation`.
    validation : Evaluation
        Its held-out predictions in every repeat, each by its fold's threshold if there is one.
    evaluations : dict of str to Evaluation
        Those of each row of `results`, by the likeliest class.
    comparisons, by_site : DataFrame
        Paired tests between covariates, images and both; and the score at each site.
    credited : str or None
        The sequence that predicts best alone, if it and the images are clearly above chance.
    site_auc : float or None
        How well the image features tell the sites apart.
    permutation : Permutation or None
        The test against shuffled labels, if the recipe asks for one.
    pipeline : Pipeline
        Fitted to all of `cohort`, and saved as `model.onnx`. With a sensitivity to keep, it is
        wrapped in a `FixedThresholdClassifier`.
    cohort, test : Cohort
        The patients that were cross-validated, and the blind set or None.
    recipe : Recipe
        The settings in use.
    """

    recipe: Recipe
    cohort: Cohort
    test: Cohort | None
    protocol: StudyProtocol
    folds: list[jobs.CohortFold]
    pipeline: Any
    sites_left_out: Evaluation | None
    site_recognition: jobs.SiteRecognition | None
    nulls: list[NullScore]

    @property
    def classes(self) -> NDArray | None:
        """The sorted labels, or None for a regression."""
        return self.protocol.folds.classes

    @property
    def positive(self) -> str | None:
        """The class to find, if one was named or a threshold implies it."""
        operating = self.protocol.operating
        return operating.positive if operating else self.cohort.positive

    @property
    def metric(self) -> str:
        """The name of the headline's score."""
        return "r2" if self.classes is None else "roc_auc"

    @property
    def chance(self) -> float:
        """That score for a model that knows nothing."""
        return 0.0 if self.classes is None else 0.5

    @property
    def recommended(self) -> str:
        """The name of the recipe's own model."""
        return str(self.folds[0].models[0])

    @property
    def site_auc(self) -> float | None:
        """How well the image features tell the sites apart."""
        return self.site_recognition.raw if self.site_recognition else None

    @property
    def sequences(self) -> list[str]:
        """The sequences that were scored alone. "lesion" is the mask's shape and position."""
        names, ending = self.folds[0].models.tolist(), jobs.alone("")
        return [name.removesuffix(ending) for name in names if name.endswith(ending)]

    def _gather(self, model: str, folds: Folds) -> Evaluation:
        return folds.gather([fold.held_out(model) for fold in self.folds[: len(folds)]])

    def _first_repeat(self, model: str) -> Evaluation:
        return self._gather(model, first_repeat(self.protocol.folds))

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """Each model's held-out predictions. Those of sequences are from the first repeat."""
        found = {
            name: self._gather(name, self.protocol.folds)
            if name in self.folds[-1].models
            else self._first_repeat(name)
            for name in self.folds[0].models.tolist()
        }
        return found | ({jobs.SITES_LEFT_OUT: self.sites_left_out} if self.sites_left_out else {})

    @cached_property
    def validation(self) -> Evaluation:
        """The recipe's held-out predictions, each by its fold's threshold if there is one."""
        held_out, operating = self.evaluations[self.recommended], self.protocol.operating
        return operating.decide(held_out, self._thresholds) if operating else held_out

    @property
    def _thresholds(self) -> list[float]:
        return [fold.threshold for fold in self.folds if fold.threshold is not None]

    @property
    def permutation(self) -> Permutation | None:
        """The first repeat against shuffled labels, if the recipe asks for that."""
        if not self.nulls:
            return None
        return Permutation.of(self._first_repeat(self.recommended), self.nulls)

    @cached_property
    def test_in_train(self) -> NDArray[np.bool_]:
        """Whether each test patient also occurs in training."""
        return in_training(self.cohort, self.test) if self.test else np.zeros(0, bool)

    @cached_property
    def _whole_test(self) -> Evaluation | None:
        if not self.test:
            return None
        X, rows = with_sites(self.test), np.arange(len(self.test))
        shares = None if self.classes is None else self.pipeline.predict_proba(X)
        answers = self.pipeline.predict(X), self.test.target, shares
        return Evaluation(*answers, self.classes, rows, np.zeros_like(rows), self.test.groups)

    @cached_property
    def blind(self) -> Evaluation | None:
        """The final model's predictions for the test patients that training never saw."""
        unseen = ~self.test_in_train
        return _only(self._whole_test, unseen) if self._whole_test and unseen.any() else None

    @property
    def headline(self) -> Evaluation:
        """The blind set's predictions if there are any, and otherwise the held-out ones."""
        return self.blind or self.validation

    def score(self, result: Evaluation) -> dict[str, float]:
        """Return some predictions' ROC AUC or R squared, with its 95% interval."""
        if len(np.unique(result.truth)) < 2:
            return dict.fromkeys((self.metric, "low", "high"), np.nan)
        table = metrics_table(result, self.positive)
        row = table[table["class"].isna() & (table["metric"] == self.metric)].iloc[0]
        return {self.metric: row["value"], "low": row["low"], "high": row["high"]}

    def _difference(self, first: Evaluation, second: Evaluation) -> dict[str, float]:
        found = paired_difference(first, second, metric=self.metric, positive=self.positive)
        names = "difference", "difference_low", "difference_high", "p_value"
        return dict(zip(names, found, strict=True))

    @cached_property
    def results(self) -> pd.DataFrame:
        """One row a model, with its paired difference from the one named under `against`."""
        first, rows = self.folds[0], []
        sizes = dict(zip(first.models.tolist(), first.n_features.tolist(), strict=True))
        partial = {name(each) for each in self.sequences for name in (jobs.alone, jobs.without)}
        images = self._first_repeat(jobs.IMAGES)
        for name, result in self.evaluations.items():
            row = {"model": name, "n_features": sizes.get(name, sizes[self.recommended])}
            row |= self.score(result)
            if self.classes is None:
                row["mae"] = np.abs(result.predictions - result.truth).mean()
            else:
                row |= {"accuracy": result.accuracy, "balanced_accuracy": result.balanced_accuracy}
            if name in partial:
                row |= {"against": jobs.IMAGES, **self._difference(result, images)}
            elif name not in (self.recommended, jobs.SITES_LEFT_OUT):
                recommended = self.evaluations[self.recommended]
                row |= {"against": self.recommended, **self._difference(result, recommended)}
            rows.append(row)
        table = pd.DataFrame(rows)
        return table.assign(recommended=table["model"] == self.recommended)

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """Paired tests between both, images alone and covariates alone; none without covariates."""
        found = self.evaluations
        return pd.DataFrame(
            {"model": first, "against": second, **self._difference(found[first], found[second])}
            for first, second in _PAIRS
            if jobs.BOTH in found
        )

    @property
    def credited(self) -> str | None:
        """The sequence that predicts best alone, if it and the images are clearly above chance."""
        table = self.results.set_index("model")
        best = max(self.sequences, key=lambda s: table[self.metric][jobs.alone(s)], default=None)
        if best is None or not (table["low"][[jobs.IMAGES, jobs.alone(best)]] > self.chance).all():
            return None
        return best

    @cached_property
    def by_site(self) -> pd.DataFrame:
        """The held-out score at each site, and with that site left out of training."""
        sites, rows = self.cohort.sites, []
        for site in [] if sites is None else np.unique(sites).tolist():
            here, held_out = sites == site, self.validation
            row = {"site": site or "(unknown)", "patients": int(here.sum())}
            if self.classes is not None and len(self.classes) == 2:
                found = self.classes[1] if self.positive is None else self.positive
                row["share"] = np.mean(self.cohort.target[here] == found)
            row |= self.score(_only(held_out, here[held_out.rows]))
            if left_out := self.sites_left_out:
                row["left_out"] = self.score(_only(left_out, here[left_out.rows]))[self.metric]
            rows.append(row)
        return pd.DataFrame(rows)

    def repeats(self) -> pd.DataFrame:
        """Return `repeats.csv`: one row each time that a patient was held out."""
        result, folds = self.validation, self.protocol.folds
        seeds = pd.factorize(np.array([fold.seed for fold in folds]))[0]
        names = np.array(self.protocol.names)[result.folds]
        return _frame(self.cohort, result, repeat=seeds[result.folds] + 1, fold=names)

    def predictions(self) -> pd.DataFrame:
        """Return `predictions.csv`: each patient's held-out answers, averaged over the repeats.

        `fold` is the first that held the patient out.
        """
        every = self.validation
        first = np.unique(every.rows, return_index=True)[1]
        names = np.array(self.protocol.names)[every.folds[first]]

        def mean(values: NDArray) -> NDArray:
            return pd.DataFrame(values).groupby(every.rows).mean().to_numpy()

        if self.classes is None or every.probabilities is None:
            answers = HeldOut(mean(every.predictions)[:, 0])
        else:
            shares = mean(every.probabilities)
            codes = shares.argmax(axis=1)
            if operating := self.protocol.operating:
                place = find_positive(self.classes, operating.positive)
                thresholds = mean(np.array(self._thresholds)[every.folds])[:, 0]
                codes = np.where(shares[:, place] >= thresholds, place, 1 - place)
            answers = HeldOut(self.classes[codes], shares)
        return _frame(self.cohort, replace(_only(every, first), **vars(answers)), fold=names)

    def test_predictions(self) -> pd.DataFrame | None:
        """Return `test_predictions.csv`, with the patients that the headline leaves out marked."""
        if not (self.test and self._whole_test):
            return None
        return _frame(self.test, self._whole_test, in_training=self.test_in_train)


def _only(result: Evaluation, kept: NDArray) -> Evaluation:
    arrays = {name: values for name, values in vars(result).items() if name != "classes"}
    return replace(result, **{k: v[kept] for k, v in arrays.items() if v is not None})


def _frame(cohort: Cohort, result: Evaluation, **columns: NDArray) -> pd.DataFrame:
    about = pd.DataFrame({"patient": cohort.X.index[result.rows], **columns})
    return about.join(result.to_frame().drop(columns=["row", "group", "fold"]))
