"""From a cohort to a folder of results, a model and a report."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from featurelab.base.cache.keys import identity
from featurelab.base.checks import require
from featurelab.base.errors import InputError
from featurelab.base.pipelines import Extractor, Steps
from featurelab.datasets.cohorts.cohort import SCANS, Cohort
from featurelab.evaluation.folds import HeldOut
from featurelab.evaluation.permutation import NullScore
from featurelab.evaluation.results import Evaluation
from featurelab.export.writer import model_content
from featurelab.studies.cohorts import jobs, protocol
from featurelab.studies.cohorts.outcome import CohortOutcome
from featurelab.studies.folders import StudyFolder
from featurelab.studies.recipes.cohort import make_extractors
from featurelab.studies.recipes.pipelines import NetworkOptions
from featurelab.studies.recipes.recipe import Recipe, load_recipe
from featurelab.studies.report.pages import write_frame
from featurelab.studies.report.patients import write_report
from featurelab.studies.run.study import check_networks


class CohortStudy:
    """A recipe on a cohort, with one answer a patient. Making one checks the input.

    Parameters
    ----------
    cohort : Cohort
        From `load_cohort`. Its test side, if it has one and `test` is None, is the blind set.
    recipe : Recipe, str or Path, default="cohort"
        A recipe with a `[cohort]` table, a built-in one's name, or a .toml file.
    test : Cohort, default=None
        A blind set, read with the same sequences and covariates. Only the final model sees it.
    store : str or Path, default=None
        A folder that keeps features between runs.
    weights : str or Path, default=None
        A weights file or a folder of them, in place of a download.
    verbose : bool, default=False
        Show progress on standard error.

    See Also
    --------
    Study : One answer an image.

    Examples
    --------
    >>> import tempfile
    >>> from featurelab.datasets import load_cohort, make_cohort
    >>> from featurelab.studies import CohortStudy, load_recipe
    >>> folder = make_cohort(tempfile.mkdtemp(), 20, size=32, slices=8)
    >>> recipe = load_recipe("cohort").change({"lesion": False, "evaluation": {"repeats": 1}})
    >>> study = CohortStudy(load_cohort(folder, covariates=["age"]), recipe)
    >>> study.run(tempfile.mkdtemp()).results["model"].tolist()[:3]
    ['images and covariates', 'images', 'covariates']
    """

    def __init__(
        self,
        cohort: Cohort,
        recipe: Recipe | str | Path = "cohort",
        *,
        test: Cohort | None = None,
        store: str | Path | None = None,
        weights: str | Path | None = None,
        verbose: bool = False,
    ) -> None:
        for name, given in ("cohort", cohort), ("test", cohort if test is None else test):
            require(name, type(given).__name__, isinstance(given, Cohort), "what load_cohort gives")
        self.recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
        self.recipe.check_unit("patient")
        self.cohort, self.test = protocol.divide(cohort, test)
        self._options = NetworkOptions(store=store, weights=weights, verbose=verbose)
        self._sites = protocol.known_sites(self.cohort)
        if 2 * len(self._sites) > len(self.cohort):
            raise InputError(
                f"There are {len(self._sites)} sites for {len(self.cohort)} patients, so those are "
                f"no hospitals or scanners; {protocol.NAME_SITES}, or leave both out."
            )
        if self.recipe["cohort"]["harmonise"] and len(self._sites) < 2:
            raise InputError(f"Harmonising needs at least two sites; {protocol.NAME_SITES}.")
        self.protocol = protocol.plan_splits(self.cohort, self.recipe["evaluation"])
        for _, extractor in self._extractors():
            if backbone := getattr(extractor, "backbone", None):
                check_networks(Recipe("", {"network": {"backbone": backbone}}), weights)

    def run(self, out: str | Path, warning: str = "") -> CohortOutcome:
        """Run what `out` doesn't hold yet, and write the results there.

        Under `joblib.parallel_config(backend="dask")`, the folds spread over the cluster.

        Parameters
        ----------
        out : str or Path
            A new or empty folder, or that of this same study.
        warning : str, default=""
            A sentence for the top of the report.
        """
        folds, operating, verbose = self.protocol.folds, self.protocol.operating, self._verbose
        with StudyFolder(out, self._fingerprint(), verbose) as folder, self._store() as store:
            work = jobs.CohortWork(
                self.recipe,
                self._share(store),
                self.cohort.layout,
                folds,
                len(self._sites) > 1,
                operating,
            )
            named = [(f"fold-{n}", partial(work.study_fold, fold)) for n, fold in enumerate(folds)]
            done = folder.finish(jobs.CohortFold, named, "folds")
            n_shuffles = self.recipe["evaluation"].get("permutations", 0)
            shuffles = [(f"shuffle-{n}", partial(work.shuffle, n)) for n in range(n_shuffles)]
            outcome = CohortOutcome(
                self.recipe,
                self.cohort,
                self.test,
                self.protocol,
                done,
                folds.fit(replace(work, sources=self._extractors(store=store)).pipeline()),
                self._leave_sites_out(work, folder),
                self._recognise_sites(work, folder),
                folder.finish(NullScore, shuffles, "shuffled labels"),
            )
            extractors = list(_fitted_extractors(outcome.pipeline))
            if operating:
                decided = operating.fix(outcome.pipeline, outcome.validation)
                outcome = replace(outcome, pipeline=decided)
            if verbose:
                print("Writing the model and the report.", file=sys.stderr)
            with folder.results() as staging:
                _write_outputs(staging, outcome)
                write_report(staging, outcome, extractors, warning)
        for extractor in extractors:
            extractor.store = self._options["store"]
        return outcome

    @property
    def _verbose(self) -> bool:
        return self._options["verbose"]

    def _extractors(self, **changes: Any) -> Steps:
        options: Any = self._options | {"verbose": False} | changes
        return make_extractors(self.recipe.settings, self.cohort.layout, options)

    @contextmanager
    def _store(self) -> Iterator[str | Path]:
        """Lend a store if there is none, since the folds and the final model share one."""
        with TemporaryDirectory() as folder:
            yield self._options["store"] or folder

    def _share(self, store: str | Path) -> Steps:
        """Do once all the work that depends on no label."""
        X, sources = self.cohort.X, []
        for name, extractor in self._extractors(store=store, verbose=self._verbose):
            if extractor.learns:
                extractor.prepare(X)
                sources.append((name, extractor.set_params(verbose=False)))
            else:
                sources.append((name, jobs.extracted(extractor.fit(X), X)))
        return sources

    def _fingerprint(self) -> str:
        """Hash all that decides the folds' answers. More shuffles can be added later."""
        settings = self.recipe.change({"evaluation": {"permutations": 0}}).settings
        cohorts = [_contents(each) for each in filter(None, (self.cohort, self.test))]
        extractors = [extractor for _, extractor in self._extractors(store=None)]
        splits = self.protocol.folds.splits
        return identity(version("featurelab"), settings, extractors, cohorts, splits)

    def _leave_sites_out(self, work: jobs.CohortWork, folder: StudyFolder) -> Evaluation | None:
        evaluation = self.recipe["evaluation"]
        if evaluation["split"] == "site":
            return None
        try:
            folds = protocol.plan_splits(self.cohort, evaluation | {"split": "site"}).folds
            predict = replace(work, folds=folds).predict_fold
            named = [(f"site-{fold.number}", partial(predict, fold)) for fold in folds]
            return folds.gather(folder.finish(HeldOut, named, jobs.SITES_LEFT_OUT))
        except InputError:  # No sites, or ones that can't be left out; the report says so.
            return None

    def _recognise_sites(
        self, work: jobs.CohortWork, folder: StudyFolder
    ) -> jobs.SiteRecognition | None:
        if (sites := self.cohort.sites) is None:
            return None
        sizes = pd.Series(self.cohort.groups).groupby(sites).nunique()[self._sites]
        if len(large := sizes.index[sizes >= jobs.LEAST_AT_A_SITE]) < 2:
            return None
        job = partial(work.recognise_sites, np.isin(sites, large.tolist()))
        return folder.finish(jobs.SiteRecognition, [("site-recognition", job)])[0]


