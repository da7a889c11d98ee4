"""What every selector promises."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from featurelab import fit
from featurelab.base.errors import InputError
from featurelab.selectors import (
    SELECTORS,
    DESelector,
    KNNObjective,
    LinearObjective,
    PSOSelector,
    QGASelector,
    SearchSelector,
    SerialFusion,
)
from featurelab.selectors.problem import Problem
from tests.selectors.planted import kept, parity, shifted


@pytest.mark.parametrize("name", ["qga", "de", "guide"])
def test_estimator_checks(name):
    objective = "auto" if name == "qga" else "linear"
    results = check_estimator(
        SELECTORS[name](objective, max_evaluations=6), on_skip=None, on_fail=None
    )
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("objective", ["auto", "linear", "knn"])
@pytest.mark.parametrize("name", ["qga", "de", "pso", "sfe"])
def test_finds_planted_columns(name, objective):
    selector = SELECTORS[name](objective, max_features=4, max_evaluations=400)
    assert kept(selector.fit(*shifted(400))) == {0, 1, 2, 3}
    assert selector.n_evaluations_ <= 400


def test_auto_finds_an_interaction_and_stays_under_the_ceiling():
    selector = QGASelector(max_features=16, max_evaluations=500).fit(*parity())
    assert (selector.objective_, kept(selector)) == ("knn", {0, 1})


def test_a_tall_table_keeps_weak_columns_that_the_pilot_cannot_see():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 100), np.float32)
    y = X[:, :40] @ np.r_[[1] * 4, [0.1] * 36] + rng.normal(size=len(X)) > 0
    found = kept(QGASelector("linear", max_evaluations=300).fit(X, y))
    assert len(found & set(range(40))) >= 38
    assert len(found) <= 45


@pytest.mark.parametrize("objective", ["auto", "knn", "cubic"])
def test_regression(objective):
    X, _ = shifted(300, 30)
    selector = DESelector(objective, max_features=2, max_evaluations=300)
    assert kept(selector.fit(X, 1e6 + X[:, 7] - X[:, 9])) == {7, 9}
    assert kept(selector.fit(X, (X[:, 1] + X[:, 2]).astype(object))) == {1, 2}


def test_a_rare_class_gets_its_feature():
    X, y = shifted(600, 40, 2)
    y[:20], X[:20, 30] = 2, X[:20, 30] + 4
    assert kept(PSOSelector(max_features=3, max_evaluations=300).fit(X, y)) == {0, 1, 30}


@pytest.mark.parametrize("aids", [True, False, ["steps"], ["guide", "polish"]], ids=str)
@pytest.mark.parametrize("objective", [LinearObjective(), KNNObjective()], ids=["linear", "knn"])
def test_scores_are_exact_and_the_same_on_any_number_of_threads(objective, aids):
    X, y = shifted(300, 80, 10, 3)
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    one, three = (
        PSOSelector(objective, max_features=12, max_evaluations=600, aids=aids, n_jobs=n).fit(X, y)
        for n in (1, 3)
    )
    assert (kept(one), one.best_score_) == (kept(three), three.best_score_)
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002
    exact = list(map(clone(objective).fit(X, y).exact, one.front_["support"]))
    np.testing.assert_allclose(one.front_["score"], exact, atol=1e-5)
    assert one.best_score_ == one.front_["score"][-1] == one.history_["best_score"][-1]
    assert (np.diff(one.history_["best_score"]) >= 0).all()
    assert one.history_["evaluations"][-1] == one.n_evaluations_ <= 600


def test_a_smaller_subset_needs_no_new_search():
    selector = QGASelector("linear", max_features=20, max_evaluations=800).fit(*shifted(400))
    assert np.flatnonzero(selector.subset(4)).tolist() == [0, 1, 2, 3]
    assert selector.subset(1).sum() == 1
    assert np.array_equal(selector.subset(1000), selector.support_)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_an_estimator_and_scorer(n_jobs):
    (X, y), cv = shifted(90, 8), KFold(3)
    selector = QGASelector(
        GaussianNB(), scoring="roc_auc", cv=cv, max_evaluations=20, n_jobs=n_jobs
    )
    expected = cross_val_score(
        GaussianNB(), selector.fit_transform(X, y), y, cv=cv, scoring="roc_auc"
    )
    assert selector.best_score_ == pytest.approx(expected.mean())


def test_a_scorer_with_a_named_objective():
    selector = QGASelector(scoring="f1", max_features=4, max_evaluations=4).fit(*shifted(200, 8))
    assert 0.8 < selector.best_score_ <= 1


@pytest.mark.parametrize("aids", [True, False])
def test_a_function_is_called_once_a_mask_and_never_over_the_ceiling(aids):
    calls = []

    def objective(mask):
        calls.append(tuple(np.flatnonzero(mask)))
        return mask[[11, 22, 33]].sum()

    selector = QGASelector(objective, max_features=5, max_evaluations=900, aids=aids).fit(
        *shifted()
    )
    assert len(calls) == len(set(calls)) == selector.n_evaluations_
    assert {len(call) for call in calls} <= {1, 2, 3, 4, 5}
    assert kept(selector) >= {11, 22, 33}


def test_ctrl_c_keeps_the_best_so_far():
    scores = []

    def objective(X, y):
        if len(scores) == 7:
            raise KeyboardInterrupt
        scores.append(X.sum())
        return scores[-1]

    (X, y), selector = shifted(), DESelector(objective)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(X, y)
    assert selector.best_score_ == max(scores) == pytest.approx(selector.transform(X).sum())


@pytest.mark.parametrize("objective", ["knn", "linear", lambda mask: mask.sum()])
@pytest.mark.parametrize("limit", [{"max_time": 1e-9}, {"patience": 100}, {"max_evaluations": 1}])
@pytest.mark.parametrize("aids", [True, False])
def test_limits_stop_the_search_with_a_winner(limit, objective, aids):
    settings = {"max_evaluations": 10**7, "max_features": 5, "aids": aids} | limit
    selector = QGASelector(objective, **settings).fit(*shifted(60, 40))
    assert selector.support_.any()
    assert selector.n_evaluations_ < 3000


def test_frames_sparse_matrices_and_pickles_give_one_result():
    X, y = shifted()
    frame = pd.DataFrame(X).add_prefix("gene")
    selector = QGASelector(max_features=4, max_evaluations=200).set_output(transform="pandas")
    selector = pickle.loads(pickle.dumps(selector.fit(frame, np.array(["a", "b"])[y])))
    assert list(selector.transform(frame)) == ["gene0", "gene1", "gene2", "gene3"]
    assert clone(selector).fit(sparse.csr_array(X), y).best_score_ == pytest.approx(
        selector.best_score_
    )


@pytest.mark.parametrize("how", ["fit", "routing"])
def test_groups_reach_every_inner_split(how, monkeypatch):
    X, y = shifted(120, 10)
    groups, seen, original = np.arange(120) // 6, [], Problem.splits

    def spy(problem, cv, seed):
        splits = original(problem, cv, seed)
        seen.extend(len(set(problem.groups[a]) & set(problem.groups[b])) for a, b in splits)
        assert set(np.bincount(problem.groups)) == {6}
        return splits

    monkeypatch.setattr(Problem, "splits", spy)
    fusion = SerialFusion([("de", DESelector(max_evaluations=20))])
    grid = {"serialfusion__de__max_features": [2, 4]}
    search = GridSearchCV(
        make_pipeline(fusion, LogisticRegression()), grid, cv=2, error_score="raise"
    )
    if how == "fit":
        fit(search, X, y, groups)
    else:
        with config_context(enable_metadata_routing=True):
            search.set_params(cv=GroupKFold(2)).fit(X, y, groups=groups)
    assert set(seen) == {0}


@pytest.mark.parametrize("objective", ["knn", "linear"])
def test_a_patients_fingerprint_does_not_pass_for_signal(objective):
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    X, y = rng.normal(size=(40, 12))[groups] + rng.normal(0, 0.05, (400, 12)), groups % 2
    selector = QGASelector(objective, max_features=12, max_evaluations=100)
    assert selector.fit(X, y, groups).best_score_ < selector.fit(X, y).best_score_ - 0.05


@pytest.mark.parametrize("aids", [True, False])
@pytest.mark.parametrize("objective", ["auto", "knn", "cubic"])
def test_awkward_tables(objective, aids):
    X, y = shifted(40, 6, 1)
    X[:, 1], X[:, 2], y[0] = X[:, 0], 7.1, 2
    selector = DESelector(objective, max_features=16, max_evaluations=100, aids=aids)
    found = kept(selector.fit(X, y, np.arange(40) % 3))
    assert found & {0, 1}
    assert 2 not in found
    assert selector.fit(np.ones((40, 3)), y).support_.sum() == 1


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, {"X": np.full((20, 3), np.nan)}, "NaN"),
        ({}, {"y": np.zeros(20)}, "one class"),
        ({}, {"groups": np.arange(20) % 2}, "No class has two groups"),
        ({}, {"groups": np.arange(5)}, "one value for each"),
        ({"cv": KFold(2)}, {"groups": np.arange(20) % 5}, "both sides"),
        ({"objective": "svm"}, {}, "no objective 'svm'"),
        ({"objective": lambda mask: np.nan}, {}, "returned nan"),
        ({"max_features": 0}, {}, "max_features"),
        ({"aids": ["magic"]}, {}, "aids is"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_errors_name_their_cause(settings, data, message):
    X, y = shifted(20, 5)
    with pytest.raises(InputError, match=message):
        QGASelector(**settings).fit(**{"X": X, "y": y} | data)


def test_a_users_search_is_copied_and_checked():
    class Narrow:
        def start(self, masks, scores, rng):
            self.masks = masks[:, 1:]

        def ask(self):
            return self.masks

        def tell(self, masks, scores): ...

    search = Narrow()
    with pytest.raises(ValueError, match=r"Narrow\.ask returned the shape"):
        SearchSelector(search, "linear").fit(*shifted())
    assert not vars(search)


def test_importing_loads_nothing_for_images():
    code = "import sys; from featurelab.selectors import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "featurelab.selectors.selector" in loaded
    assert not {"tensorflow", "keras", "onnxruntime", "PIL", "pyswarms"} & set(loaded)
