"""The metrics that the reports of `run` and `select` share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from featurelab.evaluation.metrics import metrics_table
from featurelab.evaluation.results import Evaluation


@dataclass(frozen=True)
class Scores:
    """Ways of scoring one pipeline, by name. The headline's is first."""

    views: dict[str, Evaluation]
    positive: Any = None

    @property
    def lead(self) -> str:
        """The name of the headline's view."""
        return next(iter(self.views))

    @property
    def headline(self) -> Evaluation:
        """That view."""
        return self.views[self.lead]

    @property
    def majority(self) -> float:
        """The accuracy of always guessing the commonest class."""
        return pd.Series(self.headline.truth).value_counts(normalize=True).max()

    @property
    def found_class(self) -> Any:
        """The class that a forecast is of: the positive one, or the second of two, or else None."""
        classes = np.asarray(self.headline.classes).tolist()
        return classes[1] if self.positive is None and len(classes) == 2 else self.positive

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        return {name: metrics_table(result, self.positive) for name, result in self.views.items()}

    def overall(self, view: str | None = None) -> pd.DataFrame:
        """Return a view's `value`, `low` and `high`, a column for each metric over all classes."""
        table = self._tables[view or self.lead]
        return table[table["class"].isna()].set_index("metric").T

    @property
    def metrics(self) -> pd.DataFrame:
        """Those as text, with a column for each view."""
        columns = {name: _intervals(self.overall(name).T) for name in self.views}
        return pd.concat(columns, axis=1).fillna("").reset_index()

    @property
    def by_class(self) -> pd.DataFrame:
        """The headline's metrics as text, with a column for each class."""
        scores = self._tables[self.lead].dropna(subset="class")
        cells = scores.assign(cell=_intervals(scores)).set_index(["metric", "class"])["cell"]
        return cells.unstack(sort=False).reset_index(allow_duplicates=True)

    @property
    def areas(self) -> pd.DataFrame:
        """The headline's metrics as numbers, with a row for each class."""
        scores = self._tables[self.lead].dropna(subset="class")
        return scores.pivot(index="class", columns="metric", values="value")


def _intervals(scores: pd.DataFrame) -> pd.Series:
    text = scores.apply("{0[value]:.3f} ({0[low]:.3f} to {0[high]:.3f})".format, axis=1)
    return text.where(scores["value"].notna(), "undefined")
