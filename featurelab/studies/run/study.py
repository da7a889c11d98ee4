"""The main job: from labelled images to a folder of results, a model and a report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from featurelab.base.cache.keys import identity
from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.auditing.audit import audit
from featurelab.evaluation.folds import Fold, HeldOut
from featurelab.evaluation.metrics import find_positive
from featurelab.evaluation.parallel import transform_in_parts
from featurelab.evaluation.permutation import NullScore
from featurelab.evaluation.results import Evaluation
from featurelab.extractors.backbones.records import BackboneUnavailableError
from featurelab.extractors.backbones.weights import find_weights
from featurelab.studies.folders import Record, StudyFolder
from featurelab.studies.recipes.pipelines import (
    NetworkOptions,
    Steps,
    fuse,
    pretrained,
    pretrained_names,
)
from featurelab.studies.recipes.recipe import Recipe, load_recipe
from featurelab.studies.report.run import write_report
from featurelab.studies.run.ahead import fit_ahead, process_count
from featurelab.studies.run.estimate import Forecast, in_words
from featurelab.studies.run.jobs import Deployment, FoldStudy, Work
from featurelab.studies.run.outcome import NetworkFacts, Outcome, validation
from featurelab.studies.run.outputs import write_outputs
from featurelab.studies.run.protocol import StudyProtocol, divide, plan_splits

_MAIN, _MODEL = "folds", "model"


@dataclass(frozen=True)
class _Arm:
    """A recipe on some splits: the main one, its twin by image, or a row of a table."""

    title: str
    recipe: Recipe
    extractors: Steps
    protocol: StudyProtocol

    @property
    def names(self) -> list[str]:
        """Name each fold's saved work after all that the study's fingerprint leaves open."""
        key = identity(self.title == _MAIN, self.provenance(), self.protocol.folds.groups)
        return [f"fold-{key[:16]}-{number}" for number in range(len(self.protocol.folds))]

    def jobs(self, job: Callable[[Fold], Any]) -> dict[str, Callable[[], Any]]:
        """Return `job` for each fold, under the name of its saved work."""
        pairs = zip(self.names, self.protocol.folds, strict=True)
        return {name: partial(job, fold) for name, fold in pairs}

    def provenance(self) -> list[Any]:
        optional = {"by_image": True, "permutations": 0}
        settings = self.recipe.change({"tables": False, "evaluation": optional}).settings
        return [
            settings,
            self.protocol.operating,
            *(network.provenance() for _, network in self.extractors),
        ]


def check_networks(recipe: Recipe, weights: str | Path | None) -> None:
    """Refuse a recipe whose weights can't be had. This loads no network, so it is quick."""
    try:
        for name in pretrained_names(recipe.settings):
            find_weights(name, weights)
    except BackboneUnavailableError as error:
        raise InputError(f"{error} To use another network, add --backbone NAME.") from error


