"""A cohort study's report. It gets shared, so it holds no scan, file name or patient id."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from featurelab.base.notes import Caution, Exclusion, Note
from featurelab.base.pipelines import Steps, nested_estimators
from featurelab.datasets.cohorts.cohort import SCANS, Cohort
from featurelab.export.metadata import SITE
from featurelab.studies.cohorts import jobs
from featurelab.studies.cohorts.outcome import CohortOutcome
from featurelab.studies.cohorts.protocol import with_sites
from featurelab.studies.report import figures
from featurelab.studies.report.cohort import cohort_table, exclusion_table
from featurelab.studies.report.pages import Page
from featurelab.studies.report.scores import Scores
from featurelab.studies.run.outcome import NetworkFacts

_MOST_CATEGORIES = 12


def write_report(folder: Path, outcome: CohortOutcome, extractors: list[Any], warning: str) -> None:
    """Write `report.html` with its figures and tables. `extractors` are the final model's."""
    cohort, test = outcome.cohort, outcome.test
    # A test side that came from the same load has the same notes.
    further = test.notes if test and test.notes is not cohort.notes else []
    notes = [note for note in (*cohort.notes, *further) if isinstance(note, Note)]
    views = {"blind set": outcome.blind, "held-out patients": outcome.validation}
    networks = (each.provenance() for each in extractors if hasattr(each, "backbone"))
    Page(folder).write(
        "patients.html",
        outcome=outcome,
        recipe=outcome.recipe,
        layout=cohort.layout,
        warning=warning,
        scores=Scores({name: view for name, view in views.items() if view}, outcome.positive),
        rows=outcome.results.set_index("model").to_dict("index"),
        names=jobs,
        cautions=_public(note for note in notes if isinstance(note, Caution)),
        notes=_public(note for note in notes if not isinstance(note, Caution | Exclusion)),
        cohort=cohort_table(cohort.target, cohort.groups, cohort.task, "Cases"),
        exclusions=exclusion_table(notes),
        characteristics=characteristics(cohort, test),
        credits=_credits(outcome),
        networks=[NetworkFacts.of(provenance) for provenance in networks],
        steps=_steps(outcome),
        draw=figures,
        draw_models=_draw_models,
    )


def characteristics(cohort: Cohort, test: Cohort | None = None) -> pd.DataFrame:
    """Describe the covariates, sites and gaps: for all patients, by class, and in a blind set."""
    facts = _facts([cohort, test] if test else [cohort])
    studied = facts[: len(cohort)]
    parts = [("All", studied)]
    if cohort.task == "classification":
        parts += [(label, studied[cohort.target == label]) for label in np.unique(cohort.target)]
    if test:
        parts.append(("Blind set", facts[len(cohort) :]))
    rows = [["Patients", *(f"{len(part):,}" for _, part in parts)]]
    for name, values in facts.items():
        columns = [part[name] for _, part in parts]
        if values.dtype.kind == "f":
            rows.append([f"{name}, median (quartiles)", *map(_quartiles, columns)])
        elif values.dtype.kind == "b":
            rows.append([name, *map(_count, columns)])
        else:
            counts = values.value_counts()
            # A category of one patient may be a name or a date.
            shown = sorted(counts.index[counts > 1][:_MOST_CATEGORIES])
            rows += [[f"{name}: {c}", *(_count(each == c) for each in columns)] for c in shown]
            if len(shown) < len(counts):
                others = (_count(each.notna() & ~each.isin(shown)) for each in columns)
                rows.append([f"{name}: others", *others])
        if values.isna().any():
            rows.append([f"{name}: missing", *(_count(each.isna()) for each in columns)])
    return pd.DataFrame(rows, columns=["Characteristic", *(title for title, _ in parts)])


def _facts(cohorts: list[Cohort]) -> pd.DataFrame:
    facts = pd.concat(map(with_sites, cohorts), ignore_index=True)
    lacking = [each.missing() for each in facts.pop(SCANS)]
    if facts[SITE].isna().all():
        del facts[SITE]
    for what in sorted({what for each in lacking for what in each}):
        facts[f"Lacks the {what}"] = [what in each for each in lacking]
    return facts.rename(columns={} if "Site" in facts else {SITE: "Site"})


def _count(matches: pd.Series) -> str:
    return f"{matches.sum():,} ({matches.mean():.0%})"


def _quartiles(values: pd.Series) -> str:
    quartiles = values.quantile([0.5, 0.25, 0.75])
    return "{:.4g} ({:.4g} to {:.4g})".format(*quartiles) if values.notna().any() else ""


def _public(notes: Iterable[Note]) -> list[str]:
    return list(dict.fromkeys(note.public for note in notes))


def _credits(outcome: CohortOutcome) -> pd.DataFrame:
    """Return each sequence's score alone, and what it adds to the other image features."""
    results, rows = outcome.results.set_index("model"), []
    for sequence in outcome.sequences:
        alone, without = (results.loc[name(sequence)] for name in (jobs.alone, jobs.without))
        gains = -without[["difference", "difference_high", "difference_low"]] + 0.0
        rows.append(
            {
                "Sequence": sequence,
                "Features": alone["n_features"],
                "Alone": "{:.3f} ({:.3f} to {:.3f})".format(
                    *alone[[outcome.metric, "low", "high"]]
                ),
                "Adds to the others": "{:+.3f} ({:+.3f} to {:+.3f})".format(*gains),
                "p_value": without["p_value"],
            }
        )
    return pd.DataFrame(rows)


def _steps(outcome: CohortOutcome) -> Steps:
    """Return the pipeline's steps that aren't mere containers."""
    steps = nested_estimators(outcome.recipe.pipeline(cohort=outcome.cohort))
    containers = {"steps", "transformers", "transformer_list"}
    return [(type(step).__name__, step) for step in steps if not containers & vars(step).keys()]


def _draw_models(figure: Figure, outcome: CohortOutcome) -> None:
    """Draw each model's score with its interval."""
    results = outcome.results.iloc[::-1]
    figure.set_size_inches(6.4, 0.8 + 0.26 * len(results))
    axes, places = figure.subplots(), np.arange(len(results))
    colours = np.where(results["recommended"], "C1", "C0").tolist()
    axes.hlines(places, results["low"], results["high"], colours)
    axes.scatter(results[outcome.metric], places, c=colours, s=20)
    axes.axvline(outcome.chance, linestyle=":", color="grey")
    axes.set_yticks(places, [" ".join(map(figures.short, m.split())) for m in results["model"]])
    axes.set_xlabel("R²" if outcome.classes is None else "ROC AUC")
