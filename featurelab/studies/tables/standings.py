"""A comparison's trials as tables: scores, ranks, wins, and what each method adds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from featurelab.evaluation.statistics import corrected_t_test, friedman, holm, stability, wilcoxon
from featurelab.studies.models import describe
from featurelab.studies.tables.methods import Method
from featurelab.studies.tables.trials import SearchRecord, Trial, TrialJob

_LEVEL = 0.05
_CURVE_POINTS = 50


class Entrant(NamedTuple):
    """What names one trial."""

    table: str
    method: str
    seed: int | None
    fold: int


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare_selectors` found. A score is held-out accuracy, or R² for a quantity.

    Attributes
    ----------
    credit : DataFrame
        For each method, what it `adds` to the better of the guide and random search, over all the
        tables, with an interval, a Holm-adjusted p-value and a `verdict`.
    summary : DataFrame
        One row a table and method: mean, spread, size, time, the search's own objective value,
        stability, and the Holm-adjusted p-value against that table's best method.
    folds : DataFrame
        One row a table, method, seed and fold.
    convergence : DataFrame
        Each search's mean best objective value on each table, as the subsets scored grow.
    settings : DataFrame
        Each method's objective, aids, limits and classifier.
    against : str
        The method that `versus` is about.
    versus : DataFrame
        The tables on which that method wins, ties and loses against each, and Wilcoxon's test.
    ranks : DataFrame or None
        With several tables, each method's mean rank and Holm-adjusted p-value against the first.
    friedman_p, critical_difference : float or None
        Friedman's test of those ranks, and the least gap between two that Nemenyi's accepts.
    """

    folds: pd.DataFrame
    summary: pd.DataFrame
    credit: pd.DataFrame
    convergence: pd.DataFrame
    settings: pd.DataFrame
    against: str
    versus: pd.DataFrame
    ranks: pd.DataFrame | None = None
    friedman_p: float | None = None
    critical_difference: float | None = None

    @property
    def grid(self) -> pd.DataFrame:
        """The mean scores, with a row for each table and a column for each method."""
        return _grid(self.summary)

    def __repr__(self) -> str:
        verdicts = (f"{row.method} {row.verdict}" for row in self.credit.itertuples())
        return f"<Comparison on {len(self.grid)} table(s): {'; '.join(verdicts)}>"


def summarise(
    entrants: Sequence[Entrant],
    jobs: Sequence[TrialJob],
    trials: Sequence[Trial],
    methods: Mapping[str, Method],
    against: str,
) -> Comparison:
    """Score each trial, and gather them all."""
    folds = pd.DataFrame(entrants).assign(
        score=[job.score(trial) for job, trial in zip(jobs, trials, strict=True)],
        n_features=[int(trial.support.sum()) for trial in trials],
        seconds=[trial.seconds for trial in trials],
        objective=[trial.search.objective if trial.search else "" for trial in trials],
        objective_value=[t.search.best_scores[-1] if t.search else np.nan for t in trials],
        n_evaluations=[trial.search.n_evaluations if trial.search else np.nan for trial in trials],
    )
    share = jobs[0].table.folds.test_share
    tables = [_table_summary(rows, trials, share) for _, rows in folds.groupby("table", sort=False)]
    summary = pd.concat(tables).reset_index()
    grid = _grid(summary)
    found = (
        folds,
        summary,
        _credit(folds, methods, share),
        _convergence(folds, trials),
        _settings(folds, jobs, methods),
        against,
        _versus(grid, against),
    )
    if len(grid) == 1:
        return Comparison(*found)
    test = friedman(grid)
    first = test.ranks.argmin()
    p_values = np.where(np.arange(grid.shape[1]) == first, np.nan, test.pairwise[first])
    ranks = pd.DataFrame({"method": grid.columns, "rank": test.ranks, "score": grid.mean().array})
    ranks = ranks.assign(p_against_first=p_values).sort_values("rank", kind="stable")
    return Comparison(*found, ranks.reset_index(drop=True), test.p_value, test.critical_difference)


def _grid(summary: pd.DataFrame) -> pd.DataFrame:
    return summary.set_index(["table", "method"])["score"].unstack(sort=False)


