"""What `fit` was given, checked once, with the task decided."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, check_weights, group_codes, make_splits
from featurelab.base.tasks import Task, decide_task

MATRIX_RULES: dict[str, Any] = {"accept_sparse": ["csc", "csr"], "dtype": [np.float32, np.float64]}
_REGRESSION_BINS = 4


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """A validated table. `forced` lists the columns that are scored with every subset."""

    X: Any
    y: NDArray
    groups: NDArray | None
    task: Task
    weights: NDArray[np.float64] | None = None
    forced: NDArray[np.intp] = field(default_factory=lambda: np.arange(0))

    @classmethod
    def of(
        cls,
        X: Any,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        task: str = "auto",
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Join a validated matrix to its target as it was given, whose type may tell the task."""
        values = np.asarray(y).ravel()
        decided = decide_task(y if isinstance(y, pd.Series | pd.Categorical) else values, task)
        group_codes(groups, len(values))
        return cls(
            X,
            values.astype(float) if decided == "regression" else values,
            None if groups is None else np.asarray(groups),
            decided,
            None if sample_weight is None else check_weights(sample_weight, len(values)),
        )

    @property
    def is_forced(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.X.shape[1]), self.forced)

    def splits(self, cv: Any, seed: int) -> list[Split]:
        """Return folds that keep groups whole."""
        return make_splits(cv, self.y, self.groups, seed, self.task)

    def weighty(self, cv: int | list[Split]) -> tuple[Self, int | list[Split]]:
        """Leave the rows of weight zero out of the table, and out of its folds."""
        if self.weights is None or self.weights.all():
            return self, cv
        kept = self.weights > 0
        if isinstance(cv, list):
            number = np.cumsum(kept) - 1
            cv = [(number[train[kept[train]]], number[test[kept[test]]]) for train, test in cv]
            if not all(len(train) and len(test) for train, test in cv):
                raise InputError("One side of a fold in cv has no weight; give it other rows.")
        groups = None if self.groups is None else self.groups[kept]
        X, y, weights = self.X[kept], self.y[kept], self.weights[kept]
        return replace(self, X=X, y=y, groups=groups, weights=weights), cv

    def encoded(self) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """Return a `Problem`'s targets and classes."""
        y = self.y
        codes, values = pd.factorize(y)
        if (codes < 0).any():
            raise InputError(f"Row {np.argmin(codes)} has no label; give every row one.")
        if len(values) < 2:
            raise InputError(
                f"y has one class ({values[0]}) in {len(y)} sample(s); selection needs at least "
                "two."
            )
        if self.task == "regression":
            targets = (y - y.mean())[None] / y.std()
            edges = np.quantile(y, np.arange(1, _REGRESSION_BINS) / _REGRESSION_BINS)
            # Both sides, so that a value which fills several quartiles is a class of its own.
            codes = pd.factorize(np.searchsorted(edges, y) + np.searchsorted(edges, y, "right"))[0]
        else:
            totals = np.bincount(codes, self.weights)[:, None]
            share = np.maximum(totals / totals.sum(), 1e-9)  # A class may have no weight.
            # Halfway, in the logarithm, between weighing rows alike and weighing classes alike.
            targets = ((codes == np.arange(len(values))[:, None]) - share) / share**0.25
            targets = targets[:1] if len(values) == 2 else targets
        return targets.astype(np.float32), codes
