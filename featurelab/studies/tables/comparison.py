"""`featurelab compare`: selectors x tables x seeds, on the same folds and budgets."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.selectors.baselines import BASELINES, BaselineSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.comparison import write_comparison
from featurelab.studies.tables.methods import (
    ALL_FEATURES,
    Method,
    make_selector,
    method_name,
    with_controls,
    within,
)
from featurelab.studies.tables.standings import Comparison, Entrant, summarise
from featurelab.studies.tables.trials import AnyTable, TableFolds, TrialJob, run_trials

DEFAULT_METHODS = ("qga", "de", "pso")
DEFAULT_BASELINES = ("random", "f_test", "mrmr", "l1", "trees")


def compare_selectors(
    tables: Mapping[str, AnyTable],
    selectors: Mapping[str, Any] | Sequence[str] = DEFAULT_METHODS,
    out: str | Path | None = None,
    *,
    baselines: Sequence[str] = DEFAULT_BASELINES,
    against: str | None = None,
    max_features: int = 32,
    max_evaluations: int = 5000,
    seeds: Iterable[int] = range(3),
    cv: int = 5,
    classifier: Any = None,
    task: str = "auto",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Compare selectors by what a classifier then scores on held-out rows.

    Three controls always run beside them: the ranking that the searches start from ("guide"),
    random search with the same settings, and all features. A method is credited only with what it
    adds to the first two.

    Parameters
    ----------
    tables : mapping of name to Table, (X, y) or (X, y, groups)
        The data sets.
    selectors : mapping of name to selector or search, or list of str, default=("qga", "de", "pso")
        The methods to compare. A string is a name in `SELECTORS`, or "FILE.py:CLASS".
    out : str or Path, default=None
        A folder for the report. Finished trials are kept there, so the same call resumes, and
        one with more selectors, tables or seeds runs only what is new.
    baselines : sequence of str, default=("random", "f_test", "mrmr", "l1", "trees")
        Methods of `BaselineSelector` to run beside them.
    against : str, default=None
        The method whose wins, ties and losses are counted; by default, the first.
    max_features, max_evaluations : int, default=32 and 5000
        Set on every selector that leaves them at their defaults. One that sets its own keeps them.
    seeds : iterable of int, default=range(3)
        Each deals new folds, and seeds the selectors.
    cv : int, default=5
        The number of folds.
    classifier : str or estimator, default=None
        What follows the selection; by default "cubic_svm", or ridge regression for a quantity.
    task : {"auto", "classification", "regression"}, default="auto"
        By default, each table's own.
    n_jobs : int, default=None
        Trials to run at once, through joblib; by default, one.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    Comparison
        With `.credit`, `.summary`, `.grid`, `.versus`, `.ranks`, `.folds` and `.convergence`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.studies import compare_selectors
    >>> tables, small = {"wine": load_wine(return_X_y=True)}, {"seeds": [0], "cv": 3}
    >>> found = compare_selectors(tables, ["de"], baselines=[], max_evaluations=60, **small)
    >>> list(found.grid.columns)
    ['de', 'guide', 'random_search', 'all features']
    """
    budget = {"max_features": max_features, "max_evaluations": max_evaluations}
    methods, seeds = _methods(selectors, baselines, budget), list(dict.fromkeys(seeds))
    if not tables or not seeds or not selectors:
        raise InputError("A comparison needs at least one table, one seed and one method.")
    checked = {name: _table_folds(name, given, cv, seeds, task) for name, given in tables.items()}
    if all(table.fits_dense for table in checked.values()):
        methods[ALL_FEATURES] = Method(None)
    against = against or next(iter(methods))
    check_choice("method to compare against", against, methods)
    entrants, jobs = [], []
    for name, table in checked.items():
        model = table.final_model(classifier, "cubic_svm")
        for (label, method), fold in product(methods.items(), table.folds):
            entrants.append(Entrant(name, label, fold.seed, fold.number + 1))
            jobs.append(TrialJob(table, _for_fold(method.selector, table, fold.seed), model, fold))
    fingerprint = identity("compare", budget, cv, version("featurelab"))
    with TemporaryDirectory() as spare, StudyFolder(out or spare, fingerprint, verbose) as folder:
        trials = run_trials(folder, jobs, "Comparing", n_jobs)
        comparison = summarise(entrants, jobs, trials, methods, against)
        if out is not None:
            with folder.results() as staging:
                write_comparison(staging, comparison, budget)
    return comparison


def _methods(
    selectors: Mapping[str, Any] | Sequence[str], baselines: Sequence[str], budget: dict[str, int]
) -> dict[str, Method]:
    if not isinstance(selectors, Mapping):
        selectors = {method_name(source): source for source in selectors}
    made = {name: within(budget, make_selector(source)) for name, source in selectors.items()}
    methods = with_controls(made, budget)
    if clash := methods.keys() & {*baselines, ALL_FEATURES}:
        raise InputError(f"{min(clash)!r} names both a selector and a baseline; rename yours.")
    for name in baselines:
        check_choice("baseline", name, BASELINES)
        methods[name] = Method(within(budget, BaselineSelector(name)))
    return methods


def _for_fold(selector: Any, table: TableFolds, seed: int | None) -> Any:
    if selector is None:
        return None
    seeded = {"random_state": seed} if "random_state" in selector.get_params() else {}
    return table.for_columns(selector).set_params(**seeded)


def _table_folds(name: str, table: AnyTable, cv: int, seeds: list[int], task: str) -> TableFolds:
    try:
        return TableFolds(table, cv, seeds, task)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
