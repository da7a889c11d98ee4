"""`featurelab select`: how well a selector does on held-out rows, and then its final subset."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from featurelab.base.cache.keys import hash_values
from featurelab.base.groups.fitting import fit
from featurelab.base.groups.splits import Split
from featurelab.base.progress import progress_bar
from featurelab.base.spreadsheet import write_csv
from featurelab.datasets.tables.columns import some
from featurelab.datasets.tables.loading import Table
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.statistics import corrected_t_test, stability
from featurelab.evaluation.trials import Sample, final_model, for_fold, identity, run_trial
from featurelab.selectors import SearchSelector
from featurelab.selectors.baselines import BaselineSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.report.pages import Page, write_frame

_MAX_DENSE_CELLS = 2**29
_LISTED_FEATURES = 200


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
    """
    sample = Sample.of(table.X, table.target, table.groups)
    model, splits = final_model(sample, classifier), sample.splits(cv, seed)
    names = table.feature_names.tolist()
    fingerprint = hash_values(
        sample.fingerprint,
        names,
        identity(selector),
        identity(model),
        cv,
        seed,
        version("featurelab"),
    )
    with StudyFolder(out, fingerprint) as folder:
        with progress_bar("Selecting", len(splits) + 1, verbose) as advance:
            folds = []
            for number, split in enumerate(splits):
                folds.append(_run_fold(folder, number, selector, model, sample, split, seed))
                advance(1)
            everything = sample.filled(np.arange(len(sample.y)))
            final = fit(clone(selector), everything, sample.y, sample.groups)
            advance(1)

        supports = np.array([fold["selected"]["support"] for fold in folds])
        kept = final.get_support(indices=True)
        selected = pd.DataFrame(
            {
                "feature": table.feature_names[kept],
                "chosen_in_folds": supports.mean(axis=0)[kept],
                # The size of the smallest subset on the front that has this feature.
                "enters_at": final.front_["n_features"][final.front_["support"][:, kept].argmax(0)],
            }
        ).sort_values(["chosen_in_folds", "enters_at"], ascending=[False, True], kind="stable")
        notes = table.notes + _notes(sample, table, len(splits), "all features" in folds[0])
        found = Selection(
            _results(folds, sample, splits),
            selected,
            stability(supports),
            notes,
            Path(out) / "report.html",
        )
        with folder.results() as staging:
            _write(staging, found, final, sample, table, len(splits), type(model).__name__)
    return found


def _run_fold(
    folder: StudyFolder,
    number: int,
    selector: Any,
    model: Any,
    sample: Sample,
    split: Split,
    seed: int,
) -> dict[str, dict[str, Any]]:
    def trial(name: str, selector: Any) -> dict[str, Any]:
        if (done := folder.load(f"{number}-{name}")) is None:
            folder.save(f"{number}-{name}", done := run_trial(selector, model, sample, split))
        return done

    trials = {"selected": trial("selected", for_fold(selector, number))}
    size = int(trials["selected"]["support"].sum())
    if isinstance(sample.X, np.ndarray) or np.prod(sample.X.shape) <= _MAX_DENSE_CELLS:
        trials["all features"] = trial("all", None)
    trials["F-test"] = trial("f_test", BaselineSelector("f_test", size))
    trials["random"] = trial("random", for_fold(BaselineSelector("random", size, seed), number))
    return trials


def _results(folds: list[dict[str, Any]], sample: Sample, splits: list[Split]) -> pd.DataFrame:
    rows = []
    for stage in folds[0]:
        trials = [fold[stage] for fold in folds]
        predictions = [trial["predictions"] for trial in trials]
        held_out = Evaluation.of_folds(splits, sample.y, None, sample.classes, predictions)
        scores = np.array([trial["score"] for trial in trials])
        leads = [fold["selected"]["score"] for fold in folds] - scores
        p_value = np.nan if stage == "selected" else corrected_t_test(leads, 1 / len(splits))[3]
        row = {
            "stage": stage,
            "n_features": np.mean([trial["support"].sum() for trial in trials]),
            sample.metric: held_out.score,
            "sd": scores.std(ddof=1),
        }
        if sample.classes is not None:
            row["balanced_accuracy"] = held_out.balanced_accuracy
        rows.append(row | {"p_value": p_value})
    return pd.DataFrame(rows)


def _notes(sample: Sample, table: Table, n_folds: int, tried_all: bool) -> list[str]:
    notes = []
    if sample.classes is None:
        notes.append("The target is taken as a quantity, so scores are R², not accuracy.")
    else:
        counts = pd.Series(sample.groups).groupby(sample.y).nunique()
        if rare := counts.index[counts < n_folds].tolist():
            notes.append(
                f"Some folds can't test {some(list(map(str, rare)))}, with fewer than {n_folds} "
                "rows or groups each. Check those labels for typing errors."
            )
    if sample.n_copies:
        notes.append(f"{sample.n_copies:,} row(s) repeat another, and stay in its fold.")
    if table.groups is None:
        notes.append(
            "The rows have no groups. If several come from one patient, the scores are inflated; "
            "name that column with --groups."
        )
    if not tried_all:
        notes.append("All features were not scored, since the table is too large to make dense.")
    return notes


def _write(
    folder: Path,
    found: Selection,
    final: Any,
    sample: Sample,
    table: Table,
    n_folds: int,
    model: str,
) -> None:
    for name, frame in (("selected", found.selected), ("results", found.results)):
        write_frame(folder / f"{name}.csv", frame)
    front = zip(*(final.front_[key] for key in ("n_features", "score", "support")), strict=True)
    rows = (
        (size, score, name) for size, score, mask in front for name in table.feature_names[mask]
    )
    write_csv(folder / "front.csv", ["n_features", "search_score", "feature"], rows)

    page = Page(folder)
    shares = dict.fromkeys(["accuracy", "balanced_accuracy", "sd"], ".1%")
    page.table(
        "results",
        found.results,
        {"n_features": ",.0f"} | ({} if sample.classes is None else shares),
    )
    page.table("selected", found.selected.head(_LISTED_FEATURES), ".0%")
    with page.figure("convergence", height=2.8) as figure:
        axes = figure.add_subplot(xlabel="masks scored", ylabel="search score")
        axes.step(final.history_["evaluations"], final.history_["best_score"], where="post")
    with page.figure("front", height=2.8) as figure:
        axes = figure.add_subplot(xlabel="features", ylabel="search score", xscale="log")
        axes.plot(final.front_["n_features"], final.front_["score"], marker="o", markersize=3)
    page.write(
        "selection.html",
        found=found,
        score=found.results[sample.metric][0],
        regression=sample.classes is None,
        shape=sample.X.shape,
        final=final,
        selector=type(final).__name__,
        model=model,
        n_folds=n_folds,
        listed=_LISTED_FEATURES,
    )
