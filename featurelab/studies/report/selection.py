"""The files and the report of a selection."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from featurelab.base.notes import Caution, Exclusion, Note
from featurelab.base.spreadsheet import write_csv
from featurelab.datasets.tables.loading import Table
from featurelab.selectors import ConvergenceDisplay, FrontDisplay, SearchSelector
from featurelab.studies.models import describe
from featurelab.studies.report import figures
from featurelab.studies.report.cohort import cohort_table, exclusion_table
from featurelab.studies.report.pages import Page, write_frame
from featurelab.studies.report.scores import Scores

if TYPE_CHECKING:
    from featurelab.studies.tables.selection import Selection


def write_selection(
    folder: Path, found: "Selection", table: Table, model: bytes | None, positive: Any, seed: int
) -> None:
    """Write the subset, the scores, the held-out predictions, the model and `report.html`."""
    write_frame(folder / "selected.csv", found.selected)
    write_frame(folder / "results.csv", found.results)
    write_frame(folder / "predictions.csv", _predictions(found, table))
    if found.frequencies:
        write_frame(folder / "frequencies.csv", found.frequencies.to_frame().reset_index())
    if model:
        (folder / "model.onnx").write_bytes(model)
    selector = found.model["select"]
    if search := selector if isinstance(selector, SearchSelector) else None:
        front = zip(*(search.front_[k] for k in ("n_features", "score", "support")), strict=True)
        rows = ((n, score, name) for n, score, mask in front for name in table.feature_names[mask])
        write_csv(folder / "front.csv", ["n_features", "search_score", "feature"], rows)
    notes = [note for note in found.notes if isinstance(note, Note)]
    Page(folder).write(
        "selection.html",
        found=found,
        table=table,
        scores=Scores({"held-out rows": found.evaluation}, positive),
        cautions=[note.public for note in notes if isinstance(note, Caution)],
        notes=[note.public for note in notes if not isinstance(note, Caution | Exclusion)],
        cohort=cohort_table(table.target, table.groups, table.task, "Rows"),
        exclusions=exclusion_table(notes),
        seed=seed,
        selector=type(selector).__name__,
        search=search,
        classifier=describe(found.model["model"]),
        exported=bool(model),
        draw=figures,
        draw_search=_draw_search,
        displays={"convergence": ConvergenceDisplay, "front": FrontDisplay},
    )


def _predictions(found: "Selection", table: Table) -> pd.DataFrame:
    frame, rows = found.evaluation.to_frame(), found.evaluation.rows
    ids = np.arange(1, len(table.target) + 1) if table.ids is None else table.ids
    groups = ids if table.groups is None else table.groups
    frame = frame.assign(row=ids[rows], group=groups[rows], fold=frame["fold"] + 1)
    return frame.rename(columns={"row": "id"})


def _draw_search(figure: Figure, display: Any, selector: SearchSelector) -> None:
    figure.set_size_inches(6.4, 2.8)
    display.from_estimator(selector, figure.subplots())
