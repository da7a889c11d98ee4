"""Fitting that hands groups to every nested step."""

from collections.abc import Iterator
from contextlib import ExitStack
from numbers import Integral
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import PCA, IncrementalPCA, KernelPCA, TruncatedSVD
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import KFold, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import GroupedFolds, group_codes
from featurelab.base.pipelines import Wrapper, nested_estimators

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
    A classifier whose `scaling` is "auto" is told whether it follows a PCA.

    Parameters
    ----------
    model : estimator
        It is fitted in place, and its parameters are left as they were.
    X : array-like of shape (n_samples, ...)
        Features, or images.
    y : array-like of shape (n_samples,)
        The target.
    groups : array-like of shape (n_samples,), default=None
        Each row's patient. By default, those that the image references in `X` carry.

    Returns
    -------
    model : estimator
        The same estimator, fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import GridSearchCV
    >>> from featurelab import fit
    >>> from featurelab.classifiers import make_classifier
    >>> X, y = load_wine(return_X_y=True)
    >>> search = GridSearchCV(make_classifier("cubic_svm"), {"C": [0.001, 1]}, cv=3)
    >>> fit(search, X, y, groups=[row // 4 for row in range(len(y))]).best_params_
    {'C': 1}
    """
    estimator: Any = model
    groups = resolve_groups(X, groups)
    grouped = groups is not None and group_codes(groups, len(y)).max() + 1 < len(y)
    with config_context(enable_metadata_routing=grouped or None), ExitStack() as changes:
        for step in list(nested_estimators(model)):
            for name, target, value in _changes(step, grouped):
                changes.callback(setattr, target, name, getattr(target, name))
                setattr(target, name, value)
        estimator.fit(X, y, **({"groups": groups} if grouped and _takes_groups(model) else {}))
    return model


def fit_rows(model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, rows: np.ndarray) -> Any:
    """Fit a fresh copy of `model` on some rows, with their groups."""
    inner = None if groups is None else groups[rows]
    return fit(clone(model), _safe_indexing(X, rows), y[rows], inner)


def _takes_groups(estimator: Any, method: str = "fit") -> bool:
    return bool(get_routing_for_object(estimator).consumes(method, ["groups"]))


def _changes(step: Any, grouped: bool) -> Iterator[tuple[str, Any, Any]]:
    """Yield each parameter that must be another during the fit, its owner, and that value."""
    if isinstance(step, Pipeline):
        for index in range(1, len(step)):
            for later in nested_estimators(step[index]):
                if getattr(later, "scaling", None) == "auto" and gives_components(step[:index]):
                    yield "scaling", later, "shared"
    if not grouped or not hasattr(step, "cv"):
        return
    cv = step.cv
    if isinstance(cv, KFold | StratifiedKFold | Integral | None):
        yield "cv", step, GroupedFolds(check_cv(cv).get_n_splits())
    # Splits given row by row, or "prefit", are the user's own choice.
    splits = hasattr(step.cv, "split") and not isinstance(cv, str)
    if splits and not (_takes_groups(step.cv, "split") and _takes_groups(step)):
        raise InputError(
            f"{type(step).__name__}(cv={cv!r}) splits rows without regard to groups. "
            "Give it a group-aware splitter or explicit splits, or use another step."
        )


def gives_components(step: Any) -> bool:
    """Tell whether a step's columns are unwhitened principal components, or a selection of them."""
    if isinstance(step, Pipeline):
        kept = [s for _, s in step.steps if not isinstance(s, SelectorMixin | str | None)]
        return bool(kept) and gives_components(kept[-1])
    if isinstance(step, Wrapper):  # Before it is fitted, only its annotation says what it wraps.
        return get_type_hints(step.unwrap).get("return") is PCA
    is_pca = isinstance(step, PCA | IncrementalPCA | KernelPCA | TruncatedSVD)
    return is_pca and not getattr(step, "whiten", False)
