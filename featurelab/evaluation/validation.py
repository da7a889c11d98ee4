"""Cross-validation in which nothing that learns sees a held-out row or its group."""

from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from featurelab.base.groups.splits import check_weights
from featurelab.base.pipelines import Extractor, is_frozen
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.parallel import run_jobs, transform_in_parts
from featurelab.evaluation.results import Evaluation


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    groups: ArrayLike | None = None,
    cv: Any = 5,
    *,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Evaluation:
    """Cross-validate a classifier or regressor, keeping each group on one side of every split.

    Each fold fits a fresh copy of `model` through `fit`, so inner splits keep groups whole too,
    and each selector in it gets a seed of that fold's own. A frozen network learns nothing, so it
    runs once for all the folds.

    Parameters
    ----------
    model : estimator
        It is left unfitted.
    X : array, DataFrame, sparse matrix or images, of length n_samples
        What the model predicts from.
    y : array-like of shape (n_samples,)
        The classes, or the quantity.
    groups : array-like of shape (n_samples,), default=None
        Each row's patient. By default, those that the images or features in `X` carry.
    cv : int, float, array-like of shape (n_samples,), splitter or (train, test) pairs, default=5
        A number of folds, a share to hold out, or each row's fold. A split that divides a group
        is refused.
    task : {"auto", "classification", "regression"}, default="auto"
        By default, that of the model's last step. Every step of every fold is told it.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight in fitting. The scores count every row once.
    random_state : int or None, default=0
        Deals the groups to a number of folds.
    n_jobs : int, default=None
        Folds to fit at once; by default, one. Under `joblib.parallel_config(backend="dask")`, the
        folds and the extraction spread over the cluster.

    Returns
    -------
    Evaluation
        With `.accuracy`, `.predictions` and `.score`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab import evaluate
    >>> from featurelab.classifiers import make_classifier
    >>> evaluate(make_classifier("cubic_svm"), *load_wine(return_X_y=True)).accuracy > 0.9
    True
    """
    folds = Folds.make(X, y, groups, cv, [random_state], task, model)
    if sample_weight is not None:
        folds = replace(folds, weights=check_weights(sample_weight, len(folds.y)))
    return cross_validate(model, folds, n_jobs)


def cross_validate(model: Any, folds: Folds, n_jobs: int | None = None) -> Evaluation:
    """Predict every fold, extracting each image only once."""
    model = clone(model)
    while isinstance(model, Pipeline) and len(model) > 1 and is_frozen(model[0]):
        folds, model = folds.over(transform_in_parts(model[0].fit(folds.X), folds.X)), model[1:]
    with TemporaryDirectory() as store:
        for step in (model, *model.get_params().values()):
            if isinstance(step, Extractor) and step.store is None:
                step.store = store  # One that learns, or is inside a search, can't run beforehand.
        done = dict(run_jobs((partial(folds.fit_predict, model, fold) for fold in folds), n_jobs))
    return folds.gather([done[number] for number in sorted(done)])
