"""Cross-validation in which nothing that learns sees a held-out row or its group."""

import sys
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone, is_regressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import column_or_1d

from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit_rows, resolve_groups
from featurelab.base.groups.splits import Split, make_splits
from featurelab.evaluation.held_out import check_held_out
from featurelab.evaluation.results import Evaluation
from featurelab.evaluation.spreading import spread, spread_transform


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    *,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Cross-validate a classifier or regressor, keeping each group on one side of every split.

    Each fold fits a fresh copy of `model` through `fit`, so inner splits keep groups whole too.
    A frozen `CNNExtractor` learns nothing, so it runs once for all the folds.

    Parameters
    ----------
    model : estimator
        It is left unfitted.
    X : array, DataFrame, sparse matrix or images, of length n_samples
    y : array-like of shape (n_samples,)
    groups : array-like of shape (n_samples,), optional
        By default, those that the image references in `X` carry.
    cv : int, array-like of shape (n_samples,), splitter, or (train, test) pairs
        A number of folds, or each row's fold. A split that divides a group is refused.
    random_state : int or None
        Deals the groups to a number of folds.
    n_jobs : int, optional
        Folds to fit at once. Under `joblib.parallel_config(backend="dask")`, the folds and the
        extraction spread over the cluster.

    Returns
    -------
    Evaluation
        With `.accuracy`, `.predictions` and `.score`.
    """
    y = column_or_1d(y)
    X, y = indexable(X, y)
    groups = resolve_groups(X, groups)
    classes = None if is_regressor(model) else find_classes(y)
    splits = make_splits(cv, y, groups, random_state)
    check_splits(splits, y, classes)

    model = clone(model)
    check_held_out(model, X, groups, splits)
    while isinstance(model, Pipeline) and len(model) > 1 and is_frozen(model[0]):
        X, model = spread_transform(model[0].fit(X), X), model[1:]
    with TemporaryDirectory() as store:
        for step in model.get_params().values():
            if _is_extractor(step) and step.store is None:
                step.store = store  # Inside a search, say, where it can't be run beforehand.
        jobs = (partial(_predict_fold, model, X, y, groups, classes, split) for split in splits)
        done = dict(spread(jobs, n_jobs))
    predictions, probabilities = zip(*(done[fold] for fold in sorted(done)), strict=True)
    return Evaluation.of_folds(splits, y, groups, classes, predictions, probabilities)


def find_classes(y: NDArray) -> NDArray:
    """Return the sorted classes, or refuse labels that leave nothing to tell apart."""
    if (missing := pd.isna(y)).any():
        raise InputError(f"Row {missing.argmax()} has no label; give it one, or leave it out.")
    classes = np.unique(y)
    if len(classes) < 2:
        raise InputError(
            f"The labels hold only one class, {classes.tolist()}; give examples of at least two."
        )
    return classes


def check_splits(splits: list[Split], y: NDArray, classes: NDArray | None) -> None:
    """Refuse splits that have nothing to test, or nothing to learn from."""
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError("cv gives no split, or one with an empty side; give each side some rows.")
    for fold, (train, _) in enumerate(splits):
        if classes is not None and len(seen := np.unique(y[train])) < 2:
            raise InputError(
                f"Fold {fold + 1} would train on only one class, {seen.tolist()}. Give each class "
                "at least two groups (patients), in different folds."
            )


def is_frozen(step: Any) -> bool:
    """Tell whether a step is only pretrained networks, which learn nothing from the data."""
    if isinstance(step, FeatureUnion):
        return all(is_frozen(part) for _, part in step.transformer_list)
    return _is_extractor(step)


def _is_extractor(step: Any) -> bool:
    # Importing it would need the libraries for images, which a user of tables may lack.
    module = sys.modules.get("featurelab.extractors.frozen")
    return module is not None and type(step) is module.CNNExtractor


def class_probabilities(model: Any, X: Any, classes: NDArray) -> NDArray:
    """Return a column for each of `classes`, with zeros for any that the model never saw."""
    own = model.predict_proba(X)
    shares = np.zeros((len(own), len(classes)))
    shares[:, np.searchsorted(classes, model.classes_)] = own
    return shares


def _predict_fold(
    model: Any, X: Any, y: NDArray, groups: NDArray | None, classes: NDArray | None, split: Split
) -> tuple[NDArray, NDArray | None]:
    train, test = split
    model = fit_rows(model, X, y, groups, train)
    held_out = _safe_indexing(X, test)
    if classes is None or not hasattr(model, "predict_proba"):
        return model.predict(held_out), None
    return model.predict(held_out), class_probabilities(model, held_out, classes)
