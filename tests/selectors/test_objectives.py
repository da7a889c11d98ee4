"""Each fast objective beside a slow, obvious twin."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from featurelab.base.groups.splits import make_splits
from featurelab.selectors import CubicObjective, KNNObjective, LinearObjective, guides, kernel_ridge
from featurelab.selectors.objectives import linear
from featurelab.selectors.problem import Problem
from featurelab.selectors.rows import TrainingRows
from tests.selectors.planted import shifted


def problem_of(X, y, groups=None, **options):
    return Problem.build(TrainingRows.of(X, y, groups), **options)


def random_masks(n_masks, width, density, seed=0):
    masks = np.random.default_rng(seed).random((n_masks, width)) < density
    masks[:, 0] = True
    return masks


def slow_ridge(X, targets, splits, mask, alpha):
    Z, errors, total = scale(X)[:, mask], 0, 0
    for train, test in splits:
        model = Ridge(alpha * len(train)).fit(Z[train], targets[train])
        errors += ((model.predict(Z[test]).reshape(len(test), -1) - targets[test]) ** 2).sum()
        total += ((targets[train].mean(axis=0) - targets[test]) ** 2).sum()
    return 1 - errors / total


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("kind", ["two", "three", "quantity"])
def test_linear_equals_cross_validated_ridge(kind, stored, monkeypatch):
    if not stored:
        monkeypatch.setattr(linear, "_MAX_GRAM_CELLS", 0)
    X, y = shifted(60, 90, n_classes=3 if kind == "three" else 2)
    y = X[:, 0] + X[:, 1] if kind == "quantity" else y
    targets = y[:, None] if kind == "quantity" else np.eye(y.max() + 1)[y]
    groups = np.arange(60) // 3
    splits = make_splits(4, y, groups)
    masks = np.vstack([random_masks(2, 90, density) for density in (0, 0.1, 0.9)])
    objective = LinearObjective(0.3, splits, clip=False).fit(X, y, groups)
    expected = [slow_ridge(X, targets, splits, mask, 0.3) for mask in masks]
    np.testing.assert_allclose(objective(masks), expected, atol=1e-4)


def test_linear_is_exact_with_more_classes_than_features():
    X, y = shifted(120, 5, n_classes=30)
    splits, masks = make_splits(4, y), random_masks(3, 5, 0.5)
    expected = [slow_ridge(X, np.eye(30)[y], splits, mask, 0.3) for mask in masks]
    found = LinearObjective(0.3, splits, clip=False).fit(X, y)(masks)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@given(st.integers(0, 1000), st.integers(2, 4), st.sampled_from([30, 200]))
def test_linear_updates_equal_solving_afresh(seed, n_classes, n_rows):
    X, y = shifted(n_rows, 90, 20, n_classes, seed)
    X[:, 1] = X[:, 0]
    anchor, objective = random_masks(1, 90, 0.7, seed), LinearObjective(0.05).fit(X, y)
    masks = np.vstack([anchor, anchor ^ random_masks(8, 90, 0.1, seed + 1)])
    afresh = objective(masks)
    objective.focus(anchor)
    objective._moments = []  # So that only the updates are left to use.
    objective._splits = []
    np.testing.assert_allclose(objective(masks), afresh, atol=1e-4)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_exact_knn_equals_leaving_one_group_out(seed, n_classes):
    X, y = shifted(60, 12, n_classes=n_classes, seed=seed)
    groups, mask = np.arange(60) // 10, random_masks(1, 12, 0.5, seed)[0]
    predicted = cross_val_predict(
        KNeighborsClassifier(1), scale(X)[:, mask], y, groups=groups, cv=LeaveOneGroupOut()
    )
    objective = KNNObjective(smooth=False, clip=False).fit(X, y, groups)
    assert objective.exact(mask) == pytest.approx((predicted == y).mean(), abs=1e-5)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_cubic_equals_cross_validated_kernel_ridge(task):
    X, y = shifted(150, 7, n_classes=3)
    y, groups = X[:, 0] * X[:, 1] if task == "regression" else y, np.arange(150) // 5
    weights = np.random.default_rng(0).uniform(0.5, 2, 150)
    objective = CubicObjective(clip=False).fit(X, y, groups, sample_weight=weights)
    splits = problem_of(X, y, groups).splits(4, 0)
    if task == "classification":
        weights /= np.sqrt(np.bincount(y, weights))[y]
    targets = scale(y) if task == "regression" else np.eye(3)[y]
    for mask in random_masks(3, 7, 0.6):
        predicted = cross_val_predict(
            KernelRidge(3, kernel="poly"),
            scale(X)[:, mask],
            targets,
            cv=splits,
            params={"sample_weight": weights / weights.mean()},
        )
        if task == "regression":
            expected = 1 - weights @ (predicted - targets) ** 2 / (weights @ targets**2)
        else:
            leads = predicted[range(150), y] - np.where(targets, -np.inf, predicted).max(axis=1)
            expected = 0.5 + np.average(leads / np.hypot(leads, 0.25), weights=weights) / 2
        assert objective(mask) == pytest.approx(expected, abs=1e-3)


def test_weighted_linear_scores_and_ranking_equal_those_of_repeated_rows():
    X, y = shifted(60, 12, n_classes=3)
    counts = np.tile([1, 1, 2, 4], 15)
    problem = Problem.build(TrainingRows.of(X, y, sample_weight=counts))
    rows = np.repeat(np.arange(60), counts)
    repeated = replace(problem.with_rows(rows), weights=np.ones(120, np.float32))
    scores = [
        LinearObjective(cv=fold // 20).bind(each)(random_masks(4, 12, 0.5))
        for each, fold in ((problem, np.arange(60)), (repeated, rows))
    ]
    np.testing.assert_allclose(*scores, atol=1e-5)
    np.testing.assert_array_equal(
        *(guides.forward_ridge(p, 8, 0.3)[0] for p in (problem, repeated))
    )


def test_smooth_score_equals_its_definition():
    X, y = shifted(90, 10)
    y[:20] = 0
    groups, mask = np.arange(90) // 3, random_masks(1, 10, 0.6)[0]
    squared = cdist(scale(X)[:, mask], scale(X)[:, mask], "sqeuclidean")
    squared[groups[:, None] == groups] = np.inf
    own, other = (
        np.sqrt((np.sort(np.where(side, squared, np.inf))[:, :4] ** -2).sum(axis=1))
        for side in (y[:, None] == y, y[:, None] != y)
    )
    margins, weights = (own - other) / (own + other), np.bincount(y)[y] ** -0.5
    width = 0.25 * np.average(margins**2, weights=weights)
    expected = 0.5 + np.average(margins / np.sqrt(margins**2 + width), weights=weights) / 2
    objective = KNNObjective(clip=False).fit(X, y, groups)
    assert objective.exact(mask) == pytest.approx(expected, abs=1e-5)


def test_every_route_is_exact_when_the_shortlist_holds_every_row():
    X, y = shifted(40, 200)
    objective = KNNObjective(smooth=False, n_neighbors=20).fit(X, y)
    anchor = random_masks(1, 200, 0.3)
    near = anchor ^ random_masks(5, 200, 0.02, seed=1)
    masks = np.vstack([near, random_masks(5, 200, 0.03), random_masks(5, 200, 0.5, seed=2)])
    objective.focus(anchor)
    np.testing.assert_allclose(objective(masks), list(map(objective.exact, masks)), atol=1e-5)


def test_a_short_shortlist_stays_close_to_the_exact_score():
    X, y = shifted(400, 100, 20)
    masks, objective = random_masks(10, 100, 0.8), KNNObjective(smooth=False).fit(X, y)
    np.testing.assert_allclose(objective(masks), list(map(objective.exact, masks)), atol=0.02)


@pytest.mark.parametrize("objective", [LinearObjective(), KNNObjective(), CubicObjective()])
def test_calls_take_numbers_and_single_or_empty_masks(objective):
    objective.fit(*shifted(60, 8))
    assert objective(np.array([0.9] * 4 + [0.1] * 4)) == objective([np.arange(8) < 4])[0] > 0
    assert objective.cost(np.zeros(8)) == 2
    with pytest.raises(ValueError, match="give 8 values"):
        objective(np.ones(7))


@pytest.mark.parametrize("n_columns", [20, 400], ids=["gram", "columns"])
def test_forward_ridge_equals_refitting_for_every_candidate(n_columns):
    problem = problem_of(*shifted(60, n_columns, 6, 3))
    Z, targets, kept = problem.columns.T.astype(float), problem.targets.T, []

    def loss(columns):
        A = Z[:, columns]
        weights = np.linalg.solve(A.T @ A + 30 * np.eye(len(columns)), A.T @ targets)
        return ((A @ weights - targets) ** 2).sum() + 30 * (weights**2).sum()

    for _ in range(6):
        kept.append(min(set(range(n_columns)) - set(kept), key=lambda j: loss([*kept, j])))
    assert guides.forward_ridge(problem, 6, 0.5)[0].tolist() == kept


def test_kernel_gains_are_the_slope_of_the_loss():
    problem = problem_of(*shifted(50, 5))

    def loss(stretch):
        Z = problem.columns.T * np.sqrt(1 + stretch)
        kernel = np.exp(-cdist(Z, Z, "sqeuclidean") / 5) + 0.5 * np.eye(50)
        return (problem.targets @ np.linalg.solve(kernel, problem.targets.T)).item()

    slopes = np.array([(loss(-step) - loss(step)) / 2e-4 for step in 1e-4 * np.eye(5)])
    np.testing.assert_allclose(kernel_ridge.feature_gains(problem) * 2 / 5, slopes, atol=1e-2)


def test_scale_and_offset_cost_no_digits():
    X, y = shifted(50, 4)
    moved = X * [1e-60, 1, 1e60, 1] + [0, 1e9, 0, 0]
    np.testing.assert_allclose(*(problem_of(A, y).columns for A in (X, moved)), atol=1e-5)


def test_screening_keeps_the_signal_in_dense_and_sparse_tables():
    X, y = shifted(60, 9000)
    dense, thin = (problem_of(A, y, screening=True).features for A in (X, sparse.csr_array(X)))
    assert set(range(9000)) > set(dense) >= {0, 1, 2, 3}
    assert np.array_equal(dense, thin)


@given(st.integers(0, 99), st.sampled_from([2, 5, None]), st.integers(20, 64))
def test_linear_scores_from_few_rows_equal_those_from_gram_matrices(seed, n_classes, n_rows):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n_rows, 70)), rng.uniform(0.2, 3, n_rows)
    y = np.arange(n_rows) % n_classes if n_classes else X[:, 0] + rng.normal(size=n_rows)
    masks = np.vstack([random_masks(3, 70, share, seed) for share in (0.1, 0.9)])
    found = LinearObjective().fit(X, y, sample_weight=weights)(masks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "FEW_ROWS", 0)
        expected = LinearObjective().fit(X, y, sample_weight=weights)(masks)
    np.testing.assert_allclose(found, expected, atol=1e-4)
