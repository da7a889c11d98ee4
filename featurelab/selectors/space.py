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
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split
from featurelab.base.threads import thread_count
from featurelab.selectors import pilot
from featurelab.selectors.guides import forward_ridge
from featurelab.selectors.objectives.base import FastObjective, Objective, with_forced
from featurelab.selectors.objectives.cubic import CubicObjective
from featurelab.selectors.objectives.knn import KNNObjective
from featurelab.selectors.objectives.linear import LinearObjective
from featurelab.selectors.objectives.wrapped import FunctionObjective, cross_validated
from featurelab.selectors.problem import Problem
from featurelab.selectors.rows import TrainingRows

OBJECTIVES = ("auto", "linear", "knn", "cubic")
_MAX_DEFAULT_FEATURES = 1024
_FEW_ROWS = 150
_SHORT_TABLE, _WIDE_TABLE, _USUAL_SIZE = 1000, 100, 64
#: The largest subset for which a population goes its own way, and the cubic objective is quick.
_SMALL_SUBSET = 10
#: With fewer groups than these, in all and for each feature kept, a long search fits noise.
_LEAST_GROUPS, _GROUPS_A_FEATURE = 500, 40


@dataclass(frozen=True)
class Settings:
    """The parameters of a selector that shape its search space.

    Neither bound on the size counts the forced columns.
    """

    objective: Any
    scoring: Any
    cv: int | list[Split]
    min_features: int
    max_features: int | None
    aids: frozenset[str]
    seed: int
    n_jobs: int | None


@dataclass(frozen=True)
class SearchSpace:
    """What to search. Masks, and `ranking`, refer to `features`, which are columns of X.

    Attributes
    ----------
    wide : bool
        The subset is small and the candidates many, so the population may leave the ranking's head.
    supported : bool or None
        Whether the rows can support a long search, or None if the user asked for one regardless.
    """

    objective: Objective
    description: str
    features: NDArray[np.intp]
    sizes: range
    ranking: NDArray[np.intp] | None = None
    start_sizes: tuple[int, ...] = ()
    wide: bool = False
    supported: bool | None = None
    is_fast: bool = False


def make_space(rows: TrainingRows, settings: Settings) -> SearchSpace:
    """Resolve the settings for one validated table."""
    objective = settings.objective
    if isinstance(objective, str):
        check_choice("objective", objective, OBJECTIVES)
    else:
        usable = hasattr(objective, "fit") or callable(objective)
        require("objective", objective, usable, "a name, an estimator or a function")
    if not (candidates := _fast_candidates(rows, settings)):
        return _wrapped_space(rows, settings)
    if (largest := candidates[0].largest) is not None:
        settings = _within(largest, len(rows.forced), settings)
    return _fast_space(rows, candidates, settings)


def _within(largest: int, n_forced: int, settings: Settings) -> Settings:
    wanted = settings.max_features or max(settings.min_features, _SMALL_SUBSET - n_forced)
    if wanted + n_forced > largest:
        raise InputError(
            f"The cubic objective scores at most {largest} features together, and this needs "
            f'{wanted + n_forced}. Lower max_features, or use objective="knn".'
        )
    return replace(settings, max_features=wanted)


def _fast_candidates(rows: TrainingRows, settings: Settings) -> list[FastObjective]:
    """Return the fast objectives that can serve these settings, the safest first."""
    name, scoring = settings.objective, settings.scoring
    if isinstance(name, FastObjective):
        return [clone(name).set_params(n_jobs=name.n_jobs or settings.n_jobs)]
    if not isinstance(name, str):
        return []
    common: dict[str, Any] = {"random_state": settings.seed, "n_jobs": settings.n_jobs}
    if name == "cubic":
        require("scoring", scoring, scoring is None, 'None with objective="cubic"')
        return [CubicObjective(**common)]
    as_in_papers = name == "knn" and scoring == "accuracy"
    as_in_papers |= name != "linear" and scoring in (None, "accuracy") and not settings.aids
    if as_in_papers and rows.task == "classification":
        return [KNNObjective(smooth=False, clip=False, **common)]
    if scoring is not None:
        return []
    if name == "knn":
        return [KNNObjective(**common)]
    # Few rows can't estimate how many features vary together, and a strong penalty doesn't try.
    one_target = name == "auto" and _is_short_and_wide(rows) and len(rows.encoded()[0]) == 1
    few = one_target or len(rows.y) < min(rows.X.shape[1], _FEW_ROWS)
    alphas = (10.0, 0.3) if few else (0.3, 10.0)
    linear: list[FastObjective] = [LinearObjective(a, settings.cv, **common) for a in alphas]
    return [*linear, KNNObjective(**common)] if name == "auto" else linear[:1]


