"""The figures of a run's report. Each draws on an empty Matplotlib figure."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from featurelab.evaluation.metrics import confusion
from featurelab.evaluation.results import Evaluation
from featurelab.studies.report.pages import WIDTH

if TYPE_CHECKING:  # It imports the libraries for images, which a study of tables lacks.
    from featurelab.studies.run.jobs import FoldStudy

_CURVE_POINTS = 400
_MOST_LABELLED = 12
_MOST_CURVES = 8
_MOST_TICKS = 40


def short(name: object) -> str:
    """Cut a name to the length that a figure has room for."""
    text = " ".join(str(name).split())
    return text if len(text) <= 20 else f"{text[:12]}…{text[-7:]}"


def _grid(axes: Axes, shades: NDArray, cells: NDArray, rows: Sequence, columns: Sequence) -> None:
    """Draw text cells over shades from 0 to 1."""
    # Hundreds of classes would take a shape for each pair, and labels that hide each other.
    few = len(columns) <= 2 * _MOST_LABELLED
    style = {"edgecolors": "white"} if few else {"rasterized": True}
    axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1.15, **style)
    for (row, column), text in np.ndenumerate(cells if few else []):
        colour = "white" if shades[row, column] > 0.7 else "black"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    step = -(-len(columns) // _MOST_TICKS)
    across, down = (np.arange(0, len(names), step) + 0.5 for names in (columns, rows))
    axes.set_xticks(across, columns[::step], rotation=30, ha="right", rotation_mode="anchor")
    axes.set_yticks(down, rows[::step])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_stages(figure: Figure, results: pd.DataFrame, metric: str) -> None:
    """Draw the score by stage and classifier, with the recommended pipeline framed."""
    stages, names = (results[key].unique().tolist() for key in ("stage", "classifier"))
    table = results.pivot(index="stage", columns="classifier", values=metric)
    values = table.loc[stages, names].to_numpy()
    sizes = results.groupby("stage")["n_features"].first()
    shades = (values - np.nanmin(values)) / max(np.nanmax(values) - np.nanmin(values), 0.05)
    cells = np.where(np.isnan(values), "", np.char.mod("%.1f", 100 * values))
    figure.set_size_inches(min(WIDTH, 2.4 + 0.8 * len(names)), 1.1 + 0.32 * len(stages))
    axes = figure.subplots()
    _grid(axes, shades, cells, [f"{stage} ({sizes[stage]:,})" for stage in stages], names)
    chosen = results[results["recommended"]].iloc[0]
    x, y = names.index(chosen["classifier"]), stages.index(chosen["stage"])
    axes.fill(
        [x, x + 1, x + 1, x], [y, y, y + 1, y + 1], fill=False, ec="C1", lw=2.5, clip_on=False
    )
    axes.set_ylabel("stage (features)")


def draw_confusions(figure: Figure, results: Mapping[str, Evaluation]) -> None:
    """Draw a confusion matrix for each evaluation, shaded by its share of each true class."""
    side = min(WIDTH, 2.2 + 0.35 * len(confusion(next(iter(results.values())))))
    figure.set_size_inches(1.25 * side * len(results), side)
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (title, result) in zip(panels, results.items(), strict=True):
        counts, names = confusion(result), list(map(short, np.asarray(result.classes)))
        _grid(axes, counts / counts.sum(axis=1, keepdims=True).clip(1), counts, names, names)
        axes.set(title=title, xlabel="predicted", ylabel="true")


def draw_curves(figure: Figure, result: Evaluation, areas: pd.DataFrame) -> None:
    """Draw each class's ROC and precision-recall curves. `areas` has a row for each class."""
    roc, pr = figure.subplots(1, 2)
    for label, scores in zip(areas.index, np.asarray(result.probabilities).T, strict=True):
        if len(np.unique(is_label := result.truth == label)) < 2:
            continue
        precision, recall, _ = precision_recall_curve(is_label, scores)
        alarms, found, _ = roc_curve(is_label, scores)
        curves = [(roc, alarms, found, "roc_auc"), (pr, recall, precision, "pr_auc")]
        for axes, x, y, area in curves:
            kept = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).round().astype(int))
            axes.plot(x[kept], y[kept], label=f" {short(label)} ({areas[area][label]:.3f})")
    roc.plot([0, 1], [0, 1], ":", color="grey")
    roc.set(xlabel="false-positive rate", ylabel="sensitivity", title="ROC")
    pr.set(xlabel="sensitivity", ylabel="precision", title="Precision and recall", ylim=(0, 1.03))
    for axes, place in ((roc, "lower right"), (pr, "lower left")):
        if 0 < len(axes.get_legend_handles_labels()[0]) <= _MOST_LABELLED:
            axes.legend(loc=place)


