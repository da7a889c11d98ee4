import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from featurelab import evaluate, export_model, load_model
from featurelab.studies import BlockScaler, SiteHarmoniser


def sited(n=120, width=40, seed=0):
    """Three sites, each with a shift and a gain for every feature, and a signal in five."""
    rng = np.random.default_rng(seed)
    site, y = np.arange(n) % 3, np.arange(n) % 2
    clean = rng.normal(size=(n, width)) + np.outer(y, np.arange(width) < 5)
    X = clean * rng.uniform(0.5, 2, (3, width))[site] + rng.normal(0, 3, (3, width))[site]
    return np.column_stack([X, site]), y, site


def test_the_scaler_is_an_imputer_and_a_standard_scaler_over_the_root_of_the_width():
    X = np.random.default_rng(0).normal(5, 3, (30, 9))
    X[::4, 2], X[:, 4], X[:20, 6] = np.nan, 0.1, np.nan
    slow = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()).fit(X[:20])
    fast = BlockScaler(2).fit(X[:20])
    np.testing.assert_allclose(fast.transform(X), slow.transform(X) * 2 / 3, atol=1e-12)


def test_the_scaler_follows_scikit_learns_rules():
    check_estimator(BlockScaler(), on_skip=None)


def test_harmonising_hides_the_site_and_uncovers_the_signal():
    X, y, site = sited()
    model = make_pipeline(BlockScaler(), LogisticRegression())
    harmonised = make_pipeline(SiteHarmoniser(), BlockScaler(), LogisticRegression())
    assert evaluate(model, X[:, :-1], site).roc_auc > 0.99
    assert evaluate(harmonised, X, site).roc_auc < 0.7
    assert evaluate(harmonised, X, y).roc_auc > evaluate(model, X[:, :-1], y).roc_auc + 0.05


def test_harmonising_a_large_site_reaches_the_pooled_mean_and_variance():
    X, _, site = sited(6000, 10)
    even = SiteHarmoniser().fit_transform(X)
    pooled = np.sqrt(np.mean([X[site == each, :-1].var(axis=0) for each in range(3)], axis=0))
    for each in range(3):
        np.testing.assert_allclose(even[site == each].mean(0), X[:, :-1].mean(0), atol=0.02)
        np.testing.assert_allclose(even[site == each].std(0), pooled, rtol=0.02)


@pytest.mark.parametrize("site", [7, -1, np.nan, 3])
def test_a_new_unknown_or_tiny_site_is_left_as_it_is(site):
    X, _, _ = sited()
    X[:2, -1], X[2:12, -1] = 3, -1
    new = np.column_stack([X[:9, :-1], np.full(9, site)])
    np.testing.assert_array_equal(SiteHarmoniser().fit(X).transform(new), new[:, :-1])


def test_a_row_is_harmonised_alone_and_gaps_and_constants_survive_export(tmp_path):
    X, y, _ = sited()
    X[::5, 0], X[:, 1], X[::3, 2], X[:, 3] = np.nan, 4.0, np.nan, np.nan
    model = make_pipeline(SiteHarmoniser(), BlockScaler(), LogisticRegression()).fit(X, y)
    even = model[0].transform(X)
    np.testing.assert_array_equal(np.isnan(even), np.isnan(X[:, :-1]))
    np.testing.assert_array_equal(even[:1], model[0].transform(X[:1]))
    assert (even[:, 1] == 4).all()
    X[:4, -1] = 9, -1, np.nan, 1
    saved = load_model(export_model(model, tmp_path / "model.onnx"))
    np.testing.assert_allclose(saved.predict_proba(X), model.predict_proba(X), atol=1e-5)
