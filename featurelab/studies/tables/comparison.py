"""`featurelab compare`: selectors x tables x seeds, on the same folds and budgets."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from featurelab.base.cache.keys import hash_values
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.datasets.tables.loading import Table
from featurelab.evaluation.spreading import spread
from featurelab.evaluation.statistics import corrected_t_test, friedman, holm, stability
from featurelab.evaluation.trials import Sample, final_model, for_fold, identity, run_trial
from featurelab.selectors import SELECTORS
from featurelab.selectors.baselines import BASELINES, BaselineSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.comparison import write_comparison

DEFAULT_METHODS = ("qga", "de", "pso")
DEFAULT_BASELINES = ("random", "f_test", "mrmr", "l1", "trees")


@dataclass(frozen=True)
class Comparison:
    """What `compare_selectors` found. A score is held-out accuracy, or R² for a quantity.

    Attributes
    ----------
    folds : DataFrame
        One row a table, method, seed and fold.
    summary : DataFrame
        One row a table and method: mean, spread, size, time, stability, and the Holm-adjusted
        p-value of the corrected resampled t-test against that table's best method.
    ranks : DataFrame or None
        With several tables, each method's mean rank and Holm-adjusted p-value against the first.
    friedman_p, critical_difference : float or None
    """

    folds: pd.DataFrame
    summary: pd.DataFrame
    ranks: pd.DataFrame | None = None
    friedman_p: float | None = None
    critical_difference: float | None = None


def compare_selectors(
    tables: Mapping[str, Any],
    selectors: Mapping[str, Any] | Sequence[str] = DEFAULT_METHODS,
    out: str | Path | None = None,
    *,
    baselines: Sequence[str] = DEFAULT_BASELINES,
    max_features: int = 32,
    max_evaluations: int = 5000,
    seeds: Iterable[int] = range(3),
    cv: int = 5,
    classifier: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Compare selectors by what a classifier then scores on held-out rows.

    Parameters
    ----------
    tables : mapping of name to Table, (X, y) or (X, y, groups)
    selectors : mapping of name to selector, or names from `SELECTORS`
    out : str or Path, optional
        A folder for the report. Finished trials are kept there, so the same call resumes, and
        one with more selectors, tables or seeds runs only what is new.
    baselines : names from `BASELINES`
    max_features, max_evaluations : int
        Set on every selector that has them, as is a seed for each fold.
    seeds : iterable of int
        Each deals new folds.
    cv : int
    classifier : str or estimator, optional
        By default "cubic_svm", or ridge regression for a quantity.
    n_jobs : int, optional
        Trials to run at once, through joblib.
    """
    methods = _methods(selectors, baselines)
    samples = {name: _sample(name, table) for name, table in tables.items()}
    seeds = list(dict.fromkeys(seeds))
    if not samples or not seeds or len(methods) < 2:
        raise InputError("A comparison needs at least one table, one seed and two methods.")
    budget = {"max_features": max_features, "max_evaluations": max_evaluations}

    labels, keys, jobs = [], [], []
    for name, sample in samples.items():
        model, content = final_model(sample, classifier), sample.fingerprint
        splits = {seed: sample.splits(cv, seed) for seed in seeds}
        for seed, (method, selector) in product(seeds, methods.items()):
            wanted = budget | {"random_state": seed}
            selector = clone(selector)
            selector.set_params(**{k: wanted[k] for k in wanted.keys() & selector.get_params()})
            settings = identity(selector), identity(model)
            for fold, split in enumerate(splits[seed]):
                labels.append({"table": name, "method": method, "seed": seed, "fold": fold + 1})
                keys.append(hash_values(content, *settings, seed, fold))
                jobs.append(partial(run_trial, for_fold(selector, fold), model, sample, split))

    fingerprint = hash_values("compare", budget, cv, version("featurelab"))
    with ExitStack() as stack:
        path = stack.enter_context(TemporaryDirectory()) if out is None else out
        folder = stack.enter_context(StudyFolder(path, fingerprint))
        trials: list[Any] = [folder.load(key) for key in keys]
        due = [number for number, trial in enumerate(trials) if trial is None]
        with progress_bar("Comparing", len(due), verbose) as advance:
            for turn, trial in spread((jobs[number] for number in due), n_jobs):
                folder.save(keys[due[turn]], trial)
                trials[due[turn]] = trial
                advance(1)
        comparison = _summarise(pd.DataFrame(labels), trials)
        if out is not None:
            with folder.results() as staging:
                write_comparison(staging, comparison, max_features, max_evaluations)
    return comparison


def _methods(selectors: Mapping[str, Any] | Sequence[str], baselines: Sequence[str]) -> dict:
    for names, known in ((selectors, SELECTORS), (baselines, BASELINES)):
        if not isinstance(names, Mapping) and (unknown := set(names) - set(known)):
            raise InputError(f"There is no method {min(unknown)!r} among: {', '.join(known)}.")
    if not isinstance(selectors, Mapping):
        selectors = {name: SELECTORS[name]() for name in selectors}
    if clash := selectors.keys() & set(baselines):
        raise InputError(f"{min(clash)!r} names both a selector and a baseline; rename yours.")
    return {**selectors, **{name: BaselineSelector(name) for name in baselines}}


def _sample(name: str, table: Any) -> Sample:
    parts = (table.X, table.target, table.groups) if isinstance(table, Table) else table
    try:
        return Sample.of(*parts)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _summarise(folds: pd.DataFrame, trials: list[dict[str, Any]]) -> Comparison:
    folds["score"] = [float(trial["score"]) for trial in trials]
    folds["n_features"] = [int(trial["support"].sum()) for trial in trials]
    folds["seconds"] = [float(trial["seconds"]) for trial in trials]
    parts = []
    for _, table in folds.groupby("table", sort=False):
        by_method = table.groupby(["table", "method"], sort=False)
        part = by_method.agg(
            score=("score", "mean"),
            sd=("score", "std"),
            n_features=("n_features", "mean"),
            seconds=("seconds", "mean"),
        )
        part["stability"] = [
            stability([trials[i]["support"] for i in r.index]) for _, r in by_method
        ]
        scores = np.array([rows["score"] for _, rows in by_method])
        best = part["score"].argmax()
        others = np.delete(np.arange(len(part)), best)
        p_values = np.full(len(part), np.nan)
        p_values[others] = holm(
            [corrected_t_test(scores[best] - scores[i], 1 / table["fold"].max())[3] for i in others]
        )
        parts.append(part.assign(p_against_best=p_values))
    summary = pd.concat(parts).reset_index()
    if len(parts) == 1:
        return Comparison(folds, summary)

    means = np.array([part["score"] for part in parts])
    test = friedman(means)
    first = test.ranks.argmin()
    ranks = pd.DataFrame(
        {
            "method": summary["method"].unique(),
            "rank": test.ranks,
            "score": means.mean(axis=0),
            "p_against_first": np.where(
                np.arange(len(test.ranks)) == first, np.nan, test.pairwise[first]
            ),
        }
    ).sort_values("rank", kind="stable", ignore_index=True)
    return Comparison(folds, summary, ranks, test.p_value, test.critical_difference)