def _fast_space(
    rows: TrainingRows, candidates: list[FastObjective], settings: Settings
) -> SearchSpace:
    guided, threads = "guide" in settings.aids, thread_count(settings.n_jobs)
    # A named objective is one to maximise. "auto" is after held-out accuracy, and a free search
    # fits noise: the fewer the independent groups, the closer it stays to the guide.
    cautious = len(candidates) > 1
    short = cautious and _is_short_and_wide(rows)
    problem = Problem.build(rows, candidates[0].clip, threads, guided, by_rank=short).varying()
    objective, ceiling = candidates[0], min(settings.max_features or 2**62, problem.n_features)
    size, usual = ceiling, min(_USUAL_SIZE, problem.n_features // 2) if short else None
    floor = min(settings.min_features, ceiling)
    if piloted := cautious or (guided and settings.max_features is None):
        objective, size = pilot.choose(
            problem, candidates, floor, settings.max_features, usual, settings.seed, threads
        )
    if not guided:
        return _bound(objective, problem, range(floor, ceiling + 1))

    if settings.max_features is None:
        ceiling = min(ceiling, max(size, min(_MAX_DEFAULT_FEATURES, problem.n_samples // 50)))
    freedom = problem.n_groups // 32 if cautious else problem.n_samples // 16
    ranking, n_sure = objective.rank(problem, _pool_size(ceiling, freedom))
    # The pilot sees a sample, and so misses weak features that a tall table shows beyond doubt.
    ceiling = min(ceiling, max(size, n_sure))
    pool = ranking[: _pool_size(ceiling, freedom)]

    # Only groups count: a search fits the quirks of 200 patients, however many rows each has.
    n_groups, total = problem.n_groups, ceiling + problem.n_forced
    supported = n_groups >= max(_LEAST_GROUPS, _GROUPS_A_FEATURE * total) if cautious else None
    small = supported and total <= _SMALL_SUBSET
    if small and pilot.cubic_suits(problem.with_features(pool[:ceiling]), settings.seed):
        objective = CubicObjective(random_state=settings.seed, n_jobs=settings.n_jobs)
    if wide := bool(small) or isinstance(objective, CubicObjective):
        more = forward_ridge(problem, _pool_size(ceiling, n_groups // 8), 0.3, threads)[0]
        pool = np.r_[pool, more[~np.isin(more, pool)]]
    # Nearest neighbours do best with fewer features than other classifiers do.
    held = cautious and isinstance(objective, KNNObjective) and "steps" in settings.aids
    return replace(
        _bound(
            objective, problem.with_features(pool), range(ceiling if held else floor, ceiling + 1)
        ),
        ranking=np.arange(len(pool)),
        start_sizes=_halvings(ceiling, floor)[: 1 if piloted else 4],
        wide=wide,
        supported=supported,
    )


def _is_short_and_wide(rows: TrainingRows) -> bool:
    """Tell a table like a radiomics study's: skewed columns, weak effects and a noisy pilot."""
    return len(rows.y) < _SHORT_TABLE and rows.X.shape[1] >= _WIDE_TABLE


def _bound(objective: FastObjective, problem: Problem, sizes: range) -> SearchSpace:
    forced = np.arange(problem.n_forced + problem.n_features) < problem.n_forced
    scorer = with_forced(objective.bind(problem.joined()), forced)
    return SearchSpace(scorer, objective.describe(), problem.features, sizes, is_fast=True)


def _pool_size(ceiling: int, freedom: int) -> int:
    return ceiling + max(4, ceiling // 4, min(freedom, 384))


def _halvings(size: int, floor: int) -> tuple[int, ...]:
    return tuple(size >> halvings for halvings in range((size // floor).bit_length()))


def _wrapped_space(rows: TrainingRows, settings: Settings) -> SearchSpace:
    """Prepare for the user's own measure, which may reward anything, so no feature is ruled out."""
    model = settings.objective
    if isinstance(model, str):
        model = _stand_in(model, rows.task == "regression", sparse.issparse(rows.X))
    features = np.flatnonzero(~rows.is_forced)
    ceiling = min(settings.max_features or len(features), len(features))
    floor, function, ranking = min(settings.min_features, ceiling), model, None
    if hasattr(model, "fit"):
        rows.encoded()  # Refuses a single class.
        splits = rows.splits(settings.cv, settings.seed)
        function = cross_validated(model, settings.scoring, splits, rows.task)
        if "guide" in settings.aids:
            problem = Problem.build(rows, screening=True)
            length = max(floor, min(ceiling, pilot.DEFAULT_CEILING))
            best = LinearObjective().rank(problem, length)[0]
            floor = min(floor, len(best))
            ranking = np.searchsorted(features, problem.features[best])
    return SearchSpace(
        with_forced(FunctionObjective(function, rows, settings.n_jobs), rows.is_forced),
        getattr(model, "__name__", type(model).__name__),
        features,
        range(floor, ceiling + 1),
        ranking,
        () if ranking is None else _halvings(len(ranking), floor),
    )


def _stand_in(name: str, regression: bool, is_sparse: bool) -> Any:
    """Return a model of a fast objective's kind, for a scorer that needs its predictions."""
    if name == "knn":
        model = KNeighborsRegressor() if regression else KNeighborsClassifier()
    else:
        model = Ridge() if regression else LogisticRegression(max_iter=1000)
    return make_pipeline(StandardScaler(with_mean=not is_sparse), model)
