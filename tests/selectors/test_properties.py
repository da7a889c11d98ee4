"""What holds for every selector, on any small table."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from featurelab.selectors import SELECTORS, SerialFusion


@st.composite
def tables(draw):
    """A table with uneven classes and groups, in which columns may be constant or repeated."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_rows, n_columns = draw(st.integers(20, 50)), draw(st.integers(1, 14))
    y = np.r_[0, 0, 0, 1, 1, 1, rng.integers(draw(st.integers(2, 4)), size=n_rows - 6)]
    X = rng.normal(size=(n_rows, n_columns)) + y[:, None] * rng.random(n_columns)
    extras = draw(st.lists(st.sampled_from([np.ones(n_rows), X[:, 0]]), max_size=2))
    groups = np.r_[0:6, rng.integers(10, size=n_rows - 6)] if draw(st.booleans()) else None
    return np.column_stack([X, *extras]), y, groups


@st.composite
def selectors(draw):
    return SELECTORS[draw(st.sampled_from(sorted(SELECTORS)))](
        draw(st.sampled_from(["auto", "linear", "knn", "cubic"])),
        max_features=draw(st.none() | st.integers(1, 8)),
        max_evaluations=draw(st.integers(1, 60)),
        aids=draw(st.booleans()),
        population=draw(st.integers(4, 12)),
        random_state=draw(st.integers(0, 1000)),
    )


@given(selectors(), tables())
def test_a_subset_keeps_its_ceiling_and_budget_and_leaves_the_table_alone(selector, table):
    X, y, groups = table
    before = X.copy()
    support = selector.fit(X, y, groups).support_
    assert 1 <= support.sum() <= (selector.max_features or X.shape[1])
    assert 1 <= selector.n_evaluations_ <= min(selector.max_evaluations, 2 ** X.shape[1] - 1)
    assert np.isfinite(selector.best_score_)
    assert (np.diff(selector.front_["n_features"]) > 0).all()
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(selector.transform(X), X[:, support])


@given(selectors(), tables())
def test_a_seed_decides_the_subset_whatever_the_threads_or_names(selector, table):
    X, y, groups = table
    first = clone(selector).set_params(n_jobs=1).fit(X, y, groups)
    named = None if groups is None else np.char.add("p", groups.astype(str))
    second = selector.set_params(n_jobs=3).fit(np.asfortranarray(X), np.array([*"abcd"])[y], named)
    np.testing.assert_array_equal(first.support_, second.support_)
    np.testing.assert_allclose(first.best_score_, second.best_score_, atol=1e-6)


@given(selectors(), selectors(), tables())
def test_fusion_keeps_each_chosen_column_once(one, other, table):
    X, y, _ = table
    fusion = SerialFusion([("one", one), ("other", other)]).fit(X, y)
    either = np.logical_or(*(step.support_ for _, step in fusion.transformer_list))
    assert sorted(fusion.transform(X).T.tolist()) == sorted(X[:, either].T.tolist())


@given(selectors(), tables(), st.integers(1, 8))
def test_equal_bounds_fix_the_size(selector, table, size):
    X, y, groups = table
    selector.set_params(min_features=size, max_features=size).fit(X, y, groups)
    assert selector.support_.sum() == min(size, np.count_nonzero(np.ptp(X, axis=0)))
