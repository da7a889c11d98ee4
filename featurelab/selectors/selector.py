"""The scikit-learn selector that runs any search."""

from collections.abc import Collection, Iterable
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import resolve_groups
from featurelab.base.progress import progress_bar
from featurelab.selectors.aids import AIDS
from featurelab.selectors.ledger import Budget, Ledger, front
from featurelab.selectors.loop import Run
from featurelab.selectors.objectives.base import Masks
from featurelab.selectors.objectives.linear import LinearObjective
from featurelab.selectors.searches.protocol import Search
from featurelab.selectors.searches.settings import search_settings, with_settings
from featurelab.selectors.space import Settings, make_space
from featurelab.selectors.support import SupportSelector, column_names, generator
from featurelab.selectors.workers import serial_blas

_HISTORY = ("evaluations", "seconds", "best_score", "n_features")


class Weights(TypedDict, total=False):
    """Not named in `fit`'s signature, where it would promise that weights equal repeated rows."""

    sample_weight: ArrayLike | None


@dataclass(repr=False, eq=False)
class SearchSelector(SupportSelector):
    """Select the features of the best subset that a search finds.

    Parameters
    ----------
    search : Search
        The algorithm that proposes subsets, such as `PSO(inertia=0.7)`, or your own.
        `set_params(search__inertia=0.5)` changes a setting.
    objective : {"auto", "linear", "knn", "cubic"}, object or callable, default="auto"
        What scores a subset. "auto" tries the fast objectives on held-out training rows, takes
        the best, and searches only as far as the rows support. A fast objective may be given as
        an object. An estimator is cross-validated. A callable takes `(X[:, mask], y)`, or the
        mask alone, and returns a score, higher being better.
    max_features : int, default=None
        The most features to keep. With None, the selector finds how many are worth keeping.
    min_features : int, default=1
        The fewest to keep, where that many vary. Equal to `max_features`, it fixes the size.
    include : array-like of names, numbers or booleans, default=None
        Columns to keep whatever their merit. They count toward `max_features`.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds classes or a quantity. In a Pipeline, `featurelab.fit` takes "auto"
        from the last step; otherwise it is read from the values.
    max_evaluations : int, default=5000
        The most distinct subsets to score, the aids' included.
    max_time : float, default=None
        Seconds, set-up included, after which no further population is scored.
    cv : int, splitter or (train, test) pairs, default=5
        Folds for "linear" and for estimators. "knn" and "cubic" make their own.
    scoring : str or callable, default=None
        A scikit-learn scorer. "knn" has a fast path for "accuracy"; with any other pairing of a
        named objective and a scorer, a stock estimator is cross-validated, far more slowly.
    aids : bool, or a list of "guide", "steps" and "polish", default=True
        Help that any search can have: a start from a ranking of the features, proposals cut down
        to small changes, and a last round of exchanges. True gives all three, but only the start
        where the search is wide: under "cubic", or under "auto" with up to ten features and many
        rows. False gives the papers' plain algorithm, in which "auto" and "knn" mean 1-NN accuracy.
    population : int, default=50
        Subsets a generation, from 4.
    size_weight : float, default=0.0
        Taken off the score in proportion to the share of the features kept. Papers use 0.01.
    patience : int, default=None
        End the search after this many subsets with no improvement. None is 1,000 under "auto"
        with the guide, and otherwise no limit.
    random_state : int, RandomState or None, default=0
        One seed gives one result for any `n_jobs`, unless `max_time` is set.
    n_jobs : int, default=None
        None is a thread a core for the fast objectives, and one process for the others.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    support_ : bool ndarray of shape (n_features_in_,)
        The columns that are kept.
    included_ : bool ndarray of shape (n_features_in_,)
        The columns that `include` names.
    task_ : {"classification", "regression"}
        How the target was read.
    best_score_ : float
        The exact score of `support_`. The search chose it, so it is no estimate of accuracy.
    n_evaluations_ : int
        The distinct subsets that were scored.
    objective_ : str
        The objective that was used.
    stop_reason_ : str
        A sentence on why the search ended.
    stopped_early_ : bool
        Whether it scored fewer subsets than `max_evaluations`.
    guide_support_ : bool ndarray of shape (n_features_in_,), or None
        The top of the ranking, from which the search started. None if there was no ranking.
    guide_score_ : float or None
        Its exact score.
    history_ : dict of ndarrays
        "evaluations", "seconds", "best_score" and "n_features", as the search went on.
    front_ : dict of ndarrays
        "n_features", "score" and "support" of the subsets that no smaller one matches, and
        last of `support_`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a data frame.

    See Also
    --------
    QGASelector, DESelector, PSOSelector : This selector, each with one search.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import PSO, SearchSelector
    >>> selector = SearchSelector(PSO(transfer="s"), max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    __metadata_request__fit = {"groups": True, "sample_weight": True}  # noqa: RUF012

    search: Search
    objective: Any = "auto"
    _: KW_ONLY
    max_features: int | None = None
    min_features: int = 1
    include: Any = None
    task: str = "auto"
    max_evaluations: int = 5000
    max_time: float | None = None
    cv: Any = 5
    scoring: Any = None
    aids: bool | Collection[str] = True
    population: int = 50
    size_weight: float = 0.0
    patience: int | None = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        beside: Any = None,
        **weights: Unpack[Weights],
    ) -> Self:
        """Search. Ctrl-C leaves the best subset so far on the selector.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,)
            Classes, or a quantity.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient, never judge one another. By default, the
            patients of the images that `X` was extracted from.
        beside : array-like of names, numbers or booleans, default=None
            Columns that something else keeps. They are scored with every subset, so the search
            looks for what they lack, but they are not selected, unless no other is left.
        **weights : dict
            `sample_weight`, of shape (n_samples,): how much each row counts in every ranking
            and score. Unlike a repeated row, a heavy one is never used to judge itself.

        Returns
        -------
        self : object
            The fitted selector.
        """
        self._check_parameters()
        if unknown := weights.keys() - {"sample_weight"}:
            raise TypeError(f"fit() got an unexpected keyword argument {unknown.pop()!r}")
        budget = Budget(self.max_evaluations, self.max_time, self.patience)
        groups = resolve_groups(X, groups, strict=False)
        rows = self._validate(X, y, groups, weights.get("sample_weight"))
        if not (forced := self.included_ | self._columns("beside", beside)).all():
            rows = replace(rows, forced=np.flatnonzero(forced))
        aids, rng = self._aids(), generator(self.random_state)
        seed = int(rng.integers(2**31))
        objective = self.objective
        if isinstance(objective, LinearObjective):
            objective = objective.for_weighty(rows)
        # Resolved once against the user's own labels and groups, since it may be a generator.
        rows, cv = rows.weighty(self.cv if isinstance(self.cv, int) else rows.splits(self.cv, seed))
        n_included = int(self.included_.sum())
        floor = max(1, self.min_features - n_included)
        ceiling = self.max_features and self.max_features - n_included
        settings = Settings(objective, self.scoring, cv, floor, ceiling, aids, seed, self.n_jobs)
        with progress_bar(type(self).__name__, self.max_evaluations, self.verbose) as advance:
            with serial_blas():
                space = make_space(rows, settings)
            price = self.size_weight / self.n_features_in_
            ledger = Ledger(space.objective, space.sizes, budget, price, advance)
            # Small steps would climb as well under any search, so a wide one goes without them.
            local = not (space.wide and isinstance(self.aids, bool | np.bool_))
            run = Run(deepcopy(self._search()), space, ledger, aids, rng, local)
            try:
                with serial_blas() if space.is_fast else nullcontext():
                    self._spend(run)
            except KeyboardInterrupt:
                if ledger.leader.size:
                    with serial_blas():
                        ledger.verify(ledger.leader)
                if ledger.exact:
                    self._record(run)
                raise
        self._record(run)
        return self

    def subset(self, max_features: int) -> Masks:
        """Return a smaller subset than `support_`, with no new search.

        Parameters
        ----------
        max_features : int
            The most features to keep.

        Returns
        -------
        mask : bool ndarray of shape (n_features_in_,)
            The best subset found of at most that size.
        """
        check_is_fitted(self, "support_")
        sizes = self.front_["n_features"]
        if max_features < sizes[0]:
            raise InputError(
                f"The smallest subset on the front has {sizes[0]} features. "
                f"Fit again with max_features={max_features}."
            )
        return self.front_["support"][sizes <= max_features][-1]

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each column of `X`.

        Returns
        -------
        frame : DataFrame
            `kept`; `included`; `in_guide`, whether the search started with it; and `enters_at`,
            the size of the smallest subset of `front_` that has it.
        """
        frame, front = super().to_frame(), self.front_
        sizes = pd.Series(
            front["n_features"][front["support"].argmax(axis=0)], frame.index, "Int64"
        )
        return frame.assign(
            in_guide=False if self.guide_support_ is None else self.guide_support_,
            enters_at=sizes.where(front["support"].any(axis=0)),
        )

    def history_frame(self) -> pd.DataFrame:
        """Return `history_` as a data frame."""
        check_is_fitted(self, "support_")
        return pd.DataFrame(self.history_)

    def front_frame(self) -> pd.DataFrame:
        """Return a row for each subset of `front_`: `n_features`, `score` and its `features`."""
        check_is_fitted(self, "support_")
        names = column_names(self)
        subsets = [names[mask].tolist() for mask in self.front_["support"]]
        return pd.DataFrame({key: self.front_[key] for key in ("n_features", "score")}).assign(
            features=subsets
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters and, if `deep`, the search's settings as `search__NAME`."""
        parameters = super().get_params(deep)
        if deep and _is_search(search := self._search()):
            parameters |= {f"search__{k}": value for k, value in search_settings(search).items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters. `search__NAME` replaces the search by one with that setting changed."""
        settings = [key for key in params if key.startswith("search__")]
        changes = {key.removeprefix("search__"): params.pop(key) for key in settings}
        super().set_params(**params)
        if changes:
            self.search = with_settings(self._search(), changes)
        return self

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = super().__repr__(N_CHAR_MAX)
        if not hasattr(self, "stop_reason_"):
            return text
        return (
            f"<{text}: keeps {self.support_.sum():,} of {self.n_features_in_:,} features, by "
            f"{self.objective_}, after {self.n_evaluations_:,} subsets>"
        )

    def _search(self) -> Search:
        return self.search

    def _spend(self, run: Run) -> None:
        run.spend(self.population)

    def _check_parameters(self) -> None:
        require(
            "search", self.search, _is_search(self._search()), "an object with start, ask and tell"
        )
        require("aids", self.aids, self._aids() <= set(AIDS), f"True, False or a list from {AIDS}")
        check_count("max_evaluations", self.max_evaluations, 1)
        check_count("population", self.population, 4)
        check_number("size_weight", self.size_weight, 0, np.inf)
        for name in ("max_features", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        check_count("min_features", self.min_features, 1)
        if self.max_features is not None:
            check_number("min_features", self.min_features, 1, self.max_features)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 1e-9, np.inf)

    def _aids(self) -> frozenset[str]:
        if isinstance(self.aids, bool | np.bool_):
            return frozenset(AIDS if self.aids else ())
        several = isinstance(self.aids, Iterable) and not isinstance(self.aids, str)
        return frozenset(map(str, self.aids if several else [self.aids]))

    def _record(self, run: Run) -> None:
        def widened(mask: Masks) -> Masks:
            support = self.included_.copy()
            support[run.space.features[mask]] = True
            return support

        ledger = run.ledger
        ledger.log()
        size = ledger.winner[1].sum()
        smaller = front({k: best for k, best in ledger.exact.items() if k < size})
        scores, masks = zip(*smaller, ledger.winner, strict=True)
        support = np.array([widened(mask) for mask in masks])
        self.front_ = {
            "n_features": support.sum(axis=1),
            "score": np.array(scores),
            "support": support,
        }
        self.support_, self.best_score_ = support[-1], scores[-1]
        self.guide_score_ = run.guide[0] if run.guide else None
        self.guide_support_ = widened(run.guide[1]) if run.guide else None
        self.n_evaluations_, self.objective_ = len(ledger.seen), run.space.description
        self.stop_reason_, self.stopped_early_ = run.ending, len(ledger.seen) < self.max_evaluations
        self.history_ = dict(
            zip(_HISTORY, map(np.array, zip(*ledger.history, strict=True)), strict=True)
        )
        self.history_["n_features"] += self.included_.sum()


def _is_search(search: Any) -> bool:
    return isinstance(search, Search) and not isinstance(search, type)
