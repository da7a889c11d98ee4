import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from featurelab import fit
from featurelab.base.groups.splits import make_splits

# A class or fold, and a group, for each row. There are at least two groups.
ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), max_size=40).map(
    lambda rows: [(0, 0), (1, 1), *rows]
)


@given(st.integers(0, 1000), st.integers(2, 30), st.integers(2, 7))
def test_folds_hold_every_row_out_once_and_keep_groups_whole(seed, n_groups, n_folds):
    rng = np.random.default_rng(seed)
    groups = np.r_[np.arange(n_groups), rng.integers(n_groups, size=60)]
    splits = make_splits(n_folds, rng.integers(3, size=len(groups)), groups.astype(str), seed)
    assert len(splits) == min(n_folds, n_groups)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(groups)))
    for train, test in splits:
        assert len(test)
        assert not set(groups[train]) & set(groups[test])


@given(st.lists(st.integers(0, 3), min_size=7, max_size=60), st.integers(2, 7), st.integers(0, 99))
def test_without_groups_each_class_is_dealt_evenly(y, n_folds, seed):
    counts = [
        np.bincount(np.take(y, test), minlength=4)
        for _, test in make_splits(n_folds, y, None, seed)
    ]
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(np.sum(counts, axis=1)) <= 1


@given(ROWS, st.integers(2, 7), st.integers(0, 99), st.booleans())
def test_a_seed_decides_the_folds_whatever_the_names(rows, n_folds, seed, quantity):
    y, groups = np.transpose(rows)
    y, names = (y + 0.5, y + 0.5) if quantity else (y, np.array([*"zyxw"])[y])
    first = make_splits(n_folds, y, groups, seed)
    second = make_splits(n_folds, names, [f"é{-group}" for group in groups], seed)
    assert [test.tolist() for _, test in first] == [test.tolist() for _, test in second]
    assert all(len(test) and len(train) + len(test) == len(y) for train, test in first)


@given(ROWS, st.booleans())
def test_given_folds_are_kept_unless_they_divide_a_group(rows, mend):
    folds, groups = np.transpose(rows)
    folds = groups % 3 if mend else folds
    if len(set(folds)) < 2 or len({*zip(folds, groups, strict=True)}) > len(set(groups)):
        with pytest.raises(ValueError, match=r"two folds|both sides"):
            make_splits(folds, folds, groups)
    else:
        held = [test.tolist() for _, test in make_splits(folds, folds, groups)]
        assert held == [np.flatnonzero(folds == fold).tolist() for fold in np.unique(folds)]


def test_folds_balance_the_classes():
    groups = np.arange(300) // 3
    y = (groups < 10).astype(int)
    assert [y[test].sum() for _, test in make_splits(5, y, groups)] == [6] * 5


def test_given_folds_that_divide_a_group_are_refused():
    with pytest.raises(ValueError, match="both sides"):
        make_splits([0, 1, 0, 1], [0, 0, 1, 1], list("aabb"))


def test_many_whole_numbers_are_classes_unless_the_task_says_otherwise():
    y = np.arange(80) % 40
    assert all(len(set(y[test])) == 40 for _, test in make_splits(2, y))
    assert all(len(set(y[test])) < 40 for _, test in make_splits(2, y, task="regression"))


def test_a_nested_search_splits_by_group_and_keeps_its_setting():
    groups = np.arange(40) % 10

    def held_out_rows_a_group(model, X, y):
        return len(X) / len(np.unique(X))

    search = GridSearchCV(DummyClassifier(), {}, cv=4, scoring=held_out_rows_a_group)
    assert fit(search, groups[:, None], groups % 2, groups).best_score_ == 4
    assert search.cv == 4
    with pytest.raises(ValueError, match="without regard to groups"):
        fit(search.set_params(cv=ShuffleSplit()), groups[:, None], groups % 2, groups)
