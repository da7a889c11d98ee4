"""Bayesian search over any estimator's parameters, on the training rows alone."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import joblib
import numpy as np
import optuna
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from optuna.trial import TrialState
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_count
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import fit, resolve_groups
from featurelab.base.groups.splits import Split
from featurelab.base.progress import progress_bar
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.tuning.spaces import Space, configure

_VALIDATION = 0.2
_STARTUP_TRIALS = 5

Report = Callable[[float], None]


class BayesianSearch(MetaEstimatorMixin, BaseEstimator):
    """Choose parameters with Optuna's tree-structured Parzen estimator, then refit.

    It is an estimator, so under `evaluate` it searches inside each training fold and never sees
    the test rows.

    Parameters
    ----------
    estimator : estimator
        A `FineTunedCNN` on its own is trained once a trial, scored by its accuracy on its own
        validation groups, and can be pruned after any epoch. Anything else, or any estimator with
        a `scoring`, is cross-validated and can be pruned after any fold.
    space : dict, default=None
        From a parameter's name to a list of choices, or to ``{"low": ..., "high": ...}`` with
        perhaps ``"log": True``. By default `NETWORK_SPACE`, for the estimator's `FineTunedCNN`.
    n_trials : int, default=20
        In all, counting those already in `storage`.
    cv : int, splitter or (train, test) pairs, default=3
        The folds that score a trial.
    scoring : str or callable, default=None
        A scikit-learn scorer; by default, the estimator's `score`.
    prune : bool, default=True
        Drop a trial that falls below the median of the finished ones, once five have finished.
    storage : str or Path, default=None
        A folder of studies. A search with the same data and settings goes on from its last trial.
    random_state : int, RandomState or None, default=0
        Seeds the proposals.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    best_params_ : dict
        Those of the best trial.
    best_estimator_ : estimator
        Refitted on all the rows.
    development_score_ : float
        The best trial's score. It is the highest of many on the rows that chose it, so it is
        optimistic: report what `evaluate` gives for the whole search.
    trials_ : DataFrame
        One row a trial: `state`, `development_score`, `error`, and its parameters.

    See Also
    --------
    ablate : Change one factor at a time.

    References
    ----------
    .. [1] J. Bergstra, R. Bardenet, Y. Bengio and B. Kégl, "Algorithms for hyper-parameter
       optimization", NeurIPS 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.evaluation import BayesianSearch
    >>> space = {"C": {"low": 0.01, "high": 10.0, "log": True}}
    >>> search = BayesianSearch(make_classifier("logistic"), space, n_trials=3)
    >>> len(search.fit(*load_wine(return_X_y=True)).trials_)
    3
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any] | None = None,
        n_trials: int = 20,
        *,
        cv: Any = 3,
        scoring: Any = None,
        prune: bool = True,
        storage: str | Path | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.space = space
        self.n_trials = n_trials
        self.cv = cv
        self.scoring = scoring
        self.prune = prune
        self.storage = storage
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search, then refit. By default `groups` are those that the image references carry."""
        check_count("n_trials", self.n_trials, 1)
        space = Space(self.space, self.estimator)
        X, y = indexable(X, np.asarray(y))
        groups = resolve_groups(X, groups)
        seed = int(check_random_state(self.random_state).randint(2**30))
        if self.scoring is None and has_fit_parameter(self.estimator, "on_epoch"):
            splits, score = [], partial(_score_by_epoch, X, y, groups)
        else:
            folds = Folds.make(X, y, groups, self.cv, model=self.estimator)
            splits, score = folds.splits, partial(_score_by_fold, folds, self.scoring)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            trials = self._search(self._open(X, y, groups, splits), space, score, seed)
        finally:
            optuna.logging.set_verbosity(verbosity)
        self._record(trials, space)
        self.best_estimator_: Any = fit(configure(self.estimator, self.best_params_), X, y, groups)
        return self

    def _open(self, X: Any, y: Any, groups: NDArray | None, splits: list[Split]) -> optuna.Study:
        pruners = optuna.pruners
        pruner = pruners.MedianPruner(_STARTUP_TRIALS) if self.prune else pruners.NopPruner()
        options: dict[str, Any] = {}
        if self.storage is not None:
            job = clone(self).set_params(n_trials=1, cv=None, storage=None, verbose=False)
            folder = Path(self.storage).expanduser().absolute()
            folder.mkdir(parents=True, exist_ok=True)
            file = folder / f"{identity(job, _content(X), y, groups, splits)}.db"
            options = {"storage": f"sqlite:///{quote(str(file))}", "study_name": "search"}
        return optuna.create_study(
            direction="maximize", pruner=pruner, load_if_exists=True, **options
        )

    def _search(self, study: optuna.Study, space: Space, score: Any, seed: int) -> list[Any]:
        """Return the first `n_trials` trials that ran to an end, running those that are missing."""
        for killed in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(killed.number, state=TrialState.FAIL)

        def ended() -> list[Any]:
            trials = study.get_trials(deepcopy=False)
            return [t for t in trials if t.state != TrialState.FAIL or "error" in t.user_attrs]

        with progress_bar("Trials", self.n_trials, self.verbose) as advance:
            advance(min(len(ended()), self.n_trials))
            for number in range(len(ended()), self.n_trials):
                # Seeded by the count, so a killed trial is proposed again and finds its checkpoint.
                study.sampler = optuna.samplers.TPESampler(
                    n_startup_trials=_STARTUP_TRIALS, seed=seed + number
                )
                trial = study.ask(space.distributions)
                model = configure(self.estimator, space.decode(trial.params))
                _run(study, trial, partial(score, model))
                advance(1)
        return ended()[: self.n_trials]

    def _record(self, trials: list[Any], space: Space) -> None:
        finished = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        if not finished:
            raise InputError(f"Every trial failed. The first: {trials[0].user_attrs['error']}")
        best = max(finished, key=lambda trial: trial.value)
        self.best_params_, self.development_score_ = space.decode(best.params), best.value
        self.trials_ = pd.DataFrame(
            {
                "state": trial.state.name.lower(),
                "development_score": trial.value,
                "error": trial.user_attrs.get("error", ""),
                **space.decode(trial.params),
            }
            for trial in trials
        )

    @property
    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    @property
    def classes_(self) -> NDArray:
        """The refitted estimator's classes."""
        return self._best.classes_

    def predict(self, X: Any) -> NDArray:
        """Predict with the refitted estimator."""
        return self._best.predict(X)

    @available_if(lambda self: hasattr(getattr(self, "_best", self.estimator), "predict_proba"))
    def predict_proba(self, X: Any) -> NDArray:
        """Return the refitted estimator's probabilities."""
        return self._best.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "transform"))
    def transform(self, X: Any) -> NDArray:
        """Return the refitted estimator's features."""
        return self._best.transform(X)

    def score(self, X: Any, y: ArrayLike) -> float:
        """Score the refitted estimator by `scoring`."""
        return check_scoring(self._best, self.scoring)(self._best, X, y)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


