"""`featurelab select`: how well a selector does on held-out rows, and then its final subset."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.base import clone

from featurelab.base.cache.keys import identity
from featurelab.base.spreadsheet import write_csv
from featurelab.datasets.tables.columns import some
from featurelab.datasets.tables.loading import Table
from featurelab.evaluation.controls import control
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.statistics import corrected_t_test, stability
from featurelab.selectors import SearchSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.pages import Page, write_frame
from featurelab.studies.tables.trials import TableFolds, Trial, TrialJob, run_trials

_MAX_DENSE_CELLS = 2**29


@dataclass(frozen=True)
class Selection:
    """What `select_features` found.

    Attributes
    ----------
    results : DataFrame
        Held-out scores of the selector, of all features and of the controls.
    selected : DataFrame
        The subset chosen on all rows, with the share of the folds that chose each feature.
    stability : float
    notes : list of str
    report : Path
    """

    results: pd.DataFrame
    selected: pd.DataFrame
    stability: float
    notes: list[str]
    report: Path


def select_features(
    table: Table,
    selector: SearchSelector,
    out: str | Path,
    *,
    classifier: Any = None,
    cv: int = 5,
    seed: int = 0,
    verbose: bool = False,
) -> Selection:
    """Score a selector by nested cross-validation, fit it on all rows, and write a report.

    Finished folds are kept in `out`, so the same call resumes after an interruption.

    Parameters
    ----------
    table : Table
        From `load_table`.
    selector : SearchSelector
        It is left unfitted.
    out : str or Path
        A new or empty folder, or that of this same study.
    classifier : str or estimator, default=None
        What follows the selection; by default "cubic_svm", or ridge regression for a quantity.
    cv : int, default=5
        The number of folds.
    seed : int, default=0
        Deals the folds.
    verbose : bool, default=False
        Show progress bars.

    Returns
    -------
    Selection
    """
    checked = TableFolds(table.X, table.target, table.groups, cv, [seed])
    model, folds, selector = checked.final_model(classifier), checked.folds, clone(selector)
    about = checked.key, table.feature_names, selector, model, cv, seed, version("featurelab")
    with StudyFolder(out, identity(*about), verbose) as folder:

        def trials(title: str, selectors: list[Any]) -> list[Trial]:
            jobs = [TrialJob(checked, s, model, f) for s, f in zip(selectors, folds, strict=True)]
            return run_trials(folder, jobs, title)

        stages = {"selected": trials("Selecting", [selector] * len(folds))}
        supports = np.array([trial.support for trial in stages["selected"]])
        if isinstance(folds.X, np.ndarray) or np.prod(folds.X.shape) <= _MAX_DENSE_CELLS:
            stages["all features"] = trials("All features", [None] * len(folds))
        for name, method in (("F-test", "f_test"), ("random", "random")):
            stages[name] = trials(name, [control(method, int(s.sum()), seed) for s in supports])
        final = checked.fit_selector(selector)["select"]
        kept = final.get_support(indices=True)
        selected = pd.DataFrame(
            {
                "feature": table.feature_names[kept],
                "chosen_in_folds": supports.mean(axis=0)[kept],
                # The size of the smallest subset on the front that has this feature.
                "enters_at": final.front_["n_features"][final.front_["support"][:, kept].argmax(0)],
            }
        ).sort_values(["chosen_in_folds", "enters_at"], ascending=[False, True], kind="stable")
        notes = table.notes + _notes(checked, table, "all features" in stages)
        results, report = _results(stages, folds), Path(out) / "report.html"
        found = Selection(results, selected, stability(supports), notes, report)
        with folder.results() as staging:
            _write(staging, found, final, folds, table, type(model).__name__)
    return found


def _results(stages: dict[str, list[Trial]], folds: Folds) -> pd.DataFrame:
    held_out = {name: folds.gather([t.held_out for t in each]) for name, each in stages.items()}
    rows = []
    for stage, result in held_out.items():
        leads = held_out["selected"].fold_scores - result.fold_scores
        p_value = np.nan if stage == "selected" else corrected_t_test(leads, folds.test_share)[3]
        row = {
            "stage": stage,
            "n_features": np.mean([trial.support.sum() for trial in stages[stage]]),
            "r2" if folds.classes is None else "accuracy": result.score,
            "sd": result.fold_scores.std(ddof=1),
        }
        if folds.classes is not None:
            row["balanced_accuracy"] = result.balanced_accuracy
        rows.append(row | {"p_value": p_value})
    return pd.DataFrame(rows)


def _notes(checked: TableFolds, table: Table, tried_all: bool) -> list[str]:
    notes, folds, n_folds = [], checked.folds, len(checked.folds)
    if folds.classes is None:
        notes.append("The target is taken as a quantity, so scores are R², not accuracy.")
    else:
        counts = pd.Series(folds.groups).groupby(folds.y).nunique()
        if rare := counts.index[counts < n_folds].tolist():
            notes.append(
                f"Some folds can't test {some(list(map(str, rare)))}, with fewer than {n_folds} "
                "rows or groups each. Check those labels for typing errors."
            )
    if checked.n_copies:
        notes.append(f"{checked.n_copies:,} row(s) repeat another, and stay in its fold.")
    if table.groups is None:
        notes.append(
            "The rows have no groups. If several come from one patient, the scores are inflated; "
            "name that column with --groups."
        )
    if not tried_all:
        notes.append("All features were not scored, since the table is too large to make dense.")
    return notes


def _write(
    folder: Path, found: Selection, final: Any, folds: Folds, table: Table, model: str
) -> None:
    for name, frame in (("selected", found.selected), ("results", found.results)):
        write_frame(folder / f"{name}.csv", frame)
    front = zip(*(final.front_[key] for key in ("n_features", "score", "support")), strict=True)
    rows = (
        (size, score, name) for size, score, mask in front for name in table.feature_names[mask]
    )
    write_csv(folder / "front.csv", ["n_features", "search_score", "feature"], rows)

    Page(folder).write(
        "selection.html",
        found=found,
        folds=folds,
        final=final,
        selector=type(final).__name__,
        model=model,
        draw_convergence=_draw_convergence,
        draw_front=_draw_front,
    )


def _draw_convergence(figure: Figure, selector: SearchSelector) -> None:
    figure.set_size_inches(6.4, 2.8)
    axes = figure.add_subplot(xlabel="masks scored", ylabel="search score")
    axes.step(selector.history_["evaluations"], selector.history_["best_score"], where="post")


def _draw_front(figure: Figure, selector: SearchSelector) -> None:
    figure.set_size_inches(6.4, 2.8)
    axes = figure.add_subplot(xlabel="features", ylabel="search score", xscale="log")
    axes.plot(selector.front_["n_features"], selector.front_["score"], marker="o", markersize=3)
