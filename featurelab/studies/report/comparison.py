"""The report of a comparison of selectors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from featurelab.studies.report.pages import Page, write_frame


def write_comparison(
    folder: Path, found: Any, budget: dict[str, int], limits: dict[str, list[int | None]]
) -> None:
    """Write `results.csv`, `folds.csv` and `report.html`, with its tables and figure."""
    for name, frame in (("results", found.summary), ("folds", found.folds)):
        write_frame(folder / f"{name}.csv", frame)
    Page(folder).write(
        "comparison.html", found=found, limits=limits, draw_ranks=_draw_ranks, **budget
    )


def _draw_ranks(figure: Figure, ranks: pd.DataFrame, critical: float) -> None:
    """Draw Demšar's diagram: a bar joins methods whose ranks are within the critical difference."""
    values, n_methods = ranks["rank"].to_numpy(), len(ranks)
    figure.set_size_inches(6.4, 1.2 + 0.26 * n_methods)
    ends = np.searchsorted(values, values + critical, side="right") - 1
    bars = [(i, end) for i, end in enumerate(ends) if end > i and (not i or end > ends[i - 1])]
    axes = figure.add_subplot(
        yticks=[], xticks=range(1, n_methods + 1), xlim=(0.5, n_methods + 0.5)
    )
    axes.set_title(f"mean rank (critical difference {critical:.2f})", fontsize=9)
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    for level, (first, last) in enumerate(bars, 1):
        axes.plot(values[[first, last]], [-level / 2] * 2, "k", linewidth=3, solid_capstyle="round")
    for place, (method, rank) in enumerate(zip(ranks["method"], values, strict=True)):
        left = place < n_methods / 2
        depth = -len(bars) / 2 - 1 - (place if left else n_methods - 1 - place)
        edge = 0.5 if left else n_methods + 0.5
        axes.plot([rank, rank, edge], [0, depth, depth], "C0", linewidth=1)
        axes.text(edge, depth, f" {method} ", ha="right" if left else "left", va="center")
    axes.set_ylim(top=0)
