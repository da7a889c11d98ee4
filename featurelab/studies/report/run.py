"""A run's report. It gets shared, so it holds no file name, path or patient id."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.evaluation.metrics import by_patient, metrics_table
from featurelab.evaluation.results import Evaluation
from featurelab.studies.report import figures
from featurelab.studies.report.pages import Page
from featurelab.studies.run.jobs import N_MISTAKES
from featurelab.studies.run.outcome import Outcome

_WIDTH = 9.2
_DIFFERENCES = ("difference", "difference_low", "difference_high")
_FORMATS = {
    **dict.fromkeys(("accuracy", "balanced_accuracy"), ".1%"),
    **dict.fromkeys(_DIFFERENCES, "+.1%"),
    **dict.fromkeys(("predict_us", "classifier_us", "speedup"), ",.1f"),
    **dict.fromkeys(("single_us", "file_to_label_us"), ",.0f"),
}
_LEFT_TO_THE_CSV = ["predict_us_low", "predict_us_high", "p_value", "recommended"]


def write_report(
    folder: Path, outcome: Outcome, positive: str | None, pictures: bool, warning: str
) -> Path:
    """Write `report.html`, with its figures and tables beside it."""
    page, results = Page(folder), outcome.results
    views = _views(outcome)
    scores = {name: metrics_table(result, positive) for name, result in views.items()}
    overall = {n: own[own["class"].isna()].set_index("metric") for n, own in scores.items()}
    lead = next(iter(views))
    by_class = scores[lead].dropna(subset="class")

    page.table("metrics", pd.DataFrame(map(_intervals, overall.values()), overall).T.reset_index())
    cells = by_class.assign(cell=_intervals(by_class)).set_index(["metric", "class"])["cell"]
    page.table("classes", cells.unstack(sort=False).reset_index(allow_duplicates=True))
    page.table("results", results.drop(columns=_LEFT_TO_THE_CSV), _FORMATS)
    comparisons = outcome.comparisons()
    for number, table in enumerate(comparisons.values(), 1):
        page.table(f"comparison_{number}", table, _FORMATS)
    _draw(page, outcome, views, by_class.pivot(index="class", columns="metric", values="value"))
    if pictures and (mistakes := _mistakes(outcome)):
        with page.figure("mistakes", _WIDTH, 3.9) as figure:
            figures.draw_pictures(figure, mistakes, N_MISTAKES)

    return page.write(
        "run.html",
        outcome=outcome,
        recipe=outcome.recipe,
        audit=outcome.audit,
        lead=lead,
        overall={name: own.to_dict("index") for name, own in overall.items()},
        n_groups=len(set(outcome.headline.groups)),
        n_patients=len(set(views["patients"].rows)) if "patients" in views else 0,
        positive=positive,
        chosen=results[results["recommended"]].iloc[0].to_dict(),
        controls=_controls(outcome),
        comparisons=list(comparisons),
        majority=pd.Series(outcome.headline.truth).value_counts(normalize=True).max(),
        pictures=pictures,
        warning=warning,
    )


def _views(outcome: Outcome) -> dict[str, Evaluation]:
    """Name each way of scoring the recommended pipeline. The headline's is first."""
    source = outcome.test if outcome.blind else outcome.data
    patients = None if source is None else source.patients
    views = {
        "blind set": outcome.blind,
        "groups kept together": outcome.grouped,
        "patients": None if patients is None else by_patient(outcome.headline, patients),
        "split by image": outcome.by_image,
    }
    return {name: result for name, result in views.items() if result}


def _intervals(scores: pd.DataFrame) -> pd.Series:
    text = scores.apply("{0[value]:.3f} ({0[low]:.3f} to {0[high]:.3f})".format, axis=1)
    return text.where(scores["value"].notna(), "undefined")


def _controls(outcome: Outcome) -> list[dict[Any, Any]]:
    """Return the recommended classifier's rows on all features and on each control."""
    results = outcome.results
    stages = ["all", *outcome.recipe["selection"].get("controls", [])]
    same = results["classifier"].isin(results["classifier"][results["recommended"]])
    return results[same & results["stage"].isin(stages) & ~results["recommended"]].to_dict(
        "records"
    )


def _draw(page: Page, outcome: Outcome, views: dict[str, Evaluation], areas: pd.DataFrame) -> None:
    results = outcome.results
    width = min(_WIDTH, 2.4 + 0.8 * results["classifier"].nunique())
    with page.figure("stages", width, 1.1 + 0.32 * results["stage"].nunique()) as figure:
        figures.draw_stages(figure, results)
    shown = {name: views[name] for name in (next(iter(views)), "patients") if name in views}
    side = min(_WIDTH, 2.2 + 0.35 * len(outcome.classes))
    with page.figure("confusion", 1.25 * side * len(shown), side) as figure:
        figures.draw_confusions(figure, shown)
    with page.figure("curves", _WIDTH, 3.6) as figure:
        figures.draw_curves(figure, outcome.headline, areas)
    if methods := outcome.recipe["selection"].get("methods"):
        with page.figure("searches", min(_WIDTH, 4.6 * len(methods)), 2.8) as figure:
            figures.draw_searches(figure, outcome.folds, methods)
    if outcome.recipe.trains:
        with page.figure("losses", 4.6, 2.8) as figure:
            figures.draw_losses(figure, outcome.folds)
    with page.figure("latency", _WIDTH, 3.6) as figure:
        figures.draw_latency(figure, results)


def _mistakes(outcome: Outcome) -> list[tuple[str, NDArray]]:
    """Caption the most confident mistakes, naming each by its line in `predictions.csv`."""
    held_out, found = outcome.grouped, {}
    for number, fold in enumerate(outcome.folds):
        parts = (fold.get(f"mistake_{key}", ()) for key in ("rows", "shares", "maps", "pictures"))
        for row, shares, kind, picture in zip(*parts, strict=True):
            line = 2 + np.flatnonzero((held_out.rows == row) & (held_out.folds == number))[0]
            true, said = outcome.data.target[row], outcome.classes[shares.argmax()]
            caption = f"line {line}" + ("" if kind == "gradcam" else f" ({kind} map)")
            caption += f"\nis {figures.short(true)}\nsaid {figures.short(said)}, {shares.max():.2f}"
            found[row] = shares.max(), caption, picture
    return [own[1:] for own in sorted(found.values(), key=lambda own: -own[0])[:N_MISTAKES]]
