"""Plots of selectors, in the style of scikit-learn's Display classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from featurelab.base.checks import check_count
from featurelab.selectors.frequencies import FeatureFrequencies, feature_frequencies
from featurelab.selectors.selector import SearchSelector

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class ConvergenceDisplay:
    """The best score so far, against the subsets scored. It is the search's score, not accuracy.

    Parameters
    ----------
    evaluations : array-like of int
        How many subsets had been scored at each point.
    scores : array-like of float
        The best score at each point.
    guide_score : float, default=None
        The score that the search started from, drawn as a dotted line.
    name : str, default=None
        The curve's label.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_ : matplotlib Axes
        Its axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import ConvergenceDisplay, QGASelector
    >>> selector = QGASelector(max_features=3, max_evaluations=100).fit(*load_wine(return_X_y=True))
    >>> ConvergenceDisplay.from_estimator(selector).ax_.get_xlabel()
    'Subsets scored'
    """

    evaluations: ArrayLike
    scores: ArrayLike
    guide_score: float | None = None
    name: str | None = None

    @classmethod
    def from_estimator(
        cls, selector: SearchSelector, ax: "Axes | None" = None, *, name: str = "", **style: Any
    ) -> Self:
        """Plot a fitted selector, under `name` or its class's. `ax` and `style` are `plot`'s."""
        check_is_fitted(selector, "history_")
        curve = selector.history_["evaluations"], selector.history_["best_score"]
        return cls(*curve, selector.guide_score_, name or type(selector).__name__).plot(ax, **style)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> Self:
        """Draw on `ax`, or on a new figure. `style` goes to Matplotlib's `plot`."""
        self.ax_ = ax = _axes(ax)
        style = {"drawstyle": "steps-post", "label": _plain(self.name)} | style
        (self.line_,), self.figure_ = ax.plot(self.evaluations, self.scores, **style), ax.figure
        if self.guide_score is not None:
            ax.axhline(self.guide_score, color=self.line_.get_color(), linestyle=":", linewidth=1)
        _label(ax, "Subsets scored", "Best score on the training rows")
        return self


@dataclass(eq=False)
class FrontDisplay:
    """The best score found at each size of subset. It is the search's score, not accuracy.

    Parameters
    ----------
    sizes : array-like of int
        Each subset's number of features.
    scores : array-like of float
        Each subset's score.
    name : str, default=None
        The curve's label.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    ax_ : matplotlib Axes
        Its axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import FrontDisplay, QGASelector
    >>> selector = QGASelector(max_features=3, max_evaluations=100).fit(*load_wine(return_X_y=True))
    >>> FrontDisplay.from_estimator(selector).ax_.get_xlabel()
    'Features kept'
    """

    sizes: ArrayLike
    scores: ArrayLike
    name: str | None = None

    @classmethod
    def from_estimator(
        cls, selector: SearchSelector, ax: "Axes | None" = None, *, name: str = "", **style: Any
    ) -> Self:
        """Plot a fitted selector, under `name` or its class's. `ax` and `style` are `plot`'s."""
        check_is_fitted(selector, "front_")
        curve = selector.front_["n_features"], selector.front_["score"]
        return cls(*curve, name or type(selector).__name__).plot(ax, **style)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> Self:
        """Draw on `ax`, or on a new figure. `style` goes to Matplotlib's `plot`."""
        self.ax_ = ax = _axes(ax)
        style = {"marker": "o", "markersize": 3, "label": _plain(self.name), **style}
        (self.line_,), self.figure_ = ax.plot(self.sizes, self.scores, **style), ax.figure
        _label(ax, "Features kept", "Score on the training rows")
        return self


@dataclass(eq=False)
class FrequencyDisplay:
    """A bar for each of the most often chosen features, with the threshold of the stable ones.

    Parameters
    ----------
    frequencies : FeatureFrequencies
        What `feature_frequencies` returned.
    n_shown : int, default=20
        The most bars to draw.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, the most frequent first.
    ax_ : matplotlib Axes
        Their axes.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.feature_selection import SelectKBest
    >>> from featurelab.selectors import FrequencyDisplay
    >>> display = FrequencyDisplay.from_estimator(SelectKBest(k=2), *load_wine(return_X_y=True))
    >>> display.ax_.get_xlabel()
    'Share of 50 resamples'
    """

    frequencies: FeatureFrequencies
    n_shown: int = 20

    @classmethod
    def from_estimator(
        cls,
        selector: Any,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        ax: "Axes | None" = None,
        n_shown: int = 20,
        **options: Any,
    ) -> Self:
        """Run `feature_frequencies`, with its `options`, and plot the result on `ax`."""
        return cls(feature_frequencies(selector, X, y, groups, **options), n_shown).plot(ax)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> Self:
        """Draw on `ax`, or on a new figure. `style` goes to Matplotlib's `barh`."""
        check_count("n_shown", self.n_shown, 1)
        self.ax_ = ax = _axes(ax)
        found, self.figure_ = self.frequencies, ax.figure
        top = found.to_frame().query("frequency > 0").head(self.n_shown)
        style = {"color": np.where(top["stable"], "C0", "0.7").tolist()} | style
        self.bars_ = ax.barh(range(len(top)), top["frequency"], **style)
        ax.set_yticks(range(len(top)), [_plain(str(name)) or "" for name in top.index])
        ax.set(xlim=(0, 1), ylim=(len(top), -1), xlabel=f"Share of {found.n_resamples} resamples")
        if found.threshold <= 1:
            label = f"At most {found.max_false:g} false, on average"
            ax.axvline(found.threshold, color="0.2", linestyle=":", label=label)
            ax.legend(loc="lower right")
        return self


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It starts a backend, which a caller's own axes don't need.

    return pyplot.subplots(layout="constrained")[1]


def _label(ax: "Axes", across: str, up: str) -> None:
    ax.set(xlabel=across, ylabel=up)
    ax.locator_params("x", integer=True)
    if ax.get_legend_handles_labels()[0]:
        ax.legend()


def _plain(text: str | None) -> str | None:
    """Keep Matplotlib from reading dollar signs as mathematics."""
    return text and text.replace("$", r"\$")