def _table_summary(rows: pd.DataFrame, trials: Sequence[Trial], share: float) -> pd.DataFrame:
    by_method = rows.groupby(["table", "method"], sort=False)
    means = ("n_features", "seconds", "objective_value", "n_evaluations")
    part = by_method.agg(
        score=("score", "mean"), sd=("score", "std"), **{name: (name, "mean") for name in means}
    )
    part["stability"] = [stability([trials[i].support for i in r.index]) for _, r in by_method]
    scores, best = np.array([r["score"] for _, r in by_method]), part["score"].argmax()
    others, p_values = np.delete(np.arange(len(part)), best), np.full(len(part), np.nan)
    p_values[others] = holm([corrected_t_test(scores[best] - scores[i], share)[3] for i in others])
    return part.assign(p_against_best=p_values)


def _credit(folds: pd.DataFrame, methods: Mapping[str, Method], share: float) -> pd.DataFrame:
    """Test each method against its controls. It must beat both, so the larger p-value counts."""
    scores = folds.pivot_table("score", ["seed", "fold"], "method", dropna=False)
    rows = []
    for name, method in methods.items():
        tests = {c: corrected_t_test(scores[name] - scores[c], share) for c in method.controls}
        if tests:
            control = min(tests, key=lambda each: tests[each][0])
            rows.append(
                (name, control, *tests[control][:3], max(test[3] for test in tests.values()))
            )
    credit = pd.DataFrame(rows, columns=["method", "control", "adds", "low", "high", "p_value"])
    credit["p_value"] = holm(credit["p_value"])
    shown = (credit["p_value"] < _LEVEL) & (credit["adds"] > 0)
    gains = credit["adds"].map(lambda gain: f"adds {100 * gain:.1f} points")
    return credit.assign(verdict=gains.where(shown, "adds nothing that can be shown"))


def _versus(grid: pd.DataFrame, against: str) -> pd.DataFrame:
    others = grid.columns.drop(against)
    tests = pd.DataFrame([asdict(wilcoxon(grid[against], grid[name])) for name in others])
    tests.insert(0, "method", others)
    return tests.assign(p_holm=holm(tests["p_value"]))


def _convergence(folds: pd.DataFrame, trials: Sequence[Trial]) -> pd.DataFrame:
    parts = []
    for (table, method), rows in folds.dropna(subset="n_evaluations").groupby(
        ["table", "method"], sort=False
    ):
        searches = [search for row in rows.index if (search := trials[row].search)]
        start = max(search.evaluations[0] for search in searches)
        stop = max(start, folds["n_evaluations"][folds["table"] == table].max())
        counts = np.unique(np.linspace(start, stop, _CURVE_POINTS).astype(int))
        values = np.mean([_best_after(search, counts) for search in searches], axis=0)
        columns = {"table": table, "method": method, "evaluations": counts}
        parts.append(pd.DataFrame(columns | {"objective_value": values}))
    return pd.concat(parts, ignore_index=True)


def _best_after(search: SearchRecord, counts: np.ndarray) -> np.ndarray:
    return search.best_scores[np.searchsorted(search.evaluations, counts, side="right") - 1]


def _settings(
    folds: pd.DataFrame, jobs: Sequence[TrialJob], methods: Mapping[str, Method]
) -> pd.DataFrame:
    models = {id(job.model): job.model for job in jobs}.values()
    rows, classifiers = [], ", ".join(dict.fromkeys(map(describe, models)))
    for name, method in methods.items():
        mine = folds[folds["method"] == name]
        given = {} if method.selector is None else method.selector.get_params()
        aids = {"True": "all", "False": "none"}.get(str(given.get("aids")), given.get("aids"))
        rows.append(
            {
                "method": name,
                "objective": ", ".join(filter(None, mine["objective"].unique())),
                "aids": aids if isinstance(aids, str | None) else ", ".join(aids),
                "max_features": given.get("max_features"),
                "max_evaluations": given.get("max_evaluations"),
                "classifier": classifiers,
            }
        )
    return pd.DataFrame(rows, dtype=object)