def draw_searches(figure: Figure, folds: Sequence["FoldStudy"], methods: Sequence[str]) -> None:
    """Draw each search's best score so far, a line a fold."""
    figure.set_size_inches(min(WIDTH, 4.6 * len(methods)), 2.8)
    panels = figure.subplots(1, len(methods), sharey=True, squeeze=False)[0]
    for number, (axes, method) in enumerate(zip(panels, methods, strict=True)):
        for fold in folds:
            axes.step(*fold.searches[fold.searches[:, 0] == number, 1:].T, where="post", lw=1.2)
        axes.set(title=method, xlabel="subsets scored")
    panels[0].set_ylabel("best score in training")


def draw_losses(figure: Figure, folds: Sequence["FoldStudy"]) -> None:
    """Draw the network's learning curves, a line a fold."""
    figure.set_size_inches(4.6, 2.8)
    axes = figure.subplots()
    for number, (epochs, *losses) in enumerate(fold.losses.T for fold in folds):
        for loss, name, colour in zip(
            losses, ("training", "validation"), ("C0", "C1"), strict=True
        ):
            if np.isfinite(loss).any():
                axes.plot(epochs, loss, ".-", color=colour, label=None if number else name)
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()


def draw_latency(figure: Figure, results: pd.DataFrame, metric: str) -> None:
    """Draw the score against time, from features and from the file."""
    left, right = figure.subplots(1, 2, sharey=True)
    chosen = results[results["recommended"]]
    for axes, column, unit in ((left, "predict_us", 1), (right, "file_to_label_us", 1000)):
        for stage, rows in results.groupby("stage", sort=False):
            axes.scatter(rows[column] / unit, rows[metric], 18, label=stage)
        ring = {"facecolors": "none", "edgecolors": "black", "label": "recommended"}
        axes.scatter(chosen[column] / unit, chosen[metric], 130, **ring)
    left.set(xscale="log", xlabel="features to label, µs an image", ylabel=metric)
    right.set(xlabel="file to label, ms an image")
    right.set_xlim(0, 1.1 * results["file_to_label_us"].max() / 1000)
    if metric == "accuracy":
        left.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*left.get_legend_handles_labels(), loc="outside right upper")


def draw_errors(figure: Figure, result: Evaluation) -> None:
    """Draw a regression's predictions against the truth."""
    figure.set_size_inches(4.4, 4)
    result.plot(figure.subplots())


def draw_calibration(figure: Figure, result: Evaluation, label: object) -> None:
    """Draw the calibration plot and decision curve of one class, or else of the first few."""
    left, right = figure.subplots(1, 2)
    classes, shares = np.asarray(result.classes).tolist(), np.asarray(result.probabilities)
    thresholds, highest = np.linspace(0.01, 0.99, 99), 0.0
    for number, name in enumerate(classes[:_MOST_CURVES] if label is None else [label]):
        truth, forecast = result.truth == name, shares[:, classes.index(name)].clip(0, 1)
        bins = int(np.clip(len(truth) // 20, 2, 10))
        observed, expected = calibration_curve(
            truth, forecast, pos_label=True, n_bins=bins, strategy="quantile"
        )
        left.plot(expected, observed, "o-", markersize=3, label=f" {short(name)}")
        right.plot(thresholds, net_benefit(truth, forecast, thresholds), color=f"C{number}")
        everyone = net_benefit(truth, np.ones(len(truth)), thresholds)
        right.plot(
            thresholds, everyone, ":", color=f"C{number}", label=None if number else "treat all"
        )
        highest = max(highest, truth.mean())
    left.plot([0, 1], [0, 1], ":", color="grey")
    left.set(xlabel="forecast probability", ylabel="observed share", title="Calibration")
    right.axhline(0, color="grey", linewidth=1, label="treat none")
    right.set(xlabel="threshold", ylabel="net benefit", title="Decision curve")
    right.set_ylim(-0.1 * highest - 0.01, 1.1 * highest + 0.01)
    left.legend(loc="upper left")
    right.legend(loc="upper right")


def net_benefit(truth: NDArray, forecast: NDArray, thresholds: NDArray) -> NDArray:
    """Return true positives less false ones, weighed by each threshold's odds, as shares of all."""
    found, alarms = (
        side.sum() - np.searchsorted(np.sort(forecast[side]), thresholds)
        for side in (truth, ~truth)
    )
    return (found - alarms * thresholds / (1 - thresholds)) / len(truth)
