"""A recipe's settings as scikit-learn steps."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab import evaluation
from featurelab.base.pipelines import Steps
from featurelab.base.tasks import Task
from featurelab.classifiers import make_classifier
from featurelab.evaluation.controls import control
from featurelab.extractors import AttentionExtractor, CNNExtractor, FineTunedCNN
from featurelab.extractors.training.branches import SMALL_CNN
from featurelab.selectors import SELECTORS, SerialFusion
from featurelab.studies.models import ridge
from featurelab.studies.recipes.fused_heads import FusedHeads
from featurelab.studies.recipes.lenet import LENET, lenet5
from featurelab.studies.recipes.schema import HEAD, as_list, attends

Settings = Mapping[str, Any]

_RANKED_FEATURES = 20


class NetworkOptions(TypedDict, total=False):
    """The parameters of a network that belong to the machine, not to the recipe."""

    store: str | Path | None
    weights: str | Path | None
    verbose: bool


class FittingPCA(TransformerMixin, BaseEstimator):
    """Exact PCA, whose number of components shrinks to what the training rows allow.

    Attributes
    ----------
    pca_ : PCA
    """

    def __init__(self, n_components: float = 0.99) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to the rows of `X`."""
        X = validate_data(self, X, ensure_min_samples=2)
        rows, columns = X.shape
        solver = "covariance_eigh" if rows > columns else "full"
        size = min(self.n_components, rows - 1, columns)
        self.pca_ = PCA(size, svd_solver=solver).fit(X)
        return self

    def transform(self, X: Any) -> NDArray[np.floating]:
        """Return the rows' scores."""
        check_is_fitted(self)
        return self.pca_.transform(validate_data(self, X, reset=False))

    def unwrap(self) -> PCA:
        """Return the fitted PCA, for timing and export."""
        return self.pca_


def make_steps(settings: Settings, options: NetworkOptions, task: Task) -> Steps:
    """Return the recommended pipeline's steps. `options` go to each network."""
    steps = [("network", _network(settings, options, task))]
    if "selection" in settings:
        steps.append(("selection", make_selection(settings)))
    if "pca" in settings:
        steps += [("scale", StandardScaler()), ("pca", FittingPCA(settings["pca"]["components"]))]
    recommended = settings["classifiers"]["recommended"]
    scaling = "shared" if "pca" in settings else "each"
    if task == "regression":
        steps.append(("classifier", ridge("pca" in settings)))
    elif isinstance(recommended, list):
        choices = [classifier(settings, name, scaling) for name in recommended]
        search = GridSearchCV(Pipeline([("chosen", choices[0])]), {"chosen": choices}, cv=3)
        steps.append(("classifier", search))
    elif recommended != HEAD:
        steps.append(("classifier", classifier(settings, recommended, scaling)))
    return steps


def classifier(settings: Settings, name: str, scaling: str) -> Any:
    """Return a member of the bank, with the recipe's seed and any parameters that it gives."""
    parameters = {"scaling": scaling} | classifier_changes(settings, name)
    return make_classifier(name, random_state=settings["evaluation"]["seed"], **parameters)


def classifier_changes(settings: Settings, name: str) -> dict[str, Any]:
    """Return the parameters in which the recipe departs from a classifier's preset."""
    budget = settings["attention"].get("svm_budget") if attends(settings) else None
    softened = (
        {"budget": budget} if budget and "budget" in make_classifier(name).get_params() else {}
    )
    return softened | settings["classifiers"].get(name, {})


def pretrained_names(settings: Settings) -> list[str]:
    """Return the recipe's backbones that need weights, and don't start from scratch."""
    names = as_list(settings["network"]["backbone"])
    return [name for name in names if name not in (SMALL_CNN, LENET) or "training" not in settings]


def pretrained(settings: Settings, options: NetworkOptions) -> Steps:
    """Return a frozen extractor for each of those. Under attention, it averages the same maps."""
    if attends(settings):
        return [(name, head.averaging()) for name, head in _attention(settings, options)]
    return _for_each_backbone(CNNExtractor, settings, options)


def _attention(settings: Settings, options: NetworkOptions) -> Steps:
    seeded = {**settings["attention"], "random_state": settings["evaluation"]["seed"], **options}
    seeded.pop("svm_budget", None)
    return _for_each_backbone(AttentionExtractor, settings, seeded)


def _for_each_backbone(kind: type, settings: Settings, options: Mapping[str, Any]) -> Steps:
    parameters = {**settings["network"], **options}
    # A backbone may be a file's path, which can't name a step.
    return [
        (re.sub(r"[\W_]+", "_", Path(name).stem), kind(**parameters | {"backbone": name}))
        for name in pretrained_names(settings)
    ]


def fuse(parts: Steps, unique: bool = True, complement: bool = False) -> Any:
    """Return the only part, or the fusion of several."""
    if len(parts) == 1:
        return parts[0][1]
    return SerialFusion(parts, unique=unique, complement=complement)


def _network(settings: Settings, options: NetworkOptions, task: Task) -> Any:
    if attends(settings):
        heads = _attention(settings, options)
        predicts = settings["classifiers"]["recommended"] == HEAD and task != "regression"
        return FusedHeads(heads) if predicts and len(heads) > 1 else fuse(heads)
    if "training" not in settings:
        return fuse(pretrained(settings, options))
    seed = settings["evaluation"]["seed"]
    parameters: dict[str, Any] = {**settings["network"], **settings["training"], **options}
    if as_list(parameters["backbone"]) == [LENET]:
        parameters |= {"backbone": lenet5(seed), "weights": None}
    network = FineTunedCNN(**parameters, random_state=seed)
    if "search" not in settings:
        return network
    search, store = settings["search"], options["store"]
    storage = Path(store, "searches") if store else None
    return evaluation.BayesianSearch(
        network, search.get("space"), search["trials"], storage=storage, random_state=seed
    )


def make_selection(settings: Settings) -> Any:
    """Return the recipe's selector, or the fusion of its selectors."""
    parameters = dict(settings["selection"])
    methods, unique = parameters.pop("methods"), parameters.pop("unique", True)
    complement = parameters.pop("complement", False)
    parameters.pop("controls", None)
    parameters.pop("keep_covariates", None)
    seed = settings["evaluation"]["seed"]

    def selector(method: str) -> Any:
        if method in SELECTORS:
            return SELECTORS[method](random_state=seed, **parameters)
        return control(method, parameters.get("max_features", _RANKED_FEATURES), seed)

    selectors = [(method, selector(method)) for method in methods]
    return fuse(selectors, unique, complement)
