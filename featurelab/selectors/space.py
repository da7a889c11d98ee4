"""From a selector's settings and its data to an objective, candidate features and a ceiling."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featurelab.base.checks import check_choice, require
from featurelab.base.groups.splits import make_splits
from featurelab.base.threads import thread_count
from featurelab.selectors import pilot
from featurelab.selectors.objectives.base import FastObjective, Objective
from featurelab.selectors.objectives.knn import KNNObjective
from featurelab.selectors.objectives.linear import LinearObjective
from featurelab.selectors.objectives.wrapped import FunctionObjective, cross_validated
from featurelab.selectors.problem import Problem, TrainingRows, encode_target

_NAMES = ("auto", "linear", "knn")
_MAX_DEFAULT_FEATURES = 1024
_FEW_ROWS = 150


@dataclass(frozen=True)
class Settings:
    """The parameters of a selector that shape its search space."""

    objective: Any
    scoring: Any
    cv: Any
    max_features: int | None
    aids: frozenset[str]
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class SearchSpace:
    """What to search. Masks, and `ranking`, refer to `features`, which are columns of X."""

    objective: Objective
    description: str
    features: NDArray[np.intp]
    sizes: range
    ranking: NDArray[np.intp] | None = None
    start_sizes: tuple[int, ...] = ()


def make_space(rows: TrainingRows, settings: Settings) -> SearchSpace:
    """Resolve the settings for one validated table."""
    objective = settings.objective
    if isinstance(objective, str):
        check_choice("objective", objective, _NAMES)
    else:
        usable = hasattr(objective, "fit") or callable(objective)
        require("objective", objective, usable, "a name, an estimator or a function")
    if not isinstance(settings.cv, int):
        # Resolved once against the user's own labels and groups, since it may be a generator.
        cv = make_splits(settings.cv, rows.y, rows.groups, settings.seed)
        settings = replace(settings, cv=cv)
    candidates = _fast_candidates(rows, settings)
    return _fast_space(rows, candidates, settings) if candidates else _wrapped_space(rows, settings)


def _fast_candidates(rows: TrainingRows, settings: Settings) -> list[FastObjective]:
    """Return the fast objectives that can serve these settings, the safest first."""
    name, scoring = settings.objective, settings.scoring
    if isinstance(name, FastObjective):
        return [clone(name).set_params(n_jobs=name.n_jobs or settings.n_jobs)]
    if not isinstance(name, str):
        return []
    common: dict[str, Any] = {"random_state": settings.seed, "n_jobs": settings.n_jobs}
    as_in_papers = name == "knn" and scoring == "accuracy"
    as_in_papers |= name != "linear" and scoring in (None, "accuracy") and not settings.aids
    if as_in_papers and rows.task == "classification":
        return [KNNObjective(smooth=False, clip=False, **common)]
    if scoring is not None:
        return []
    if name == "knn":
        return [KNNObjective(**common)]
    # Few rows can't estimate how many features vary together, and a strong penalty doesn't try.
    alphas = (10.0, 0.3) if len(rows.y) < min(rows.X.shape[1], _FEW_ROWS) else (0.3, 10.0)
    linear: list[FastObjective] = [LinearObjective(a, settings.cv, **common) for a in alphas]
    return [*linear, KNNObjective(**common)] if name == "auto" else linear[:1]


def _fast_space(
    rows: TrainingRows, candidates: list[FastObjective], settings: Settings
) -> SearchSpace:
    guided, threads = "guide" in settings.aids, thread_count(settings.n_jobs)
    problem = Problem.build(rows, candidates[0].clip, threads, screening=guided).varying()
    features = problem.features
    objective, ceiling = candidates[0], min(settings.max_features or len(features), len(features))
    size, piloted = ceiling, len(candidates) > 1 or (guided and settings.max_features is None)
    if piloted:
        objective, size = pilot.choose(
            problem, candidates, settings.max_features, settings.seed, threads
        )
    if not guided:
        sizes = range(1, ceiling + 1)
        return SearchSpace(objective.bind(problem), objective.describe(), features, sizes)

    if settings.max_features is None:
        ceiling = min(ceiling, max(size, min(_MAX_DEFAULT_FEATURES, problem.n_samples // 50)))
    # A named objective is one to maximise. "auto" is after held-out accuracy, and a free search
    # fits noise: the fewer the independent groups, the closer it stays to the guide.
    cautious = len(candidates) > 1
    freedom = (problem.groups.max() + 1) // 32 if cautious else problem.n_samples // 16
    ranking, n_sure = objective.rank(problem, _pool_size(ceiling, freedom))
    # The pilot sees a sample, and so misses weak features that a tall table shows beyond doubt.
    ceiling = min(ceiling, max(size, n_sure))
    pool = ranking[: _pool_size(ceiling, freedom)]
    # Nearest neighbours do best with fewer features than other classifiers do.
    held = cautious and isinstance(objective, KNNObjective) and "steps" in settings.aids
    return SearchSpace(
        objective.bind(problem.with_features(pool)),
        objective.describe(),
        features[pool],
        range(ceiling if held else 1, ceiling + 1),
        ranking=np.arange(len(pool)),
        start_sizes=_halvings(ceiling)[: 1 if piloted else 4],
    )


def _pool_size(ceiling: int, freedom: int) -> int:
    return ceiling + max(4, ceiling // 4, min(freedom, 384))


def _halvings(size: int) -> tuple[int, ...]:
    return tuple(size >> halvings for halvings in range(size.bit_length()))


def _wrapped_space(rows: TrainingRows, settings: Settings) -> SearchSpace:
    """Prepare for the user's own measure, which may reward anything, so no feature is ruled out."""
    model, X = settings.objective, rows.X
    if isinstance(model, str):
        model = _stand_in(model, rows.task == "regression", sparse.issparse(X))
    features = np.arange(X.shape[1])
    ceiling = min(settings.max_features or len(features), len(features))
    function, ranking = model, None
    if hasattr(model, "fit"):
        encode_target(rows)  # Refuses a single class.
        splits = make_splits(settings.cv, rows.y, rows.groups, settings.seed)
        function = cross_validated(model, settings.scoring, splits)
        if "guide" in settings.aids:
            problem = Problem.build(rows, screening=True)
            length = min(ceiling, pilot.DEFAULT_CEILING)
            ranking = problem.features[LinearObjective().rank(problem, length)[0]]
    return SearchSpace(
        FunctionObjective(function, rows, settings.n_jobs),
        getattr(model, "__name__", type(model).__name__),
        features,
        range(1, ceiling + 1),
        ranking,
        () if ranking is None else _halvings(len(ranking)),
    )


def _stand_in(name: str, regression: bool, is_sparse: bool) -> Any:
    """Return a model of a fast objective's kind, for a scorer that needs its predictions."""
    if name == "knn":
        model = KNeighborsRegressor() if regression else KNeighborsClassifier()
    else:
        model = Ridge() if regression else LogisticRegression(max_iter=1000)
    return make_pipeline(StandardScaler(with_mean=not is_sparse), model)
