"""`featurelab compare`: selectors x tables x seeds, on the same folds and budgets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from inspect import signature
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.tables.loading import Table
from featurelab.evaluation.statistics import corrected_t_test, friedman, holm, stability
from featurelab.selectors import SELECTORS
from featurelab.selectors.baselines import BASELINES, BaselineSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.comparison import write_comparison
from featurelab.studies.tables.trials import TableFolds, Trial, TrialJob, run_trials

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
        The data sets.
    selectors : mapping of name to selector, or names from `SELECTORS`, default=("qga", "de", "pso")
        The methods to compare.
    out : str or Path, default=None
        A folder for the report. Finished trials are kept there, so the same call resumes, and
        one with more selectors, tables or seeds runs only what is new.
    baselines : sequence of str, default=("random", "f_test", "mrmr", "l1", "trees")
        Methods of `BaselineSelector` to run beside them.
    max_features, max_evaluations : int, default=32 and 5000
        Set on every selector that leaves them at their defaults. One that sets its own keeps them.
    seeds : iterable of int, default=range(3)
        Each deals new folds.
    cv : int, default=5
        The number of folds.
    classifier : str or estimator, default=None
        What follows the selection; by default "cubic_svm", or ridge regression for a quantity.
    n_jobs : int, default=None
        Trials to run at once, through joblib; by default, one.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
    """
    methods = _methods(selectors, baselines)
    seeds = list(dict.fromkeys(seeds))
    if not tables or not seeds or len(methods) < 2:
        raise InputError("A comparison needs at least one table, one seed and two methods.")
    budget = {"max_features": max_features, "max_evaluations": max_evaluations}
    methods = {name: _within(budget, selector) for name, selector in methods.items()}
    labels, jobs = [], []
    for name, given in tables.items():
        table = _table_folds(name, given, cv, seeds)
        model = table.final_model(classifier)
        for (method, selector), fold in product(methods.items(), table.folds):
            seed = {"random_state": fold.seed} if "random_state" in selector.get_params() else {}
            labels.append((name, method, fold.seed, fold.number + 1))
            jobs.append(TrialJob(table, clone(selector).set_params(**seed), model, fold))
    fingerprint = identity("compare", budget, cv, version("featurelab"))
    with TemporaryDirectory() as spare, StudyFolder(out or spare, fingerprint, verbose) as folder:
        trials = run_trials(folder, jobs, "Comparing", n_jobs)
        folds = pd.DataFrame(labels, columns=["table", "method", "seed", "fold"])
        folds["score"] = [job.score(trial) for job, trial in zip(jobs, trials, strict=True)]
        comparison = _summarise(folds, trials)
        if out is not None:
            limits = {name: [s.get_params().get(k) for k in budget] for name, s in methods.items()}
            with folder.results() as staging:
                write_comparison(staging, comparison, budget, limits)
    return comparison


def _methods(selectors: Mapping[str, Any] | Sequence[str], baselines: Sequence[str]) -> dict:
    for name in baselines:
        check_choice("baseline", name, BASELINES)
    if not isinstance(selectors, Mapping):
        for name in selectors:
            check_choice("method", name, SELECTORS)
        selectors = {name: SELECTORS[name]() for name in selectors}
    if clash := selectors.keys() & set(baselines):
        raise InputError(f"{min(clash)!r} names both a selector and a baseline; rename yours.")
    return {**selectors, **{name: BaselineSelector(name) for name in baselines}}


def _within(budget: dict[str, int], selector: Any) -> Any:
    """Apply each limit that the selector has and leaves at its default."""
    given, usual = selector.get_params(), signature(type(selector)).parameters
    left = [name for name in budget if name in usual and given[name] == usual[name].default]
    return clone(selector).set_params(**{name: budget[name] for name in left})


def _table_folds(name: str, table: Any, cv: int, seeds: list[int]) -> TableFolds:
    X, y, *groups = (table.X, table.target, table.groups) if isinstance(table, Table) else table
    try:
        return TableFolds(X, y, groups[0] if groups else None, cv, seeds)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _summarise(folds: pd.DataFrame, trials: list[Trial]) -> Comparison:
    folds["n_features"] = [int(trial.support.sum()) for trial in trials]
    folds["seconds"] = [trial.seconds for trial in trials]
    parts = []
    for _, table in folds.groupby("table", sort=False):
        by_method = table.groupby(["table", "method"], sort=False)
        part = by_method.agg(
            score=("score", "mean"),
            sd=("score", "std"),
            n_features=("n_features", "mean"),
            seconds=("seconds", "mean"),
        )
        part["stability"] = [stability([trials[i].support for i in r.index]) for _, r in by_method]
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
