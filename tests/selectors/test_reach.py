"""How far a search goes, and what it adds to its controls."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from featurelab.base.errors import InputError
from featurelab.selectors import SELECTORS, QGASelector, SearchSelector, search_controls
from tests.selectors.planted import kept, parity, shifted


class Idle:
    def start(self, masks, scores, rng):
        self.masks = masks

    def ask(self):
        return self.masks

    def tell(self, masks, scores): ...


def mixtures():
    """Sixteen of 40 columns mix the same four causes, so a ranking takes some causes twice."""
    X, y = make_classification(
        1400, 40, n_informative=4, n_redundant=12, n_clusters_per_class=6, random_state=3
    )
    return X[:700], y[:700], X[700:], y[700:]


@pytest.mark.parametrize("name", ["qga", "de", "pso"])
def test_a_search_leaves_the_guides_head_where_the_rows_support_it(name):
    X, y, new_X, new_y = mixtures()
    selector = SELECTORS[name](max_features=4).fit(X, y)
    found, start = (
        SVC().fit(X[:, mask], y).score(new_X[:, mask], new_y)
        for mask in (selector.support_, selector.guide_support_)
    )
    assert found > start + 0.02
    assert selector.stopped_early_
    assert "stopped early" in selector.stop_reason_


def test_the_controls_share_the_settings_and_the_start():
    X, y, *_ = mixtures()
    selector = QGASelector(max_features=4, max_evaluations=300, random_state=3).fit(X, y)
    guide, random = (control.fit(X, y) for control in search_controls(selector).values())
    assert np.array_equal(guide.support_, selector.guide_support_)
    assert (guide.best_score_, guide.n_evaluations_) == (selector.guide_score_, 1)
    assert (random.guide_score_, random.n_evaluations_) == (selector.guide_score_, 300)
    idle = SearchSelector(Idle(), max_features=4, random_state=3).fit(X, y)
    assert idle.n_evaluations_ < 100
    assert "hardly any new subsets" in idle.stop_reason_


def test_few_rows_end_the_search_early_unless_an_objective_is_named():
    X, y = shifted(100, 200, 12)
    selector = QGASelector(max_features=12).fit(X, y)
    assert selector.n_evaluations_ < 500
    assert "few independent rows" in selector.stop_reason_
    assert selector.subset(1).sum() == 1
    named = QGASelector("linear", max_features=12, max_evaluations=800).fit(X, y)
    assert (named.n_evaluations_, named.stopped_early_) == (800, False)


def test_many_rows_of_few_patients_are_few_rows():
    X, y = shifted(600, 40)
    assert QGASelector(max_features=4, max_evaluations=9).fit(X, y).objective_ == "cubic"
    assert (
        "few independent" in QGASelector(max_features=9).fit(X, y, np.arange(600) // 9).stop_reason_
    )


def test_four_features_that_matter_only_together_are_not_given_to_the_cubic_objective():
    X = np.random.default_rng(0).choice([-1.0, 1.0], (700, 9))
    X += np.random.default_rng(1).normal(0, 0.1, X.shape)
    selector = QGASelector(max_features=4, max_evaluations=100).fit(X, X[:, :4].prod(axis=1) > 0)
    assert (selector.objective_, kept(selector)) == ("knn", {0, 1, 2, 3})


def test_the_cubic_objective_refuses_large_subsets_before_any_work():
    with pytest.raises(InputError, match="at most 16"):
        QGASelector("cubic", max_features=17).fit(*parity())


@pytest.mark.parametrize("shape", [(150, 120), (1200, 12)], ids=["short", "tall"])
def test_a_wild_value_does_not_hide_a_column(shape):
    X, y = shifted(*shape, 2)
    X[7, 0] = -9999
    assert kept(QGASelector(max_features=2, max_evaluations=20).fit(X, y)) == {0, 1}


def test_a_short_table_keeps_many_weak_columns_but_few_strong_ones():
    X, y = shifted(160, 300, 3)
    selector = QGASelector(max_evaluations=20)
    assert {0, 1, 2} <= kept(selector.fit(X, y))
    assert selector.support_.sum() <= 8
    X, y = shifted(160, 300, 0)
    X[:, :100] += 0.12 * y[:, None]
    assert selector.fit(X, y).support_.sum() >= 32