def _contents(cohort: Cohort) -> list[Any]:
    frame = cohort.X[SCANS].tolist(), cohort.X.drop(columns=SCANS).to_csv()
    about = cohort.target, cohort.groups, cohort.sites, cohort.positive
    return [*frame, *about, cohort.layout.as_dict()]


def _fitted_extractors(model: Any) -> Iterator[Any]:
    if isinstance(model, Extractor):
        yield model
    elif isinstance(model, BaseEstimator):
        for _, step, *_ in getattr(model, "transformers_", getattr(model, "steps", [])):
            yield from _fitted_extractors(step)


def _write_outputs(folder: Path, outcome: CohortOutcome) -> None:
    write_frame(folder / "results.csv", outcome.results)
    write_frame(folder / "predictions.csv", outcome.predictions())
    if (repeats := outcome.repeats())["repeat"].max() > 1:
        write_frame(folder / "repeats.csv", repeats)
    if (tested := outcome.test_predictions()) is not None:
        write_frame(folder / "test_predictions.csv", tested)
    # Not calibrated afterwards, so that the file answers as the Pipeline does.
    (folder / "model.onnx").write_bytes(model_content(outcome.pipeline, data=outcome.cohort))
    recipe = outcome.recipe.to_toml(outcome.cohort.layout.as_dict())
    (folder / "recipe.toml").write_text(recipe, encoding="utf-8")
