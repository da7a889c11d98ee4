"""The classifiers by name, modelled on MATLAB's Classification Learner presets."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.threads import limit_threads, thread_count, worker_threads
from featurelab.classifiers.boosting import BoostedTrees
from featurelab.classifiers.discriminant import Discriminant
from featurelab.classifiers.mix import RankedMix
from featurelab.classifiers.neighbors import NearestNeighbors
from featurelab.classifiers.networks import Logistic, Network
from featurelab.classifiers.svm import KernelSVM
from featurelab.classifiers.training import Member, TrainingSet
from featurelab.classifiers.trees import BaggedTrees, Tree

_PRESETS: dict[str, Callable[[], Member]] = {
    "fine_tree": Tree,
    "linear_discriminant": Discriminant,
    "cubic_svm": KernelSVM,
    "boosted_trees": BoostedTrees,
    "bagged_trees": BaggedTrees,
    "subspace_discriminant": partial(Discriminant, n_estimators=30, max_features=0.5),
    "narrow_mlp": partial(Network, (10,)),
    "medium_mlp": partial(Network, (25,)),
    "wide_mlp": partial(Network, (100,)),
    "linear_svm": partial(KernelSVM, "linear"),
    "quadratic_svm": partial(KernelSVM, degree=2),
    "gaussian_svm": partial(KernelSVM, "rbf"),
    "fine_knn": NearestNeighbors,
    "logistic": Logistic,
    "ranked_mix": RankedMix,
    "dense_head": partial(
        Network, (3072, 512, 256, 128, 64), learning_rate_init=1e-4, batch_size=128, max_iter=50
    ),
}
_SIDE_BY_SIDE_CELLS = 2**25
CLASSIFIERS = tuple(_PRESETS)
DEFAULT_BANK = CLASSIFIERS[:9]


def make_classifier(name: str, **params: Any) -> Member:
    """Return a fresh, seeded scikit-learn classifier.

    Parameters
    ----------
    name : str
        One of `CLASSIFIERS`.
    **params
        Overrides of the preset. Every name takes `random_state` and `scaling`, even one that
        draws nothing or scales nothing.

    Returns
    -------
    classifier
        Not yet fitted.

    Examples
    --------
    >>> from featurelab.classifiers import make_classifier
    >>> make_classifier("quadratic_svm", C=10)
    KernelSVM(C=10, degree=2)
    """
    check_choice("classifier", name, CLASSIFIERS)
    model = _PRESETS[name]()
    known = model.get_params()
    if unknown := params.keys() - known.keys() - {"random_state", "scaling"}:
        raise InputError(f"{name} has no parameter {min(unknown)!r}. It takes: {', '.join(known)}.")
    return model.set_params(**{key: params[key] for key in params.keys() & known.keys()})


def fit_bank(
    X: ArrayLike,
    y: ArrayLike,
    names: Iterable[str] = DEFAULT_BANK,
    groups: ArrayLike | None = None,
    random_state: int | None = 0,
    scaling: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> dict[str, Member]:
    """Fit several classifiers, validating, scaling, binning and taking the covariance once.

    Each comes out as it would from `make_classifier(name).fit(X, y)`, but for rounding.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Their labels.
    names : iterable of str, default=DEFAULT_BANK
        Some of `CLASSIFIERS`.
    groups : array-like of shape (n_samples,), default=None
        Kept whole by any member that splits its rows.
    random_state : int or None, default=0
        Every member's seed.
    scaling : {"auto", "each", "shared"}, default="auto"
        Give "shared" for PCA's scores, so that all columns are divided by one number. The others
        divide each column by its own standard deviation.
    sample_weight : array-like of shape (n_samples,), default=None
        How many rows each counts as.

    Returns
    -------
    dict of str to classifier
        Each name's fitted classifier.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import fit_bank
    >>> X, y = load_wine(return_X_y=True)
    >>> bank = fit_bank(X[::2], y[::2], ["cubic_svm", "logistic"])
    >>> {name: model.score(X[1::2], y[1::2]) > 0.9 for name, model in bank.items()}
    {'cubic_svm': True, 'logistic': True}
    """
    models = {n: make_classifier(n, random_state=random_state, scaling=scaling) for n in names}
    data = TrainingSet(X, y, groups, scaling, sample_weight)
    modest = not data.is_small and data.X.size <= _SIDE_BY_SIDE_CELLS
    if modest and min(len(models), thread_count()) > 1:
        _fit_side_by_side(models.values(), data)
    else:
        for model in models.values():
            model.fit_shared(data)
    return models


def _fit_side_by_side(models: Iterable[Member], data: TrainingSet) -> None:
    """Give each member a core, since one fit on a modest table spreads badly over several."""
    # Boosting is the longest job, so it starts first.
    models = sorted(models, key=lambda model: not isinstance(model, BoostedTrees))
    with limit_threads(1, "blas"), worker_threads() as pool:
        list(pool.map(lambda model: model.fit_shared(data), models))
