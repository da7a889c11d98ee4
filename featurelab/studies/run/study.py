"""The main job: from labelled images to a folder of results, a model and a report."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.datasets.scans.images import ImageSet
from featurelab.evaluation.auditing.audit import audit
from featurelab.evaluation.metrics import find_positive
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.spreading import spread, spread_transform
from featurelab.studies.folders import StudyFolder
from featurelab.studies.recipes.pipelines import Steps, fuse, pretrained
from featurelab.studies.recipes.recipe import Recipe, load_recipe
from featurelab.studies.report.run import write_report
from featurelab.studies.run.estimate import Forecast, in_words
from featurelab.studies.run.jobs import Arrays, Work
from featurelab.studies.run.outcome import Outcome, gather
from featurelab.studies.run.outputs import write_outputs
from featurelab.studies.run.protocol import Protocol, divide, plan_splits

_MAIN = "folds"


@dataclass(frozen=True)
class _Arm:
    """A recipe on some splits: the main one, its twin by image, or a row of a table."""

    title: str
    recipe: Recipe
    extractors: Steps
    protocol: Protocol
    groups: np.ndarray

    @property
    def names(self) -> list[str]:
        """Name each fold's saved work after all that the study's fingerprint leaves open."""
        key = hash_values(self.title == _MAIN, self.provenance(), self.groups.tolist())
        return [f"fold-{key[:16]}-{number}" for number in range(len(self.protocol.splits))]

    def provenance(self) -> list[Any]:
        settings = self.recipe.change({"tables": False, "evaluation": {"by_image": True}}).settings
        return [settings, *(own.extraction_.provenance() for _, own in self.extractors)]


class Study:
    """A recipe on a data set. Making one checks the input; `run` does the work.

    Parameters
    ----------
    data : ImageSet
        From `load_images`. Its test side, if it has one and `test` is None, is the blind set.
    recipe : Recipe, str or Path
    test : ImageSet, optional
        A blind set, which only the final model sees.
    positive : str, optional
        The class whose sensitivity and specificity lead the report.
    tables : bool
        Also run the recipe's comparison and ablation tables.
    store, weights : str or Path, optional
        As for `CNNExtractor`.
    verbose : bool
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
        self._given, self._positive, self._verbose = (data, test), positive, verbose
        self._options = {"store": store, "weights": weights, "verbose": verbose}
        self.data, self.test = divide(data, test)
        if positive is not None:
            find_positive(np.unique(self.data.target), positive)
        if tables and not self.recipe["tables"]:
            raise InputError(f"The recipe {self.recipe.name} has no tables; leave out --tables.")
        evaluation, groups = self.recipe["evaluation"], self.data.groups
        protocol = plan_splits(self.data, evaluation)
        try:
            self._main = _Arm(_MAIN, self.recipe, self._extractors(self.recipe), protocol, groups)
        except InputError as error:
            raise InputError(f"{error} To use another network, add --backbone NAME.") from error
        self._by_image = None
        if evaluation["by_image"] and len(set(groups)) < len(groups):
            loose, rows = plan_splits(self.data, evaluation, by_image=True), np.arange(len(groups))
            self._by_image = replace(self._main, title="by image", protocol=loose, groups=rows)
        variants = self.recipe.variants() if tables else {}
        self._variants = {key: self._variant(": ".join(key), own) for key, own in variants.items()}

    def estimate(self, folder: StudyFolder | None = None) -> float:
        """Forecast the seconds that are left, on this machine's CPU and with an empty store."""
        total = 0.0
        for arm in filter(None, [self._main, self._by_image, *self._variants.values()]):
            pairs = zip(arm.names, arm.protocol.splits, strict=True)
            sizes = [len(train) for name, (train, _) in pairs if not (folder and folder.load(name))]
            if not sizes:
                continue
            forecast = Forecast.measure(arm.recipe, arm.extractors, self.data.images)
            total += sum(forecast.fit_seconds(size, arm is self._main) for size in sizes)
            if arm is not self._by_image:
                total += forecast.image_seconds * len(self.data)
            if arm is self._main:
                total += forecast.fit_seconds(len(self.data), False)
        return total

    def run(self, out: str | Path, pictures: bool = True, warning: str = "") -> Outcome:
        """Run what `out` doesn't hold yet, and write the results there.

        Under `joblib.parallel_config(backend="dask")`, the work spreads over the cluster.

        Parameters
        ----------
        out : str or Path
            A new or empty folder, or that of this same study.
        pictures : bool
            Show the scans of the worst mistakes in the report.
        warning : str
            A sentence for the top of the report.
        """
        with StudyFolder(out, self._fingerprint()) as folder, self._with_store():
            if self._verbose and (seconds := self.estimate(folder)):
                self._say(f"This should take {in_words(seconds)} on this machine's CPU.")
            findings = audit(*self._given, verbose=self._verbose)
            for finding in findings.findings:
                self._say(finding)
            features = self._extract(self._main)
            folds = self._folds(self._main, folder, features)
            blind = None if self.test is None else self.test.images
            refit = {"model": partial(self._work(self._main, features).deploy, blind)}
            (deployed,) = self._finish("final model", refit, folder, self.recipe)
            outcome = Outcome(
                self.recipe,
                self.data,
                self.test,
                findings,
                self._main.protocol,
                folds,
                deployed,
                self._evaluate(self._by_image, folder, features),
                {key: self._evaluate(arm, folder) for key, arm in self._variants.items()},
            )
            with folder.results() as staging:
                write_outputs(staging, outcome, self._main.extractors, features)
                write_report(staging, outcome, self._positive, pictures, warning)
            if not pictures:  # An earlier run's would otherwise be shared with this report.
                Path(out, "figures", "mistakes.svg").unlink(missing_ok=True)
        return outcome

    def _extractors(self, recipe: Recipe) -> Steps:
        return [(name, own.fit()) for name, own in pretrained(recipe.settings, self._options)]

    def _variant(self, title: str, recipe: Recipe) -> _Arm | None:
        try:
            extractors = self._extractors(recipe)
        except InputError as error:
            self._say(f"Not running {title}. {error}")
            return None
        return replace(self._main, title=title, recipe=recipe, extractors=extractors)

    def _fingerprint(self) -> str:
        sets = [
            [[image.key for image in own.images], own.target.tolist(), own.groups.tolist()]
            for own in filter(None, (self.data, self.test))
        ]
        held_out = (rows for _, rows in self._main.protocol.splits)
        return hash_values(version("featurelab"), self._main.provenance(), sets, *held_out)

    @contextmanager
    def _with_store(self) -> Iterator[None]:
        """Lend a store if there is none, since a trained network's features are read often."""
        given = self._options
        with TemporaryDirectory() as folder:
            self._options = given | {"store": given["store"] or folder}
            try:
                yield
            finally:
                self._options = given

    def _extract(self, arm: _Arm) -> np.ndarray | None:
        return spread_transform(fuse(arm.extractors), self.data.images) if arm.extractors else None

    def _work(self, arm: _Arm, features: np.ndarray | None) -> Work:
        shared = None if arm.recipe.trains else features
        options = self._options | {"verbose": self._verbose and arm.recipe.trains}
        return Work(arm.recipe, options, self.data.images, self.data.target, arm.groups, shared)

    def _folds(self, arm: _Arm, folder: StudyFolder, features: np.ndarray | None) -> list[Arrays]:
        if features is None and not arm.recipe.trains and not all(map(folder.load, arm.names)):
            features = self._extract(arm)
        work = self._work(arm, features)
        job = work.study_fold if arm is self._main else work.predict_fold
        cases = zip(arm.names, arm.protocol.splits, arm.protocol.seeds, strict=True)
        jobs = {name: partial(job, split, seed) for name, split, seed in cases}
        return self._finish(arm.title, jobs, folder, arm.recipe)

    def _evaluate(
        self, arm: _Arm | None, folder: StudyFolder, features: np.ndarray | None = None
    ) -> Evaluation | None:
        if arm is None:
            return None
        return gather(arm.protocol, self.data, self._folds(arm, folder, features))

    def _finish(
        self,
        title: str,
        jobs: Mapping[str, Callable[[], Arrays]],
        folder: StudyFolder,
        recipe: Recipe,
    ) -> list[Arrays]:
        """Run the jobs whose results aren't saved, and save each result as it comes."""
        done = {name: saved for name in jobs if (saved := folder.load(name))}
        todo = [name for name in jobs if name not in done]
        if done or recipe.trains:  # A network that trains shows its own bars.
            self._say(f"{title}: {len(done)} of {len(jobs)} already done.")
        with progress_bar(
            title, len(todo), self._verbose and bool(todo) and not recipe.trains
        ) as step:
            for number, result in spread(jobs[name] for name in todo):
                folder.save(todo[number], result)
                done[todo[number]] = result
                step(1)
        return [done[name] for name in jobs]

    def _say(self, sentence: str) -> None:
        if self._verbose:
            print(sentence, file=sys.stderr)
