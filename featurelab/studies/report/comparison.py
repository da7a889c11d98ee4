"""The report of a comparison of selectors."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featurelab.studies.report.figures import short
from featurelab.studies.report.pages import WIDTH, Page, write_frame
from featurelab.studies.tables.standings import Comparison

_COLUMNS = 3


def write_comparison(folder: Path, found: Comparison, budget: dict[str, int]) -> None:
    """Write `results.csv`, `folds.csv`, `convergence.csv` and `report.html`."""
    frames = {"results": found.summary, "folds": found.folds, "convergence": found.convergence}
    for name, frame in frames.items():
        write_frame(folder / f"{name}.csv", frame)
    draw = {"ranks": _draw_ranks, "boxes": _draw_boxes, "convergence": _draw_convergence}
    Page(folder).write("comparison.html", found=found, draw=draw, budget=budget)


def _panels(
    figure: Figure, frame: pd.DataFrame, height: float
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Yield a titled panel for each table, with that table's rows."""
    tables = frame.groupby("table", sort=False)
    columns, rows = min(_COLUMNS, len(tables)), -(-len(tables) // _COLUMNS)
    figure.set_size_inches(min(WIDTH, 5.5 * columns), height * rows)
    for place, (name, part) in enumerate(tables, 1):
        yield figure.add_subplot(rows, columns, place, title=short(name)), part


def _draw_boxes(figure: Figure, folds: pd.DataFrame) -> None:
    for axes, rows in _panels(figure, folds, 0.9 + 0.2 * folds["method"].nunique()):
        names, scores = zip(*rows.groupby("method", sort=False)["score"], strict=True)
        axes.boxplot([each.dropna() for each in scores], orientation="horizontal", widths=0.6)
        axes.set(yticklabels=list(map(short, names)), xlabel="held-out score")
        axes.invert_yaxis()


def _draw_convergence(figure: Figure, convergence: pd.DataFrame) -> None:
    for axes, rows in _panels(figure, convergence, 2.6):
        for name, curve in rows.groupby("method", sort=False):
            axes.plot(curve["evaluations"], curve["objective_value"], label=f" {short(name)}")
        axes.set(xlabel="subsets scored", ylabel="objective value")
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=4)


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
