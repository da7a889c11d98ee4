"""A run's report. It gets shared, so it holds no file name, path or patient id."""

from dataclasses import dataclass
from functools import cached_property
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


def write_report(
    folder: Path, outcome: Outcome, positive: str | None, pictures: bool, warning: str
) -> Path:
    """Write `report.html`, with its figures and tables beside it."""
    summary = Summary(outcome, positive)
    about = {"outcome": outcome, "recipe": outcome.recipe, "audit": outcome.audit}
    return Page(folder).write(
        "run.html", summary=summary, draw=figures, pictures=pictures, warning=warning, **about
    )


@dataclass(frozen=True)
class Summary:
    """What the sections of the report show, each worked out when a template first asks."""

    outcome: Outcome
    positive: str | None

    @cached_property
    def views(self) -> dict[str, Evaluation]:
        """Each way of scoring the recommended pipeline, by name. The headline's is first."""
        outcome = self.outcome
        patients = (outcome.test if outcome.test and outcome.blind else outcome.data).patients
        views = {
            "blind set": outcome.blind,
            "groups kept together": outcome.grouped,
            "patients": None if patients is None else by_patient(outcome.headline, patients),
            "split by image": outcome.by_image,
        }
        return {name: result for name, result in views.items() if result}

    @property
    def lead(self) -> str:
        """The name of the headline's view."""
        return next(iter(self.views))

    @cached_property
    def _scores(self) -> dict[str, pd.DataFrame]:
        return {name: metrics_table(result, self.positive) for name, result in self.views.items()}

    @cached_property
    def overall(self) -> dict[str, pd.DataFrame]:
        """Each view's metrics over all classes."""
        return {k: v[v["class"].isna()].set_index("metric") for k, v in self._scores.items()}

    @property
    def metrics(self) -> pd.DataFrame:
        """Those with their intervals, a column a view."""
        columns = {name: _intervals(scores) for name, scores in self.overall.items()}
        return pd.DataFrame(columns.values(), list(columns)).T.reset_index()

    @property
    def by_class(self) -> pd.DataFrame:
        """The headline's metrics for each class, with `cell` as text."""
        scores = self._scores[self.lead].dropna(subset="class")
        return scores.assign(cell=_intervals(scores))

    @property
    def chosen(self) -> dict[Any, Any]:
        """The recommended pipeline's row of the results."""
        return self.outcome.results.query("recommended").iloc[0].to_dict()

    @property
    def controls(self) -> list[dict[Any, Any]]:
        """The recommended classifier's rows on all features and on each control."""
        results = self.outcome.results
        stages = ["all", *self.outcome.recipe["selection"].get("controls", [])]
        same = results["classifier"] == self.chosen["classifier"]
        wanted = same & results["stage"].isin(stages) & ~results["recommended"]
        return results[wanted].to_dict("records")

    @property
    def majority(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return pd.Series(self.outcome.headline.truth).value_counts(normalize=True).max()

    @property
    def mistakes(self) -> list[tuple[str, NDArray]]:
        """The most confident mistakes, each named by its line in `predictions.csv`."""
        outcome, held_out, found = self.outcome, self.outcome.grouped, {}
        for number, fold in enumerate(outcome.folds):
            for row, shares, method, picture in zip(*vars(fold.mistakes).values(), strict=True):
                line = 2 + np.flatnonzero((held_out.rows == row) & (held_out.folds == number))[0]
                true, said = map(
                    figures.short, (outcome.data.target[row], outcome.classes[shares.argmax()])
                )
                caption = f"line {line}" + ("" if method == "gradcam" else f" ({method} map)")
                found[row] = (
                    shares.max(),
                    f"{caption}\nis {true}\nsaid {said}, {shares.max():.2f}",
                    picture,
                )
        return [item[1:] for item in sorted(found.values(), key=lambda item: -item[0])[:N_MISTAKES]]


def _intervals(scores: pd.DataFrame) -> pd.Series:
    text = scores.apply("{0[value]:.3f} ({0[low]:.3f} to {0[high]:.3f})".format, axis=1)
    return text.where(scores["value"].notna(), "undefined")