def _run(study: optuna.Study, trial: optuna.Trial, score: Callable[[Report], float]) -> None:
    scores: list[float] = []

    def report(value: float) -> None:
        scores.append(value)
        trial.report(value, len(scores))
        if trial.should_prune():
            raise optuna.TrialPruned

    try:
        value = score(report)
        if np.isnan(value):
            raise InputError("The score is undefined on some fold; use fewer folds.")
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
    except ValueError as error:  # Such as a rate at which training diverges.
        trial.set_user_attr("error", str(error))
        study.tell(trial, state=TrialState.FAIL)
    else:
        study.tell(trial, value)


def _score_by_epoch(X: Any, y: Any, groups: NDArray | None, network: Any, report: Report) -> float:
    network.set_params(validation_fraction=network.validation_fraction or _VALIDATION)
    network.fit(X, y, groups, on_epoch=lambda epoch: report(epoch["validation_accuracy"]))
    return float(network.history_["validation_accuracy"][network.best_epoch_ - 1])


def _score_by_fold(folds: Folds, scoring: Any, model: Any, report: Report) -> float:
    scores = []
    for _, score in folds.scores(model, scoring):
        scores.append(score)
        report(float(np.mean(scores)))
    return float(np.mean(scores))


def _content(X: Any) -> Any:
    """Identify a table, or images by their pixels: a path may come to hold another picture."""
    listed = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    if listed and all(hasattr(x, "key") or isinstance(x, str | Path) for x in X):
        from featurelab.datasets.scans.pixels import image_key

        return [image_key(image) for image in X]
    return joblib.hash(X)
