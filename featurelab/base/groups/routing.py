"""Getting groups and weights to the estimators inside one of scikit-learn's meta-estimators."""

from collections.abc import Iterator
from contextlib import ExitStack
from inspect import signature
from numbers import Integral
from typing import Any

from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GroupShuffleSplit, KFold, StratifiedKFold, check_cv
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

from featurelab.base.errors import InputError
from featurelab.base.groups.splits import GroupedFolds
from featurelab.base.pipelines import nested_estimators

#: Weights are routed under another name, or each scorer would have to say whether it wants them.
ROUTED_NAMES = {"groups": "groups", "sample_weight": "training_weight"}
_ROUTERS = (Pipeline, FeatureUnion, ColumnTransformer, RidgeCV, RidgeClassifierCV)


class Changes(ExitStack):
    """Parameters that are set for the length of a fit."""

    def set(self, estimator: Any, name: str, value: Any) -> None:
        """Set an attribute until the exit."""
        self.callback(setattr, estimator, name, getattr(estimator, name))
        setattr(estimator, name, value)

    def request(self, estimator: Any, name: str) -> None:
        """Have scikit-learn route `name` to an estimator whose `fit` takes it, until the exit."""
        if takes(estimator, name) and hasattr(estimator, "set_fit_request"):
            # There is no public way to take a request back.
            self.callback(
                setattr, estimator, "_metadata_request", estimator._get_metadata_request()
            )
            with config_context(enable_metadata_routing=True):
                estimator.set_fit_request(**{name: name == "groups" or ROUTED_NAMES[name]})


def learners(model: Any) -> Iterator[Any]:
    """Yield a model and its nested estimators, but none that is frozen."""
    steps = list(nested_estimators(model))
    frozen = [step for step in steps if isinstance(step, FrozenEstimator)]
    skipped = {id(inner) for inner in nested_estimators(frozen)}
    return (step for step in steps if id(step) not in skipped)


def parameter(step: Any, name: str, default: Any = None) -> Any:
    """Return a step's own parameter. A wrapper's attribute may be that of what it wraps."""
    return getattr(step, "__dict__", {}).get(name, default)


def takes(step: Any, name: str) -> bool:
    """Tell whether a step's own `fit` uses `name`."""
    parameters = signature(step.fit).parameters if hasattr(step, "fit") else {}
    if name in parameters:
        return True
    # Asking scikit-learn takes longer than a small fit, and these two answers are known.
    if type(step) in _ROUTERS or all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
        return False
    routing = _routing(step)
    return not isinstance(routing, MetadataRouter | None) and bool(routing.consumes("fit", [name]))


def routes(step: Any, name: str, method: str = "fit") -> bool:
    """Tell whether, with routing on, `name` would reach the step or anything inside it."""
    routing = _routing(step)
    return routing is not None and bool(routing.consumes(method, [name]))


def _routing(step: Any) -> Any:
    try:
        return get_routing_for_object(step)
    except (NotImplementedError, RecursionError):
        # AdaBoost has no routing, and RidgeCV's asks its default scorer, which asks RidgeCV.
        return None


def splits_rows(step: Any) -> bool:
    """Tell whether a step makes folds of its own. Given splits, or "prefit", are the user's."""
    cv = parameter(step, "cv", "none")
    drawn = isinstance(cv, Integral | float | None) or hasattr(cv, "get_n_splits")
    return drawn and bool(parameter(step, "calibrate", True))


def grouped_cv(step: Any, cv: Any, task: str) -> Any:
    """Return a `cv` like the given one that keeps groups whole, or refuse it."""
    if isinstance(cv, KFold | StratifiedKFold | Integral | None):
        return GroupedFolds(check_cv(cv).get_n_splits(), task=task)
    if isinstance(cv, float):
        return GroupShuffleSplit(1, test_size=cv, random_state=0)
    if hasattr(cv, "get_n_splits") and not routes(cv, "groups", "split"):
        raise ignores_groups(step, cv)
    return cv


def grouped_grid(search: Any, grid: Any, task: str) -> Any:
    """Return a search's grid, with grouped folds in place of any `cv` that it tries."""
    if isinstance(grid, list | tuple):
        return [grouped_grid(search, part, task) for part in grid]
    tried = [key for key in grid if key.rpartition("__")[2] == "cv"]
    return dict(grid) | {key: [grouped_cv(search, cv, task) for cv in grid[key]] for key in tried}


def ignores_groups(step: Any, cv: Any) -> InputError:
    """Return the error for folds that would divide groups."""
    return InputError(
        f"{type(step).__name__}(cv={cv!r}) splits rows without regard to groups. "
        "Give it a group-aware splitter or explicit splits, or use another step."
    )
