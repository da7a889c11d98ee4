import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from featurelab import evaluate, fit
from featurelab.base.errors import InputError
from featurelab.evaluation import BayesianSearch
from featurelab.evaluation.tuning.spaces import Space
from featurelab.export import export_model, load_model
from featurelab.extractors import FineTunedCNN

ROWS, LABELS, GROUPS = np.arange(60)[:, None], np.arange(60) // 4 % 2, np.arange(60) // 4
LEVEL = {"level": {"low": 0.0, "high": 1.0}}


class Log:
    """What the estimators below did. It decides no result, so it has no part in a key."""

    calls = stop_at = None

    def cache_identity(self):
        return None


LOG = Log()


class Hill(ClassifierMixin, BaseEstimator):
    """Scores best at level 0.3, and records the rows that it is fitted to and scored on."""

    def __init__(self, level=0.0):
        self.level = level

    def fit(self, X, y):
        if self.level > 1:
            raise ValueError("too high")
        self.rows_, self.classes_ = set(X[:, 0]), np.unique(y)
        return self

    def predict(self, X):
        LOG.calls.append(("predict", self.rows_, set(X[:, 0])))
        return np.zeros(len(X), int)

    def score(self, X, y):
        if len(LOG.calls) == LOG.stop_at:
            raise KeyboardInterrupt
        LOG.calls.append(("score", self.rows_, set(X[:, 0])))
        return -abs(self.level - 0.3)


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    monkeypatch.setattr(LOG, "calls", [])
    return LOG.calls


def test_it_finds_the_top_and_prunes_on_the_way(calls):
    search = BayesianSearch(Hill(), LEVEL, 25).fit(ROWS, LABELS)
    assert search.best_estimator_.level == pytest.approx(0.3, abs=0.03)
    assert search.development_score_ == search.trials_["development_score"].max()
    assert not hasattr(search, "best_score_")
    pruned = (search.trials_["state"] == "pruned").sum()
    assert len(calls) == 3 * 25 - 2 * pruned < 3 * 25


def test_it_sees_no_outer_test_row_and_splits_no_group(calls):
    search = BayesianSearch(Hill(), LEVEL, 2)
    assert is_classifier(search)
    evaluate(make_pipeline(search), ROWS, LABELS, GROUPS, cv=3)
    assert [kind for kind, _, _ in calls] == (["score"] * 6 + ["predict"]) * 3
    for start in range(0, len(calls), 7):
        *inner, (_, _, outer_test) = calls[start : start + 7]
        for _, train, test in inner:
            assert not (train | test) & outer_test
            assert not set(GROUPS[list(train)]) & set(GROUPS[list(test)])


def test_an_interrupted_study_resumes_as_if_unbroken(tmp_path, calls, monkeypatch):
    search = BayesianSearch(Hill(), LEVEL, 8, prune=False, storage=tmp_path / "a b?%41")
    monkeypatch.setattr(LOG, "stop_at", 19)
    with pytest.raises(KeyboardInterrupt):
        search.fit(ROWS, LABELS)
    monkeypatch.setattr(LOG, "stop_at", None)
    search.fit(ROWS, LABELS)
    assert len(calls) == 19 + 2 * 3
    assert len(list(search.storage.glob("*.db"))) == 1
    unbroken = BayesianSearch(Hill(), LEVEL, 8, prune=False).fit(ROWS, LABELS)
    pd.testing.assert_frame_equal(search.trials_, unbroken.trials_)

    search.set_params(n_trials=1)
    jobs = (ROWS, LABELS), (ROWS + 1, LABELS), (ROWS, 1 - LABELS), (ROWS, LABELS, GROUPS)
    for job, expected in zip(jobs, (0, 3, 3, 3), strict=True):
        calls.clear()
        search.fit(*job)
        assert len(calls) == expected


def test_steps_can_be_choices_and_the_result_exports(tmp_path):
    X, y = make_classification(80, 6, class_sep=2, random_state=0)
    model = Pipeline([("scale", StandardScaler()), ("last", DummyClassifier())])
    search = BayesianSearch(model, {"last": [DummyClassifier(), LogisticRegression()]}, 6)
    assert isinstance(
        fit(search, X, y, np.arange(80) // 2).best_params_["last"], LogisticRegression
    )
    predictor = load_model(export_model(search, tmp_path / "model.onnx"))
    np.testing.assert_allclose(predictor.predict_proba(X), search.predict_proba(X), atol=1e-5)


def test_it_tunes_a_regressor_over_whole_numbers():
    search = BayesianSearch(Ridge(), {"alpha": {"low": 1, "high": 10**6, "log": True}}, 6)
    assert evaluate(search, ROWS, ROWS[:, 0] / 7, cv=2).score > 0.9
    assert isinstance(search.fit(ROWS, ROWS[:, 0] / 7).best_params_["alpha"], int)


def test_a_network_is_scored_on_its_own_validation_groups():
    images = np.random.default_rng(0).integers(0, 99, (60, 8, 8), dtype=np.uint8)
    images[LABELS == 1, :4] += 150
    network = FineTunedCNN("small_cnn", size=8, epochs=10, augmentation="none", runtime="keras")
    search = BayesianSearch(network, {"learning_rate": [3e-3]}, 1).fit(images, LABELS, GROUPS)
    assert search.development_score_ == 1
    assert not len(search.best_estimator_.validation_rows_)
    with pytest.raises(InputError, match="aren't held out"):
        search.score(images, LABELS)
    names = Space(None, make_pipeline(network, Ridge())).distributions
    assert {"finetunedcnn__dense", "finetunedcnn__batch_size"} < set(names)


def test_failed_trials_are_listed_unless_all_fail():
    search = BayesianSearch(Hill(), {"level": [0.5, 2]}, 5).fit(ROWS, LABELS)
    assert set(search.trials_.query("level == 2")["error"]) == {"too high"}
    with pytest.raises(InputError, match=r"Every trial failed\. The first: too high"):
        BayesianSearch(Hill(), {"level": [2]}, 2).fit(ROWS, LABELS)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (None, "no FineTunedCNN"),
        ({}, "give a dict"),
        (LEVEL, "name it 'hill__level'"),
        ({"hill__level": []}, "list of choices"),
        ({"hill__level": 0.5}, "list of choices"),
        ({"hill__level": {"low": 0.0, "high": 1, "log": True}}, "list of choices"),
    ],
)
def test_bad_spaces_are_refused(space, message):
    with pytest.raises(InputError, match=message):
        BayesianSearch(make_pipeline(Hill()), space).fit(ROWS, LABELS)
