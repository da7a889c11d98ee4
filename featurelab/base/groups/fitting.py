"""Fitting that hands groups to every nested step."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import GroupedFolds, group_codes

Model = TypeVar("Model")


def resolve_groups(X: Any, groups: ArrayLike | None = None) -> np.ndarray | None:
    """Return `groups`, or else the groups that the image references in `X` carry."""
    if groups is not None:
        return np.asarray(groups)
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if listed and len(X) and all(hasattr(item, "group") for item in X):
        return np.array([item.group for item in X])
    return None


def fit(model: Model, X: Any, y: Any, groups: ArrayLike | None = None) -> Model:
    """Fit any estimator so that none of its inner splits divides a group.

    Groups reach every nested step that takes them. A nested `cv=5`, `KFold` or
    `StratifiedKFold`, which would ignore them, is replaced by grouped folds during the fit.

    Parameters
    ----------
    model : estimator
    X : array-like of shape (n_samples, ...)
    y : array-like of shape (n_samples,)
    groups : array-like of shape (n_samples,), optional
        By default, those that the image references in `X` carry.

    Returns
    -------
    model : the same estimator, fitted
    """
    estimator: Any = model
    groups = resolve_groups(X, groups)
    if groups is None or group_codes(groups, len(y)).max() + 1 == len(y):
        estimator.fit(X, y)
        return model
    with config_context(enable_metadata_routing=True), _grouped_splitters(estimator):
        routed = {"groups": groups} if _takes_groups(estimator) else {}
        estimator.fit(X, y, **routed)
    return model


def fit_rows(model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, rows: np.ndarray) -> Any:
    """Fit a fresh copy of `model` on some rows, with their groups."""
    inner = None if groups is None else groups[rows]
    return fit(clone(model), _safe_indexing(X, rows), y[rows], inner)


def _takes_groups(estimator: Any, method: str = "fit") -> bool:
    return bool(get_routing_for_object(estimator).consumes(method, ["groups"]))


@contextmanager
def _grouped_splitters(model: Any) -> Iterator[None]:
    steps = [model, *model.get_params(deep=True).values()]
    originals = [(step, step.cv) for step in steps if hasattr(step, "fit") and hasattr(step, "cv")]
    try:
        for step, cv in originals:
            if isinstance(cv, KFold | StratifiedKFold):
                step.cv = GroupedFolds(cv.get_n_splits())
            elif cv is None or isinstance(cv, Integral):
                step.cv = GroupedFolds(int(cv or 5))
            elif not hasattr(cv, "split") or isinstance(cv, str):
                continue  # Splits given row by row, or "prefit", are the user's own choice.
            if not (_takes_groups(step.cv, "split") and _takes_groups(step)):
                raise InputError(
                    f"{type(step).__name__}(cv={cv!r}) splits rows without regard to groups. "
                    "Give it a group-aware splitter or explicit splits, or use another step."
                )
        yield
    finally:
        for step, cv in reversed(originals):
            step.cv = cv