class Study:
    """A recipe on a data set. Making one checks the input; `run` does the work.

    Parameters
    ----------
    data : ImageSet
        From `load_images`. Its test side, if it has one and `test` is None, is the blind set.
    recipe : Recipe, str or Path, default="default"
        A recipe, a built-in one's name, or a .toml file.
    test : ImageSet, default=None
        A blind set, which only the final model sees.
    positive : str, default=None
        The class whose sensitivity and specificity lead the report.
    tables : bool, default=False
        Also run the recipe's comparison and ablation tables.
    store : str or Path, default=None
        A folder that keeps features between runs.
    weights : str or Path, default=None
        A weights file or a folder of them, in place of a download.
    verbose : bool, default=False
        Show progress on standard error.
    """

    def __init__(
        self,
        data: ImageSet,
        recipe: Recipe | str | Path = "default",
        *,
        test: ImageSet | None = None,
        positive: str | None = None,
        tables: bool = False,
        store: str | Path | None = None,
        weights: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        self.recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
        self.recipe.check_unit("image")
        self._given, self._positive, self._verbose = (data, test), positive, verbose
        self._options = NetworkOptions(store=store, weights=weights, verbose=verbose)
        self.data, self.test = divide(data, test)
        if positive is not None:
            require("positive", positive, self.data.task == "classification", "none for a quantity")
            find_positive(np.unique(self.data.target), positive)
        if tables and not self.recipe["tables"]:
            raise InputError(f"The recipe {self.recipe.name} has no tables; leave out --tables.")
        evaluation, groups = self.recipe["evaluation"], self.data.groups
        protocol = plan_splits(self.data, evaluation, positive=positive)
        check_networks(self.recipe, weights)
        self._main = _Arm(_MAIN, self.recipe, self._extractors(self.recipe), protocol)
        self._by_image = None
        if evaluation["by_image"] and len(set(groups)) < len(groups):
            loose = plan_splits(self.data, evaluation, True, positive)
            self._by_image = replace(self._main, title="by image", protocol=loose)
        variants = self.recipe.variants() if tables else {}
        self._variants = {
            key: self._variant(": ".join(key), changed) for key, changed in variants.items()
        }

    def estimate(self, folder: StudyFolder | None = None) -> float:
        """Forecast the seconds that are left, on this machine's CPU and with an empty store."""
        total = 0.0
        for arm in filter(None, [self._main, self._by_image, *self._variants.values()]):
            pairs = zip(arm.names, arm.protocol.folds.splits, strict=True)
            sizes = [len(train) for name, (train, _) in pairs if not (folder and folder.load(name))]
            if not sizes:
                continue
            forecast = Forecast.measure(arm.recipe, arm.extractors, self.data.images)
            total += sum(forecast.fit_seconds(size, arm is self._main) for size in sizes)
            if arm is not self._by_image:
                total += forecast.image_seconds * len(self.data)
            if arm is self._main:
                shuffles = self.recipe["evaluation"].get("permutations", 0)
                total += forecast.fit_seconds(len(self.data), False) * (1 + shuffles * len(sizes))
        return total

    def run(self, out: str | Path, pictures: bool = True, warning: str = "") -> Outcome:
        """Run what `out` doesn't hold yet, and write the results there.

        Under `joblib.parallel_config(backend="dask")`, the work spreads over the cluster.

        Parameters
        ----------
        out : str or Path
            A new or empty folder, or that of this same study.
        pictures : bool, default=True
            Also write `private.html`, which shows scans with their heat maps.
        warning : str, default=""
            A sentence for the top of the report.
        """
        main = self._main
        with StudyFolder(out, self._fingerprint(), self._verbose) as folder, self._with_store():
            if self._verbose and (seconds := self.estimate(folder)):
                self._say(f"This should take {in_words(seconds)} on this machine's CPU.")
            findings = audit(*self._given, verbose=self._verbose)
            for finding in findings.findings:
                self._say(finding)
            features = self._extract(main)
            work = replace(self._work(main), averages=features if main.recipe.attends else None)
            fitted = self._fit_ahead(work, folder)
            folds = self._finish(main, folder, FoldStudy, work.study_fold)
            unseen = np.flatnonzero(~np.asarray(findings.test_in_train if self.test else [], bool))
            held_out = validation(main.protocol, folds)
            refit = partial(self._work(main).deploy, held_out, unseen, fitted)
            (deployed,) = folder.finish(Deployment, [(_MODEL, refit)], self._title(main, _MODEL))
            outcome = Outcome(
                self.recipe,
                self.data,
                self.test,
                findings,
                main.protocol,
                folds,
                deployed,
                self._evaluate(self._by_image, folder),
                {key: self._evaluate(arm, folder) for key, arm in self._variants.items()},
                [NetworkFacts.of(network.provenance()) for _, network in main.extractors],
                folder.finish(NullScore, list(self._shuffles().items()), "shuffled labels"),
            )
            positive = (
                main.protocol.operating.positive if main.protocol.operating else self._positive
            )
            with folder.results() as staging:
                write_outputs(staging, outcome, main.extractors, features)
                write_report(staging, outcome, positive, pictures, warning)
        return outcome

    def _extractors(self, recipe: Recipe) -> Steps:
        return [
            (name, network.fit()) for name, network in pretrained(recipe.settings, self._options)
        ]

    def _variant(self, title: str, recipe: Recipe) -> _Arm | None:
        try:
            extractors = self._extractors(recipe)
        except BackboneUnavailableError as error:
            self._say(f"Not running {title}. {error}")
            return None
        return replace(self._main, title=title, recipe=recipe, extractors=extractors)

    def _fingerprint(self) -> str:
        sets = [
            [[image.key for image in each.images], each.target, each.groups]
            for each in filter(None, (self.data, self.test))
        ]
        splits = self._main.protocol.folds.splits
        return identity(version("featurelab"), self._main.provenance(), sets, splits)

    @contextmanager
    def _with_store(self) -> Iterator[None]:
        """Lend a store if there is none, since the folds share their features through it."""
        given = self._options
        with TemporaryDirectory() as folder:
            self._options = given | {"store": given["store"] or folder}
            try:
                yield
            finally:
                self._options = given

    def _extract(self, arm: _Arm) -> np.ndarray | None:
        """Return the pretrained networks' features, and leave them in the store."""
        extractors = self._extractors(arm.recipe)
        return transform_in_parts(fuse(extractors), self.data.images) if extractors else None

    def _work(self, arm: _Arm) -> Work:
        options = self._options | {"verbose": self._verbose and arm.recipe.trains}
        return Work(
            arm.recipe, options, arm.protocol.folds, self.data, self.test, arm.protocol.operating
        )

    def _fit_ahead(self, work: Work, folder: StudyFolder) -> Pipeline | None:
        """Fit side by side all that shares the main features, and return the final model."""
        if self.recipe.trains:  # Training a network fills the cores by itself.
            return None
        # The longest come first, so that the cores finish together.
        jobs: dict[str, Callable[[], Any]] = {**self._shuffles()}
        jobs |= self._main.jobs(work.untimed_fold) | {_MODEL: work.fit_all}
        if self._by_image:
            jobs |= self._by_image.jobs(self._work(self._by_image).predict_fold)
        return fit_ahead(jobs, folder, process_count(self._main.extractors, len(self.data)), "fits")

    def _shuffles(self) -> dict[str, Callable[[], NullScore]]:
        work, count = self._work(self._main), self.recipe["evaluation"].get("permutations", 0)
        return {f"shuffle-{number}": partial(work.shuffle, number) for number in range(count)}

    def _evaluate(self, arm: _Arm | None, folder: StudyFolder) -> Evaluation | None:
        if arm is None:
            return None
        predict = self._work(arm).predict_fold
        if not (arm is self._by_image or arm.recipe.trains or all(map(folder.load, arm.names))):
            self._extract(arm)
            processes = process_count(arm.extractors, len(self.data))
            fit_ahead(arm.jobs(predict), folder, processes, arm.title)
        return arm.protocol.folds.gather(self._finish(arm, folder, HeldOut, predict))

    def _finish(
        self, arm: _Arm, folder: StudyFolder, kind: type[Record], job: Callable[[Fold], Record]
    ) -> list[Record]:
        return folder.finish(kind, list(arm.jobs(job).items()), self._title(arm, arm.title))

    def _title(self, arm: _Arm, title: str) -> str:
        """Return the title of a progress bar, or print it where a network shows its own bars."""
        if arm.recipe.trains:
            self._say(f"{title}:")
        return "" if arm.recipe.trains else title

    def _say(self, sentence: str) -> None:
        if self._verbose:
            print(sentence, file=sys.stderr)
