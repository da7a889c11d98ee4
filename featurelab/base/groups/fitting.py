"""Fitting that tells every nested step the groups, the weights, the task and what came before."""

from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA, IncrementalPCA, KernelPCA, TruncatedSVD
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_memory

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.groups import routing
from featurelab.base.groups.patients import resolve_groups as resolve_groups
from featurelab.base.groups.routing import ROUTED_NAMES, Changes, learners, parameter
from featurelab.base.groups.splits import check_weights, group_codes
from featurelab.base.pipelines import fused_parts, pipeline_steps
from featurelab.base.tasks import TASKS, decide_task, guess_task

Model = TypeVar("Model")

_PROJECTIONS = (PCA, IncrementalPCA, KernelPCA, TruncatedSVD)
_GRIDS = ("param_grid", "param_distributions")


@dataclass(frozen=True)
class _Facts:
    """What a step is told besides X and y. `components` says that X is a PCA's scores."""

    groups: NDArray | None
    sample_weight: NDArray | None
    task: str
    components: bool = False

    @property
    def grouped(self) -> bool:
        return self.groups is not None and len(set(self.groups.tolist())) < len(self.groups)


def fit(
    model: Model,
    X: Any,
    y: Any,
    groups: ArrayLike | None = None,
    *,
    task: str = "auto",
    sample_weight: ArrayLike | None = None,
) -> Model:
    """Fit any estimator so that none of its inner splits divides a group.

    Groups reach every nested step whose `fit` takes them, a grid's candidates included. A nested
    `cv=5`, `KFold` or `StratifiedKFold`, which would ignore them, is replaced by grouped folds
    during the fit. A classifier whose `scaling` is "auto" is told whether it follows a PCA.

    Parameters
    ----------
    model : estimator
        It is fitted in place, and its parameters are left as they were.
    X : array-like of shape (n_samples, ...)
        Features, or images.
    y : array-like of shape (n_samples,)
        The target.
    groups : array-like of shape (n_samples,), default=None
        Each row's patient. By default, those of the images that `X` holds or was extracted from.
    task : {"auto", "classification", "regression"}, default="auto"
        Told to every nested step whose own `task` is "auto". By default it is that of the last
        step: a classifier's is classification.
    sample_weight : array-like of shape (n_samples,), default=None
        Each row's weight, for every step that takes one. The step that predicts must.

    Returns
    -------
    model : estimator
        The same estimator, fitted.

    See Also
    --------
    evaluate : Fits a copy in this way for each fold.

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
    check_choice("task", task, TASKS)
    groups = resolve_groups(X, groups, strict=False)
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X if y is None else y)
    if groups is not None:
        group_codes(groups, n_rows)
    weights = None if sample_weight is None else check_weights(sample_weight, n_rows)
    _fit(model, X, y, _Facts(groups, weights, task_of(model, y, task)))
    return model


def fit_rows(
    model: Any, X: Any, y: NDArray, groups: NDArray | None, rows: NDArray, task: str = "auto"
) -> Any:
    """Fit a fresh copy of `model` on some rows, with the groups that the caller resolved."""
    facts = _Facts(None if groups is None else groups[rows], None, task_of(model, y, task))
    return _fit(clone(model), _safe_indexing(X, rows), y[rows], facts)[0]


def gives_components(model: Any) -> bool:
    """Tell whether fitted steps give unwhitened principal components, or a selection of them."""
    return _gives_components(model, False)


def _gives_components(model: Any, gets_components: bool) -> bool:
    for _, step in pipeline_steps(model):
        if not all(isinstance(part, SelectorMixin | str) for _, part in fused_parts(step)):
            gets_components = isinstance(step, _PROJECTIONS) and not parameter(step, "whiten")
    return gets_components


def _predicts(step: Any) -> bool:
    return hasattr(step, "__sklearn_tags__") and (is_classifier(step) or is_regressor(step))


def task_of(model: Any, y: Any, task: str = "auto") -> str:
    """Take the task from the last step, or else decide it here, so that no fold decides anew."""
    if task != "auto" or y is None:
        return task
    last = model
    while isinstance(last, Pipeline) and last.steps:
        last = last.steps[-1][1]
    if parameter(last, "task") is None:
        inner = parameter(last, "estimator")
        if inner is not None and parameter(inner, "task") is not None:
            return task_of(inner, y, task)
        if _predicts(last):
            return "classification" if is_classifier(last) else "regression"
    tasks = [parameter(step, "task") for step in learners(model)]
    stated = [told for told in tasks if told in TASKS[1:]]
    return stated[-1] if stated else decide_task(y) if "auto" in tasks else "auto"


class GroupedPipeline(Pipeline):
    """Stands in for a Pipeline inside a search, and fits each candidate as `fit` would."""

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, training_weight: Any = None, **params: Any
    ) -> Self:
        """Fit the steps, whichever of them the search has put in."""
        with config_context(enable_metadata_routing=False):
            if params:  # A later caller's, in a Pipeline's own form.
                return super().fit(X, y, **params)
            groups = None if groups is None else np.asarray(groups)
            _fit_steps(self, X, y, _Facts(groups, training_weight, task_of(self, y)))
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the last step's score."""
        with config_context(enable_metadata_routing=False):
            return super().score(X, y, sample_weight)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask for groups and weights, since a candidate may need them where these steps don't."""
        request = MetadataRequest(type(self).__name__)
        for name in ROUTED_NAMES.values():
            request.fit.add_request(param=name, alias=True)
        return request


