"""The classifiers by name, modelled on MATLAB's Classification Learner presets."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from featurelab.base.errors import InputError
from featurelab.classifiers.discriminant import Discriminant
from featurelab.classifiers.neighbors import NearestNeighbors
from featurelab.classifiers.networks import Logistic, Network
from featurelab.classifiers.svm import KernelSVM
from featurelab.classifiers.training import Member, TrainingSet
from featurelab.classifiers.trees import BaggedTrees, BoostedTrees, Tree

_DEFAULTS: dict[str, Callable[[], Member]] = {
    "fine_tree": Tree,
    "linear_discriminant": Discriminant,
    "cubic_svm": KernelSVM,
    "boosted_trees": BoostedTrees,
    "bagged_trees": BaggedTrees,
    "subspace_discriminant": partial(Discriminant, n_estimators=30, max_features=0.5),
    "narrow_mlp": partial(Network, (10,)),
    "medium_mlp": partial(Network, (25,)),
    "wide_mlp": partial(Network, (100,)),
}
_PRESETS: dict[str, Callable[[], Member]] = {
    **_DEFAULTS,
    "linear_svm": partial(KernelSVM, "linear"),
    "quadratic_svm": partial(KernelSVM, degree=2),
    "gaussian_svm": partial(KernelSVM, "rbf"),
    "fine_knn": NearestNeighbors,
    "logistic": Logistic,
    "dense_head": partial(
        Network, (3072, 512, 256, 128, 64), learning_rate_init=1e-4, batch_size=128, max_iter=50
    ),
}
DEFAULT_BANK = tuple(_DEFAULTS)
CLASSIFIERS = tuple(_PRESETS)


def make_classifier(name: str, **params: Any) -> Member:
    """Return a fresh, seeded scikit-learn classifier.

    Parameters
    ----------
    name : str
        One of `CLASSIFIERS`.
    **params
        Overrides of the preset. Every name takes `random_state`, even one that draws nothing.
    """
    if name not in _PRESETS:
        raise InputError(f"There is no classifier {name!r}. Choose from: {', '.join(CLASSIFIERS)}.")
    model = _PRESETS[name]()
    known = model.get_params()
    if unknown := params.keys() - known.keys() - {"random_state"}:
        raise InputError(f"{name} has no parameter {min(unknown)!r}. It takes: {', '.join(known)}.")
    return model.set_params(**{key: params[key] for key in params.keys() & known.keys()})


def fit_bank(
    X: ArrayLike,
    y: ArrayLike,
    names: Iterable[str] = DEFAULT_BANK,
    groups: ArrayLike | None = None,
    random_state: int | None = 0,
) -> dict[str, Member]:
    """Fit several classifiers, validating, scaling, binning and taking the covariance once.

    Each comes out as it would from `make_classifier(name).fit(X, y)`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    names : iterable of str
    groups : array-like of shape (n_samples,), optional
        Kept whole by any member that splits its rows.
    random_state : int or None

    Returns
    -------
    dict of name to fitted classifier
    """
    models = {name: make_classifier(name, random_state=random_state) for name in names}
    data = TrainingSet(X, y, groups)
    return {name: model.fit_shared(data) for name, model in models.items()}
