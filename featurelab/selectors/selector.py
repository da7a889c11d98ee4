"""The scikit-learn selector that runs any search."""

from collections.abc import Collection
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.errors import InputError
from featurelab.base.progress import progress_bar
from featurelab.selectors.aids import AIDS
from featurelab.selectors.ledger import Budget, Ledger, front
from featurelab.selectors.loop import Run
from featurelab.selectors.objectives.base import FastObjective, Masks
from featurelab.selectors.searches.protocol import Search
from featurelab.selectors.space import SearchSpace, Settings, make_space
from featurelab.selectors.support import SupportSelector
from featurelab.selectors.workers import serial_blas

_HISTORY = ("evaluations", "seconds", "best_score", "n_features")


@dataclass(repr=False, eq=False)
class SearchSelector(SupportSelector):
    """Select the features of the best subset that a search finds.

    Parameters
    ----------
    search : Search
        The algorithm that proposes subsets, such as `PSO(inertia=0.7)`, or your own.
    objective : {"auto", "linear", "knn"}, fast objective, estimator or callable, default="auto"
        What scores a subset. "auto" tries the fast objectives on held-out training rows, and
        takes the best. An estimator is cross-validated. A callable takes `(X[:, mask], y)`, or
        the mask alone, and returns a score, higher being better.
    max_features : int, default=None
        The most features to keep. With None, the selector finds how many are worth keeping.
    max_evaluations : int, default=5000
        The most distinct subsets to score, the aids' included.
    max_time : float, default=None
        Seconds, set-up included, after which no further population is scored.
    cv : int, splitter or (train, test) pairs, default=5
        Folds for "linear" and for estimators. "knn" leaves out one group at a time.
    scoring : str or callable, default=None
        A scikit-learn scorer. "knn" has a fast path for "accuracy"; with any other pairing of a
        named objective and a scorer, a stock estimator is cross-validated, far more slowly.
    aids : bool, or a list of "guide", "steps" and "polish", default=True
        Help that any search can have: a start from a ranking of the features, proposals cut down
        to small changes, and a last round of exchanges. False gives the papers' plain algorithm,
        in which "auto" and "knn" mean 1-NN accuracy.
    population : int, default=50
        Subsets a generation, from 4.
    size_weight : float, default=0.0
        Taken off the score in proportion to the share of the features kept. Papers use 0.01.
    patience : int, default=None
        End the search after this many subsets with no improvement.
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
    best_score_ : float
        The exact score of `support_`. The search chose it, so it is no estimate of accuracy.
    n_evaluations_ : int
        The distinct subsets that were scored.
    objective_ : str
        The objective that was used.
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

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    search: Search
    objective: Any = "auto"
    _: KW_ONLY
    max_features: int | None = None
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

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search. Ctrl-C leaves the best subset so far on the selector.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The table.
        y : array-like of shape (n_samples,)
            Classes, or a quantity.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group, such as a patient, never judge one another.

        Returns
        -------
        self : object
            The fitted selector.
        """
        self._check_parameters()
        budget = Budget(self.max_evaluations, self.max_time, self.patience)
        rows, aids, seed = self._validate(X, y, groups), self._aids(), self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if hasattr(seed, "randint") else seed)
        settings = Settings(
            self.objective,
            self.scoring,
            self.cv,
            self.max_features,
            aids,
            int(rng.integers(2**31)),
            self.n_jobs,
        )
        with progress_bar(type(self).__name__, self.max_evaluations, self.verbose) as advance:
            with serial_blas():
                space = make_space(rows, settings)
            price = self.size_weight / self.n_features_in_
            ledger = Ledger(space.objective, space.sizes, budget, price, advance)
            try:
                with serial_blas() if isinstance(space.objective, FastObjective) else nullcontext():
                    Run(deepcopy(self.search), space, ledger, aids, rng).spend(self.population)
            except KeyboardInterrupt:
                if ledger.leader.size:
                    with serial_blas():
                        ledger.verify(ledger.leader)
                if ledger.exact:
                    self._record(ledger, space)
                raise
        self._record(ledger, space)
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
        check_is_fitted(self)
        sizes = self.front_["n_features"]
        if max_features < sizes[0]:
            raise InputError(
                f"The smallest subset on the front has {sizes[0]} features. "
                f"Fit again with max_features={max_features}."
            )
        return self.front_["support"][sizes <= max_features][-1]

    def _check_parameters(self) -> None:
        usable = isinstance(self.search, Search) and not isinstance(self.search, type)
        require("search", self.search, usable, "an object with start, ask and tell")
        check_count("max_evaluations", self.max_evaluations, 1)
        check_count("population", self.population, 4)
        check_number("size_weight", self.size_weight, 0, np.inf)
        for name in ("max_features", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        if self.max_time is not None:
            check_number("max_time", self.max_time, 1e-9, np.inf)

    def _aids(self) -> frozenset[str]:
        if isinstance(self.aids, bool | np.bool_):
            return frozenset(AIDS if self.aids else ())
        aids = frozenset([self.aids] if isinstance(self.aids, str) else self.aids)
        require("aids", self.aids, aids <= set(AIDS), f"True, False or a list from {AIDS}")
        return aids

    def _record(self, ledger: Ledger, space: SearchSpace) -> None:
        ledger.log()
        size = ledger.winner[1].sum()
        smaller = front({k: best for k, best in ledger.exact.items() if k < size})
        scores, masks = zip(*smaller, ledger.winner, strict=True)
        support = np.zeros((len(masks), self.n_features_in_), bool)
        support[:, space.features] = masks
        self.front_ = {
            "n_features": support.sum(axis=1),
            "score": np.array(scores),
            "support": support,
        }
        self.support_, self.best_score_ = support[-1], scores[-1]
        self.n_evaluations_, self.objective_ = len(ledger.seen), space.description
        self.history_ = dict(
            zip(_HISTORY, map(np.array, zip(*ledger.history, strict=True)), strict=True)
        )
