"""The task, forced columns, weights and a search's settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from featurelab import fit
from featurelab.base.errors import InputError
from featurelab.selectors import (
    DE,
    PSO,
    DESelector,
    GuideSelector,
    LinearObjective,
    PSOSelector,
    QGASelector,
    SearchSelector,
    SerialFusion,
)
from featurelab.selectors.baselines import BASELINES, BaselineSelector
from tests.selectors.planted import kept, parity, shifted

QUICK = {"max_evaluations": 60, "population": 10}


@pytest.mark.parametrize(
    "selector", [QGASelector(max_features=3, **QUICK), BaselineSelector("mrmr", 3)], ids=type
)
def test_the_task_is_told_and_never_guessed_again(selector):
    X = np.random.default_rng(0).normal(size=(200, 20))
    grades = (8 + 1.5 * X[:, :3].sum(axis=1)).round().astype(int)
    assert kept(fit(make_pipeline(selector, Ridge()), X, grades)[0]) == {0, 1, 2}
    assert (selector.task, selector.task_) == ("auto", "regression")

    codes = np.random.default_rng(0).permutation(200) // 2 + 0.5
    X[:, 5:8] = np.random.default_rng(1).normal(size=(100, 3))[codes.astype(int)] + X[:, 5:8] / 9
    told = clone(selector).set_params(task="classification").fit(X, codes)
    assert (told.task_, kept(told)) == ("classification", {5, 6, 7})


@pytest.mark.parametrize("objective", ["auto", "linear", "knn", "cubic", GaussianNB()], ids=str)
def test_an_included_column_stays_and_its_copy_is_not_needed(objective):
    X, y = shifted(300, 12, 2)
    frame = pd.DataFrame(X).add_prefix("c").assign(copy=X[:, 0])
    selector = DESelector(objective, max_features=3, include=["c9", "copy"], **QUICK).fit(frame, y)
    assert selector.get_feature_names_out().tolist() == ["c1", "c9", "copy"]
    assert selector.front_["n_features"].tolist() == [selector.history_["n_features"][-1]] == [3]


def test_an_included_column_shows_the_one_that_matters_only_with_it():
    assert kept(GuideSelector("knn", max_features=2, include=0).fit(*parity(300))) == {0, 1}


@pytest.mark.parametrize("method", BASELINES)
@pytest.mark.parametrize("include", [[-1], np.arange(10) == 9], ids=["number", "mask"])
def test_baselines_include(method, include):
    X, y = shifted(80, 10, 2)
    found = kept(BaselineSelector(method, 3, include=include).fit(sparse.csr_array(X), y))
    assert found == {0, 1, 9} or (method == "random" and len(found) == 3 and 9 in found)


def test_the_f_test_puts_a_perfect_column_first_and_a_constant_one_nowhere():
    X, y = shifted(90, 6, 2, 3)
    X[:, 3], X[:, 4] = 1, y / 7
    assert kept(BaselineSelector("f_test", 1).fit(X, y)) == {4}
    assert 3 not in kept(BaselineSelector("mrmr", 6).fit(X, y))


@pytest.mark.parametrize(
    ("include", "message"),
    [
        (["agee"], "Did you mean 'age'"),
        ([7], "from 0 to 3"),
        ([True, False], "4 values"),
        ([0, 1], "leaves none to select"),
    ],
)
def test_a_wrong_include_is_refused(include, message):
    X, y = shifted(20, 4)
    with pytest.raises(InputError, match=message):
        QGASelector(max_features=2, include=include).fit(pd.DataFrame(X, None, [*"abc", "age"]), y)


def two_halves():
    """Column 0 tells the class in the first half of the rows, and column 1 in the second."""
    X, y = shifted(240, 8, 0)
    first = np.arange(240) < 120
    X[:, 0] += 3 * (y - 0.5) * first
    X[:, 1] += 3 * (y - 0.5) * ~first
    return X, y, first


@pytest.mark.parametrize("objective", ["auto", "linear", "knn", "cubic", GaussianNB()], ids=str)
def test_weights_decide_which_rows_count(objective):
    X, y, first = two_halves()
    selector = QGASelector(objective, max_features=1, **QUICK)
    assert kept(selector.fit(X, y, sample_weight=np.where(first, 50, 1))) == {0}
    assert kept(selector.fit(X, y, sample_weight=np.where(first, 1e-5, 5e-4))) == {1}


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0)], ids=type)
def test_rows_of_no_weight_are_never_seen(cv):
    X, y, first = two_halves()
    selector = QGASelector("linear", cv=cv, **QUICK)
    score = selector.fit(X, y, sample_weight=first).best_score_
    X[~first] *= 100
    assert selector.fit(X, np.where(first, y, 2), sample_weight=first).best_score_ == score


def test_weights_reach_a_fused_selector_in_a_pipeline():
    X, y, first = two_halves()
    parts = [(name, QGASelector("linear", max_features=1, **QUICK)) for name in "ab"]
    model = make_pipeline(SerialFusion(parts), LogisticRegression())
    for weights, column in ((first, 0), (~first, 1)):
        assert kept(fit(model, X, y, sample_weight=weights + 0.01)[0]["a"]) == {column}


def test_weights_are_never_ignored():
    X, y = shifted(20, 4)
    with pytest.raises(InputError, match="no sample_weight parameter"):
        QGASelector(lambda X, y: 0).fit(X, y, sample_weight=np.ones(20))
    with pytest.raises(TypeError, match="sample_weights"):
        QGASelector().fit(X, y, sample_weights=np.ones(20))


class Only:
    """A user's search, and no estimator, that proposes one column."""

    def __init__(self, column=9):
        self.column = column

    def start(self, masks, scores, rng):
        self.width = masks.shape[1]

    def ask(self):
        return np.arange(self.width)[None] == self.column

    def tell(self, masks, scores): ...


def test_a_grid_tunes_a_users_search():
    search = Only()
    selector = SearchSelector(search, "linear", aids=False, max_features=1, population=4)
    model = make_pipeline(selector, LogisticRegression())
    grid = GridSearchCV(model, {"searchselector__search__column": [7, 0, 8]}, cv=2)
    assert grid.fit(*shifted(100, 60, 1)).best_estimator_[0].search.column == 0
    assert search.column == 9


def test_a_named_selectors_settings():
    selector = clone(PSOSelector().set_params(search__inertia=0.5, max_features=2))
    assert (selector.search, selector.get_params()["search__inertia"]) == (PSO(inertia=0.5), 0.5)
    assert PSOSelector().get_params()["search__inertia"] == 0.9
    with pytest.raises(InputError, match="Did you mean 'inertia'"):
        selector.set_params(search__inertya=1)
    with pytest.raises(InputError, match="None or a PSO"):
        PSOSelector(search=DE()).fit(*shifted(20, 4))


def test_an_objectives_own_folds_skip_rows_of_no_weight():
    X, y, first = two_halves()
    order = np.random.default_rng(0).permutation(len(y))
    X, y, first, folds = X[order], y[order], first[order], np.arange(len(y)) % 3
    pairs = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    weighted = QGASelector(LinearObjective(cv=pairs), **QUICK).fit(X, y, sample_weight=first)
    alone = QGASelector(LinearObjective(cv=folds[first]), **QUICK).fit(X[first], y[first])
    assert weighted.best_score_ == pytest.approx(alone.best_score_)
