"""A run's two pages. The report gets shared, so it holds no scan, file name or patient id."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.notes import Caution, Note
from featurelab.base.pipelines import Steps, fused_parts
from featurelab.studies.report import figures
from featurelab.studies.report.cohort import cohort_table, exclusion_table
from featurelab.studies.report.pages import Page
from featurelab.studies.report.scores import Scores
from featurelab.studies.run.heat import N_EXAMPLES, HeatMaps, take_turns
from featurelab.studies.run.outcome import Outcome
from featurelab.studies.run.stages import AVERAGED

_LARGE_GAP = 0.05


def write_report(
    folder: Path, outcome: Outcome, positive: str | None, pictures: bool, warning: str
) -> None:
    """Write `report.html` with its figures and tables, and with `pictures`, `private.html`."""
    page, summary = Page(folder), Summary(outcome, positive)
    pictures = pictures and bool(summary.heat)
    context: dict[str, Any] = {"outcome": outcome, "recipe": outcome.recipe, "audit": outcome.audit}
    context |= {"summary": summary, "scores": summary.scores, "draw": figures}
    page.write("run.html", pictures=pictures, warning=warning, **context)
    if pictures:
        page.write("private.html", "private.html", **context)


class Example(NamedTuple):
    """A pictured answer."""

    file: str
    truth: str
    predicted: str
    confidence: float
    method: str
    picture: NDArray


class Hits(NamedTuple):
    """Of so many images with a lesion, the shares whose hottest point, or centre, is in it."""

    n_images: int
    hottest: float
    centre: float


@dataclass(frozen=True)
class Summary:
    """What the sections of the report show, each worked out when a template first asks."""

    outcome: Outcome
    positive: str | None

    @cached_property
    def scores(self) -> Scores:
        """Each way of scoring the recommended pipeline."""
        outcome = self.outcome
        views = {
            "blind set": outcome.blind,
            "groups kept together": outcome.grouped,
            "patients": outcome.patients,
            "split by image": outcome.by_image,
        }
        return Scores({name: result for name, result in views.items() if result}, self.positive)

    @property
    def notes(self) -> list[Note]:
        """What was decided or doubted as the data was loaded."""
        sets = filter(None, (self.outcome.data, self.outcome.test))
        notes = (note for each in sets for note in each.notes if isinstance(note, Note))
        return list({note.public: note for note in notes}.values())

    @property
    def cautions(self) -> list[Note]:
        """Those that may make a result wrong."""
        return [note for note in self.notes if isinstance(note, Caution)]

    @property
    def cohort(self) -> pd.DataFrame:
        """The headline's images and groups."""
        data, rows = self.outcome.headline_data, np.unique(self.outcome.headline.rows)
        return cohort_table(data.target[rows], data.groups[rows], data.task, "Images")

    @property
    def exclusions(self) -> pd.DataFrame:
        """What was left out as the data was loaded, and why."""
        sets = filter(None, (self.outcome.data, self.outcome.test))
        return exclusion_table(note for each in sets for note in each.notes)

    @property
    def steps(self) -> Steps:
        """The recommended pipeline's steps, with a fusion's parts apart."""
        steps = self.outcome.recipe.pipeline(task=self.outcome.data.task).steps
        return [part for name, step in steps for part in fused_parts(step, name)]

    @property
    def gap(self) -> float | None:
        """How far the blind set's score is above that of cross-validation, if that is far."""
        if not self.outcome.blind:
            return None
        gap = self.outcome.blind.score - self.outcome.grouped.score
        return gap if abs(gap) >= _LARGE_GAP else None

    @property
    def chosen(self) -> dict[Any, Any]:
        """The recommended pipeline's row of the results."""
        return self.outcome.results.query("recommended").iloc[0].to_dict()

    @property
    def controls(self) -> list[dict[Any, Any]]:
        """The recommended classifier's rows on averages, on all features and on each control."""
        results = self.outcome.results
        stages = [AVERAGED, "all", *self.outcome.recipe["selection"].get("controls", [])]
        same = results["classifier"] == self.chosen["classifier"]
        wanted = same & results["stage"].isin(stages) & ~results["recommended"]
        return results[wanted].to_dict("records")

    @property
    def heat(self) -> list[HeatMaps]:
        """The heat maps of the headline's images."""
        jobs: Any = [self.outcome.deployed] if self.outcome.blind else self.outcome.folds
        return [job.heat for job in jobs if job.heat]

    @property
    def hits(self) -> Hits | None:
        """How often those point at the lesion, where there are masks."""
        found = np.concatenate([np.empty((0, 2)), *(heat.hits for heat in self.heat)])
        return Hits(len(found), *found.mean(axis=0)) if len(found) else None

    def examples(self, right: bool) -> list[Example]:
        """Return the most confident of the headline's right answers, or of its mistakes."""
        data, found = self.outcome.headline_data, {}
        for heat in self.heat:
            columns = heat.rows, heat.predictions, heat.confidence, heat.methods, heat.pictures
            for row, *answer in zip(*columns, strict=True):
                if (answer[0] == data.target[row]) == right:
                    found[row] = Example(data.files[row], data.target[row], *answer)
        ranked = sorted(found.values(), key=lambda example: -example.confidence)
        order = np.arange(len(ranked))
        if right:
            order = take_turns(np.array([example.truth for example in ranked]), order)
        return [ranked[place] for place in order[:N_EXAMPLES]]
