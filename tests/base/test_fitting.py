"""`fit` gets groups, weights and the task to every step, however it is nested."""

import pickle

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union

from featurelab import InputError, fit
from featurelab.classifiers import make_classifier
from featurelab.evaluation import BayesianSearch

GROUPS = np.arange(60) // 3
X = np.column_stack([GROUPS, np.random.default_rng(0).normal(size=(60, 2))])
Y = GROUPS % 2
TOLD = []


@pytest.fixture(autouse=True)
def forget():
    TOLD.clear()


class Listener(TransformerMixin, BaseEstimator):
    """A user's own step, with no metadata request."""

    def __init__(self, task="auto"):
        self.task = task

    def fit(self, X, y, groups=None, sample_weight=None):
        TOLD.append((X[:, 0], groups, sample_weight, self.task))
        self.n_features_in_ = X.shape[1]
        return self

    def transform(self, X):
        return X


class Witness(ClassifierMixin, BaseEstimator):
    """It notes whether it was fitted on whole groups."""

    def fit(self, X, y):
        TOLD.append(set(np.unique(X[:, 0], return_counts=True)[1]) == {3})
        self.classes_, self.coef_ = np.unique(y), np.arange(X.shape[1], 0, -1)
        return self

    def predict_proba(self, X):
        share = 1 / (1 + np.exp(X[:, -1] / 30))
        return np.column_stack([share, 1 - share])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def steps(first="passthrough", last=None):
    return Pipeline([("first", first), ("last", LogisticRegression() if last is None else last)])


LISTENING = {
    "step": steps(Listener()),
    "union": steps(make_union(make_pipeline(Listener()), PCA(1))),
    "swapped in": GridSearchCV(steps(), {"first": ["passthrough", Listener()]}, cv=2),
    "swapped out": GridSearchCV(steps(Listener()), {"first": [Listener(), None]}, cv=2),
    "adaboost": steps(Listener(), AdaBoostClassifier(n_estimators=2)),
    "searched adaboost": GridSearchCV(steps(Listener(), AdaBoostClassifier(n_estimators=2)), {}),
    "threshold": TunedThresholdClassifierCV(steps(Listener()), cv=2),
    "calibrated": CalibratedClassifierCV(steps(Listener()), cv=2),
    "voting": VotingClassifier([("a", steps(Listener())), ("b", LogisticRegression())]),
}


@pytest.mark.parametrize("name", LISTENING)
@pytest.mark.parametrize("groups", [GROUPS, np.arange(60)], ids=["patients", "distinct"])
def test_a_users_step_is_told_everything(name, groups):
    model, table = LISTENING[name], np.column_stack([groups, X[:, 1:]])
    before = repr(model)
    fit(model, table, Y, groups, sample_weight=groups + 1)
    assert TOLD
    for rows, told, weights, task in TOLD:
        assert rows.tolist() == told.tolist() == (weights - 1).tolist()
        assert task == "classification"
    assert repr(model) == before
    assert pickle.loads(pickle.dumps(model)).predict(table).shape == (60,)


def calibrated(cv=3):
    return CalibratedClassifierCV(Witness(), cv=cv)


SPLITTING = {
    "threshold": TunedThresholdClassifierCV(Witness()),
    "hold-out": TunedThresholdClassifierCV(Witness(), cv=0.3),
    "searched threshold": GridSearchCV(TunedThresholdClassifierCV(Witness(), cv=3), {}, cv=3),
    "candidate": GridSearchCV(steps(), {"last": [calibrated(KFold(3, shuffle=True))]}, cv=3),
    "candidate's cv": GridSearchCV(steps(last=calibrated()), {"last__cv": [3, 4]}, cv=3),
    "cv in the grid": GridSearchCV(calibrated(), {"cv": [3, 7]}, cv=3),
    "bayesian": BayesianSearch(steps(last=calibrated()), {"last__cv": [3, 4]}, 1, cv=3),
    "elimination": steps(RFECV(Witness(), cv=7)),
    "stack": StackingClassifier([("a", calibrated())], cv=3),
}


@pytest.mark.parametrize("name", SPLITTING)
def test_no_inner_split_divides_a_group(name):
    order = np.random.default_rng(0).permutation(60)
    fit(SPLITTING[name], X[order], Y[order], GROUPS[order])
    assert set(TOLD) == {True}


def test_adaboost_and_frozen_models_are_accepted():
    boost = AdaBoostClassifier(n_estimators=2)
    assert fit(GridSearchCV(boost, {}), X, Y, GROUPS).n_splits_ == 5
    frozen = FrozenEstimator(GridSearchCV(PCA(), {"n_components": [2]}, cv=2).fit(X))
    model = fit(steps(frozen, make_classifier("fine_knn")), X, Y, GROUPS)
    assert frozen.estimator.cv == 2
    assert np.ptp(model[-1].scale_) == 0
    fit(CalibratedClassifierCV(FrozenEstimator(model)), X, Y, GROUPS)


def test_the_task_is_the_last_steps_unless_it_is_given():
    fit(steps(Listener(), Ridge()), X, Y)
    fit(make_pipeline(Listener()), X, Y, task="regression")
    fit(make_pipeline(Listener(), Listener("regression")), X, Y)
    fit(GridSearchCV(steps(Listener(), Ridge()), {}, cv=2), X, Y)
    assert {told[3] for told in TOLD} == {"regression"}


def test_each_candidate_is_told_its_own_scaling():
    for first, shared in ((PCA(), True), (PCA(whiten=True), False), ("passthrough", False)):
        search = GridSearchCV(steps(PCA(), make_classifier("fine_knn")), {"first": [first]}, cv=2)
        best = fit(search, X, Y).best_estimator_
        assert (best[-1].scale_[0] == best[-1].scale_[1] > 1.1) == shared


def test_a_pipelines_cache_is_used(tmp_path):
    for _ in range(2):
        model = fit(steps(Listener()).set_params(memory=str(tmp_path)), X, Y, GROUPS)
    assert len(TOLD) == 1
    assert model.predict(X).shape == (60,)


def test_weights_are_never_dropped_in_silence():
    with pytest.raises(InputError, match="takes no sample_weight"):
        fit(steps(last=KNeighborsClassifier()), X, Y, sample_weight=GROUPS)
    with pytest.raises(InputError, match="finite numbers from 0"):
        fit(steps(), X, Y, sample_weight=GROUPS - 1)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "name", ["RidgeCV", "RidgeClassifierCV", "LassoCV", "LogisticRegressionCV"]
)
def test_models_that_tune_themselves_are_accepted(name):
    model = steps(last=getattr(linear_model, name)())
    for groups in (GROUPS, np.arange(60)):
        assert fit(model, X, Y, groups, sample_weight=GROUPS + 1).predict(X).shape == (60,)
    assert fit(GridSearchCV(model, {}, cv=2), X, Y, GROUPS).best_estimator_[-1].cv is None