def _fit(step: Any, X: Any, y: Any, facts: _Facts, transform: bool = False) -> tuple[Any, Any]:
    """Fit a step. Return it, and if asked, what it makes of X."""
    if step is None or isinstance(step, str):
        return step, X
    if isinstance(step, FrozenEstimator):
        return step.fit(X, y), step.transform(X) if transform else None
    if isinstance(step, Pipeline) and type(step).fit in (Pipeline.fit, GroupedPipeline.fit):
        return step, _fit_steps(step, X, y, facts, transform)
    with Changes() as changes:
        _tell(step, facts, changes)
        if facts.grouped:
            _group_folds(step, X, y, facts, changes)
        arguments = _arguments(step, facts, changes, transform)
        if not transform or not _can_fit_transform(step, arguments):
            step.fit(X, y, **arguments)
            return step, step.transform(X) if transform else None
        return step, step.fit_transform(X, y, **arguments)


def _fit_steps(pipeline: Pipeline, X: Any, y: Any, facts: _Facts, transform: bool = False) -> Any:
    """Fit one step at a time, since what each is told depends on how those before it came out."""
    pipeline.steps = list(pipeline.steps)
    for index, (name, step) in enumerate(pipeline.steps):
        if index == len(pipeline.steps) - 1:
            return _fit(step, X, y, facts, transform)[1]
        if pipeline.memory is None:
            step, X = _fit(step, X, y, facts, True)
        else:
            cached = check_memory(pipeline.memory).cache(_fit)
            step, X = cached(clone(step, safe=False), X, y, facts, True)
        pipeline.steps[index] = name, step
        facts = replace(facts, components=_gives_components(step, facts.components))
    raise InputError("The Pipeline has no steps; give it at least one.")


def _can_fit_transform(step: Any, arguments: dict[str, Any]) -> bool:
    if not hasattr(step, "fit_transform"):
        return False
    known = signature(step.fit_transform).parameters
    return arguments.keys() <= known.keys() or any(p.kind is p.VAR_KEYWORD for p in known.values())


def _tell(step: Any, facts: _Facts, changes: Changes) -> None:
    for inner in learners(step):
        if parameter(inner, "task") == "auto":
            changes.set(inner, "task", facts.task)
        if parameter(inner, "scaling") == "auto" and facts.components:
            changes.set(inner, "scaling", "shared")
        # A step that takes groups fits its parts itself, and a union fits them in place.
        for name in ("estimator", "estimators", "regressor"):
            if parameter(inner, name) is not None and not routing.takes(inner, "groups"):
                changes.set(inner, name, _with_stand_ins(parameter(inner, name)))


def _with_stand_ins(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_with_stand_ins, value))
    return GroupedPipeline(**value.get_params(deep=False)) if type(value) is Pipeline else value


def _told_later(step: Any) -> set[int]:
    """Identify the estimators inside a stand-in, or any other step that hands on groups itself."""
    holders = [inner for inner in learners(step) if routing.takes(inner, "groups")]
    later = [holder.get_params(deep=False) for holder in holders]
    if isinstance(parameter(step, "estimator"), GroupedPipeline):
        later += [parameter(step, name) for name in _GRIDS]
    return {id(inner) for inner in learners(later)}


def _group_folds(step: Any, X: Any, y: Any, facts: _Facts, changes: Changes) -> None:
    task = facts.task
    if task == "auto":  # No step cares, so a wrong guess only leaves the folds less balanced.
        task = (np.ndim(y) == 1 and guess_task(y)) or "regression"
    later = _told_later(step)
    for inner in learners(step):
        if id(inner) in later:
            continue
        for name in _GRIDS:
            if parameter(inner, name) and not isinstance(inner.estimator, GroupedPipeline):
                changes.set(inner, name, routing.grouped_grid(inner, parameter(inner, name), task))
        if not routing.splits_rows(inner):
            continue
        given = inner.cv
        changes.set(inner, "cv", routing.grouped_cv(inner, given, task))
        if inner is step and not routing.takes(step, "groups"):
            # Its rows are known, so it needs no way to receive groups.
            changes.set(step, "cv", list(step.cv.split(X, y, facts.groups)))
        elif not (routing.takes(inner, "groups") or routing.routes(inner, "groups")):
            raise routing.ignores_groups(inner, given)


def _arguments(step: Any, facts: _Facts, changes: Changes, transform: bool) -> dict[str, Any]:
    """Return what to pass to the step's `fit`, and turn routing on if its parts need that."""
    given = {"groups": facts.groups, "sample_weight": facts.sample_weight}
    given = {name: value for name, value in given.items() if value is not None}
    if not given:
        return {}
    arguments = {name: value for name, value in given.items() if routing.takes(step, name)}
    later = _told_later(step)
    parts = [inner for inner in learners(step) if inner is not step and id(inner) not in later]
    if parts and "groups" not in arguments:
        for name in given:
            for inner in parts:
                changes.request(inner, name)
        routed = {
            ROUTED_NAMES[n]: v for n, v in given.items() if routing.routes(step, ROUTED_NAMES[n])
        }
        if routed:
            changes.enter_context(config_context(enable_metadata_routing=True))
        if routed and "final_estimator" in vars(step):
            # A stack hands its last estimator whatever it was given, wanted or not.
            default = LogisticRegression() if is_classifier(step) else RidgeCV()
            last = default if step.final_estimator is None else step.final_estimator
            changes.set(step, "final_estimator", GroupedPipeline([("final", last)]))
        if facts.grouped and "groups" not in routed:
            for inner in filter(routing.splits_rows, parts):
                raise routing.ignores_groups(inner, inner.cv)
        arguments |= routed
    weighted = arguments.keys() & {"sample_weight", ROUTED_NAMES["sample_weight"]}
    if "sample_weight" in given and not weighted and not transform and _predicts(step):
        raise InputError(
            f"{type(step).__name__} takes no sample_weight; leave it out, or use another model."
        )
    return arguments
