"""Each fast member beside its slow, obvious twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.datasets import make_blobs, make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from featurelab import InputError, fit
from featurelab.classifiers import fit_bank, make_classifier
from featurelab.classifiers.training import TrainingSet
from featurelab.classifiers.trees import ExtraTrees
from featurelab.studies.recipes.pipelines import FittingPCA


def noisy(n_rows=300, n_features=10, n_classes=3):
    return make_classification(
        n_rows, n_features, n_informative=6, n_classes=n_classes, random_state=0
    )


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize(
    ("name", "stock"),
    [
        ("cubic_svm", {"kernel": "poly", "degree": 3, "coef0": 1}),
        ("quadratic_svm", {"kernel": "poly", "degree": 2, "coef0": 1}),
        ("linear_svm", {"kernel": "poly", "degree": 1}),
        ("gaussian_svm", {"kernel": "rbf"}),
    ],
)
def test_svm_scores_are_libsvms_smallest_margins(name, stock, n_classes):
    X, y = noisy(n_classes=n_classes)
    twin = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo", **stock)).fit(X, y)
    margins = twin.decision_function(X).reshape(len(X), -1) * (-1 if n_classes == 2 else 1)
    table = np.full((len(X), n_classes, n_classes), np.inf)
    first, second = np.triu_indices(n_classes, 1)
    table[:, first, second], table[:, second, first] = margins, -margins
    model = make_classifier(name).fit(X, y)
    expected = softmax(table.min(axis=2) / model.temperature_, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=0.01)


def test_tall_data_comes_close_to_the_exact_svm():
    X, y = make_blobs(2000, centers=[[0, 0], [3, 0], [0, 3]], random_state=0)
    exact, tall = (make_classifier("cubic_svm", max_rows=n).fit(X, y) for n in (2000, 300))
    assert np.mean(tall.predict(X) == exact.predict(X)) > 0.98
    assert np.abs(tall.predict_proba(X) - exact.predict_proba(X)).mean() < 0.02


def test_tall_data_keeps_a_rare_class_and_beats_a_sample():
    X, y = noisy(4000)
    y[1500] = 3
    tall = make_classifier("cubic_svm", max_rows=400).fit(X[:3000], y[:3000])
    sample = make_classifier("cubic_svm").fit(X[:400], y[:400])
    assert tall.predict_proba(X).shape[1] == 4
    assert tall.score(X[3000:], y[3000:]) > sample.score(X[3000:], y[3000:])


def test_calibration_respects_groups_and_changes_no_label():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 5)
    X = rng.normal(size=(80, 20))[groups] + rng.normal(scale=0.01, size=(400, 20))
    y = rng.integers(2, size=80)[groups]  # Only a leak could predict these.
    plain = make_classifier("cubic_svm").fit(X[:200], y[:200])
    leaky = make_classifier("cubic_svm", calibrate=True).fit(X[:200], y[:200])
    nested = make_pipeline(StandardScaler(), make_classifier("cubic_svm", calibrate=True))
    fit(nested, X[:200], y[:200], groups[:200])
    np.testing.assert_array_equal(nested.predict(X), plain.predict(X))
    losses = [log_loss(y[200:], m.predict_proba(X[200:])) for m in (nested, leaky)]
    assert losses[0] < 0.8 < 2 < losses[1]


def test_calibration_needs_two_groups_a_class():
    X, y = noisy(n_classes=2)
    with pytest.raises(InputError, match="two groups"):
        make_classifier("cubic_svm", calibrate=True).fit(X, y, groups=y)


def test_discriminant_is_scikit_learns():
    X, y = make_classification(300, 8, n_informative=5, n_redundant=0, n_classes=3, random_state=0)
    ours = make_classifier("linear_discriminant", ridge=1e-9).fit(X, y)
    twin = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(("n_rows", "n_features"), [(200, 20), (30, 200)])
def test_subspaces_are_separate_discriminants(n_rows, n_features):
    X, y = noisy(n_rows, n_features)
    model = make_classifier("subspace_discriminant", n_estimators=4, ridge=0.5).fit(X, y)
    expected = []
    for weights in np.split(model.weights_, 4, axis=1):
        Z = scale(X)[:, weights.any(axis=1)]
        assert Z.shape[1] == n_features // 2
        means = np.array([Z[y == label].mean(axis=0) for label in range(3)])
        inverse = np.linalg.inv(np.cov((Z - means[y]).T, bias=True) + 0.5 * np.eye(Z.shape[1]))
        distance = [np.einsum("ni,ij,nj->n", Z - mean, inverse, Z - mean) for mean in means]
        expected.append(softmax(np.log(np.bincount(y)) - np.transpose(distance) / 2, axis=1))
    np.testing.assert_allclose(model.predict_proba(X), np.mean(expected, axis=0), atol=1e-4)


@pytest.mark.parametrize("k", [1, 5])
def test_neighbors_are_scikit_learns(k):
    X, y = noisy()
    ours = make_classifier("fine_knn", n_neighbors=k).fit(X[:200], y[:200])
    twin = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(X[:200], y[:200])
    np.testing.assert_allclose(ours.predict_proba(X[200:]), twin.predict_proba(X[200:]))


@given(arrays(np.float32, (300, 2), elements=st.floats(-1e6, 1e6, width=32)), st.booleans())
def test_bins_count_the_edges_below(X, spread):
    X = X + spread * np.arange(300, dtype=np.float32)[:, None]
    edges, bins = TrainingSet(X, np.arange(300) % 2).binned
    np.testing.assert_array_equal(bins.T, (X[:, None] > edges).sum(axis=1))


def test_a_tree_on_few_distinct_values_is_the_exact_tree():
    X, y = noisy()
    X = X.round(1)
    twin = DecisionTreeClassifier(max_leaf_nodes=11, random_state=0).fit(X, y)
    ours = make_classifier("fine_tree", max_splits=10).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X))


@pytest.mark.parametrize(("n_classes", "least"), [(2, 0.0), (5, 0.03), (12, 0.01)])
def test_a_weighted_tree_is_scikit_learns(n_classes, least):
    rng = np.random.default_rng(n_classes)
    X, weights = rng.integers(20, size=(900, 6)), rng.uniform(0.1, 3, 900)
    y = (X[:, :2].sum(axis=1) + rng.integers(9, size=900)) * n_classes // 47
    limit = {"min_weight_fraction_leaf": least}
    twin = DecisionTreeClassifier(max_leaf_nodes=16, **limit).fit(X, y, weights)
    ours = make_classifier("fine_tree", max_splits=15, **limit).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(X), atol=1e-12)


def test_a_full_tree_splits_where_only_the_next_split_gains():
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    assert make_classifier("fine_tree").fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("max_features", ["sqrt", "log2", None, 2, 0.5])
def test_a_large_forest_votes_as_scikit_learns_does(max_features):
    X, y = noisy()
    X, weights = X.round(1), np.random.default_rng(0).uniform(0.2, 2, len(y))
    options = {"n_estimators": 400, "max_features": max_features, "random_state": 0}
    twin = RandomForestClassifier(**options).fit(X[::2], y[::2], weights[::2])
    ours = make_classifier("bagged_trees", **options).fit(X[::2], y[::2], weights[::2])
    # Two of scikit-learn's own forests of this size differ by about 0.02.
    assert np.abs(ours.predict_proba(X) - twin.predict_proba(X)).mean() < 0.03


@pytest.mark.parametrize("n_levels", [6, 300])
def test_extra_trees_vote_as_scikit_learns_do(n_levels):
    X, y = noisy()
    # On even steps, a bin at random is a threshold at random.
    ranks = (rankdata(X, axis=0) - 1) * n_levels // len(X)
    twin = ExtraTreesClassifier(400, min_samples_leaf=2, random_state=0).fit(ranks[::2], y[::2])
    ours = ExtraTrees(400).fit(ranks[::2], y[::2])
    assert np.abs(ours.predict_proba(ranks) - twin.predict_proba(ranks)).mean() < 0.03
    first_cuts = ours.trees_.thresholds[ours.trees_.roots]
    assert abs(first_cuts.mean() / (n_levels - 1) - 0.5) < 0.1


@pytest.mark.parametrize("weight", [1, 0.1, 0.7, 1 / 3])
@pytest.mark.parametrize("n_others", [2, 5, 28])
def test_two_rows_make_a_leaf_whatever_they_all_weigh(weight, n_others):
    y = np.repeat([0, 1], [n_others, 2])
    model = ExtraTrees(1).fit(y[:, None], y, np.full(len(y), weight))
    assert model.predict_proba([[0], [1]]).tolist() == [[1, 0], [0, 1]]


def test_a_forest_is_the_same_on_any_number_of_threads():
    X, y = noisy(2000, 20)
    one, two = (make_classifier("bagged_trees", n_jobs=n).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "randomized"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_pca_scores_are_not_whitened(solver, dtype):
    X, y = make_classification(300, 60, n_informative=10, n_redundant=30, random_state=0)
    X = scale(X).astype(dtype)
    pca = PCA(20, svd_solver=solver, random_state=0)
    ours = fit(make_pipeline(pca, make_classifier("cubic_svm")), X, y)
    assert np.ptp(ours[-1].scale_) == 0
    twin = SVC(kernel="poly", coef0=1).fit(pca.transform(X), y)
    np.testing.assert_array_equal(ours.predict(X), twin.predict(pca.transform(X)))


def test_centred_columns_in_falling_units_are_still_standardised():
    X, y = noisy()
    X = scale(X) * np.arange(10, 0, -1)
    np.testing.assert_allclose(make_classifier("cubic_svm").fit(X, y).scale_, X.std(axis=0))


@pytest.mark.parametrize(
    ("steps", "shared"),
    [
        ([PCA(5)], True),
        ([FittingPCA(5)], True),
        ([make_pipeline(StandardScaler(), PCA(8)), SelectKBest(k=5), "passthrough"], True),
        ([PCA(5), MinMaxScaler()], False),
        ([SelectKBest(k=5)], False),
    ],
)
def test_fit_tells_a_classifier_what_came_before_it(steps, shared):
    model = make_pipeline(*steps, make_classifier("fine_knn"))
    search = fit(GridSearchCV(model, {}, cv=2), *noisy())
    for fitted in (fit(model, *noisy()), search.best_estimator_):
        assert (np.ptp(fitted[-1].scale_) == 0) == shared
    assert model[-1].scaling == "auto"


@pytest.mark.parametrize("scaling", ["auto", "each", "shared"])
def test_dropping_a_row_does_not_change_the_scaling(scaling):
    X, y = noisy()
    X = PCA(5).fit_transform(X)
    whole = fit_bank(X, y, ["fine_knn", "fine_tree"], scaling=scaling)["fine_knn"]
    fewer = make_classifier("fine_knn", scaling=scaling).fit(X[1:], y[1:])
    np.testing.assert_allclose(whole.scale_, fewer.scale_, rtol=0.02)
    assert (np.ptp(whole.scale_) == 0) == (scaling == "shared")


@pytest.mark.parametrize(("n_classes", "hidden"), [(2, (10,)), (4, (12, 6))])
def test_the_network_is_scikit_learns(n_classes, hidden):
    (X, y), weights = noisy(100, n_classes=n_classes), np.arange(100) % 3 + 1.0
    options = {"alpha": 0.1, "learning_rate_init": 0.01, "batch_size": 16, "tol": 0.02}
    ours = make_classifier("narrow_mlp", hidden_layer_sizes=hidden, **options).fit(X, y, weights)
    Z = StandardScaler().fit(X, sample_weight=weights).transform(X)
    twin = MLPClassifier(hidden, n_iter_no_change=4, random_state=0, **options).fit(Z, y, weights)
    assert ours.n_iter_ == twin.n_iter_
    np.testing.assert_allclose(ours.predict_proba(X), twin.predict_proba(Z), atol=1e-3)


def test_edges_fall_at_quantiles_or_between_all_values():
    X = np.column_stack([np.arange(1020), np.arange(1020) % 3 * 2, np.ones(1020)])
    edges = TrainingSet(X, np.arange(1020) % 2).binned[0]
    assert edges[:, 0].tolist() == (np.arange(1, 255) * 4 - 0.5).tolist()
    assert [column[column < 1e38].tolist() for column in edges.T[1:]] == [[1, 3], []]


@pytest.mark.parametrize(("budget", "cost"), [(30, 0.1), (3000, 1)])
def test_a_budget_caps_the_cost(budget, cost):
    X, y = noisy()
    capped, plain = (
        make_classifier("cubic_svm", **p).fit(X, y) for p in ({"budget": budget}, {"C": cost})
    )
    np.testing.assert_array_equal(capped.predict_proba(X), plain.predict_proba(X))


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_classes", "weighted"),
    [(24, 40, 3, False), (300, 10, 2, True), (600, 30, 4, True)],
)
def test_boosting_is_scikit_learns(n_rows, n_features, n_classes, weighted):
    X, y = noisy(n_rows, n_features, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows) if weighted else None
    bins = TrainingSet(X, y).binned[1].T
    least = min(n_rows // 20, 20)
    twin = HistGradientBoostingClassifier(max_iter=6, max_leaf_nodes=9, min_samples_leaf=least)
    model = make_classifier("boosted_trees", n_estimators=6, max_splits=8).fit(X, y, weights)
    expected = twin.fit(bins, y, weights).predict_proba(bins)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_boosting_on_constant_columns_gives_the_classes_shares():
    model = make_classifier("boosted_trees").fit(np.ones((8, 2)), [0, 0, 0, 1] * 2)
    np.testing.assert_allclose(model.predict_proba(np.zeros((1, 2))), [[0.75, 0.25]])
