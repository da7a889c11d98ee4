"""Frequencies over resamples, and the views and plots of selectors."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from featurelab.selectors import (
    ConvergenceDisplay,
    FeatureFrequencies,
    FrequencyDisplay,
    FrontDisplay,
    GuideSelector,
    QGASelector,
    feature_frequencies,
)
from featurelab.selectors.baselines import BaselineSelector
from tests.selectors.planted import shifted


def test_the_bound_is_the_published_one():
    frequency = np.r_[1, 1, 0.75, 0.7, 0.5, 0.05, np.zeros(13)]
    found = FeatureFrequencies(np.arange(19), frequency, np.arange(19) > 0, 20, 1)
    assert (found.mean_size, found.threshold) == pytest.approx((3, 0.75))
    assert np.flatnonzero(found.support).tolist() == [1, 2]
    np.testing.assert_allclose(found.false_bound[:5], [np.inf, 0.5, 1, 1.25, np.inf])


def test_on_noise_with_repeated_patients_the_bound_holds():
    groups, false = np.arange(120) // 4, []
    for seed in range(12):
        X = np.random.default_rng(seed).normal(size=(30, 60))[groups]
        found = feature_frequencies(
            BaselineSelector("f_test", 4), X, groups % 2, groups, n_pairs=5, max_false=0.5
        )
        assert found.threshold < 1
        false.append(found.support.sum())
    assert np.mean(false) <= 0.5


def test_halves_keep_groups_whole_and_have_seeds_of_their_own():
    seen = []

    class Spy(BaselineSelector):
        def fit(self, X, y):
            seen.append((X[:, 0], self.random_state, self.task))
            return super().fit(X, y)

    groups = np.arange(60) // 5
    X = np.c_[groups, shifted(60, 5)[0]]
    feature_frequencies(Spy("random", 2), X, groups % 3, groups, n_pairs=3, task="regression")
    halves, seeds, tasks = zip(*seen, strict=True)
    for one, other in zip(halves[::2], halves[1::2], strict=True):
        assert not set(one) & set(other)
        assert len(one) + len(other) == 60
    assert (len(set(seeds)), set(tasks)) == (6, {"regression"})


def test_planted_columns_are_stable_and_included_or_constant_ones_do_not_compete():
    X, y = shifted(160, 40, 2)
    X[:, 5], X[3, 0] = 1, np.nan
    selector = GuideSelector("linear", max_features=4, include=[9])
    frame = pd.DataFrame(X).add_prefix("g")
    found = feature_frequencies(
        make_pipeline(SimpleImputer(), selector), frame, y, n_pairs=5, max_false=0.25
    )
    assert found.to_frame().query("stable").index.tolist() == ["g0", "g1"]
    assert "2 of 38 features" in repr(found)


def test_too_large_a_subset_certifies_nothing_and_says_what_would():
    found = feature_frequencies(SelectKBest(k=8), *shifted(80, 16), n_pairs=2)
    assert not found.support.any()
    assert "Select at most 4" in found.summary()


@pytest.fixture(scope="module")
def fitted():
    X, y = shifted(200, 12, 3)
    frame = pd.DataFrame(X).add_prefix("$g^")
    return QGASelector("linear", max_features=4, include=[7], max_evaluations=99).fit(frame, y)


def test_frames_and_repr(fitted):
    chosen = fitted.to_frame().query("kept")
    assert chosen.index.tolist() == ["$g^0", "$g^1", "$g^2", "$g^7"]
    assert sorted(chosen["enters_at"]) == [2, 2, 3, 4]
    assert chosen["included"].tolist() == [False, False, False, True]
    assert fitted.front_frame()["features"].iloc[-1] == chosen.index.tolist()
    assert fitted.history_frame()["best_score"].iloc[-1] == fitted.best_score_
    assert "keeps 4 of 12 features" in repr(fitted)
    assert repr(QGASelector(max_features=4)) == "QGASelector(max_features=4)"


def test_displays_draw_the_selectors_numbers_and_any_name(fitted):
    axes = (figure := Figure()).subplots(3)
    curve = ConvergenceDisplay.from_estimator(fitted, axes[0], name="$a^$", color="red").line_
    assert (curve.get_ydata()[-1], curve.get_color()) == (fitted.best_score_, "red")
    assert FrontDisplay.from_estimator(fitted, axes[1]).line_.get_xdata().tolist() == [2, 3, 4]
    X, y = shifted(80, 12, 1)
    frame = pd.DataFrame(X).add_prefix("$g^^").add_suffix("$")
    bars = FrequencyDisplay.from_estimator(SelectKBest(k=1), frame, y, ax=axes[2], n_pairs=2).bars_
    assert [bar.get_width() for bar in bars] == [1]
    figure.draw_without_rendering()
