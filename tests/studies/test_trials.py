from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer

from featurelab.selectors import PSO, SearchSelector
from featurelab.selectors.baselines import BASELINES, BaselineSelector
from featurelab.studies import compare_selectors, select_features
from featurelab.studies.tables.trials import TableFolds
from tests.selectors.planted import shifted


@pytest.mark.parametrize("kind", ["classes", "quantity", "sparse"])
@pytest.mark.parametrize("method", BASELINES)
def test_baselines_find_planted_columns_and_random_does_not(method, kind):
    X, y = shifted(600, 10, 3, 3)
    y = X[:, :3] @ [1, -1, 1] if kind == "quantity" else y
    X = sparse.csr_array(X) if kind == "sparse" else X
    kept = BaselineSelector(method, 3).fit(X, y).get_support(indices=True).tolist()
    assert len(kept) == 3
    assert (kept == [0, 1, 2]) == (method != "random")


@pytest.mark.parametrize("test", [f_classif, f_regression])
def test_the_f_test_is_scikit_learns(test):
    X, y = shifted(100, 60, 3, 3)
    y = y + X[:, 0] if test is f_regression else y
    ours, theirs = BaselineSelector("f_test", 20), SelectKBest(test, k=20)
    assert np.array_equal(ours.fit(X, y).get_support(), theirs.fit(X, y).get_support())


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_gaps_are_filled_from_training_rows_alone(convert):
    X, y = shifted(30, 5)
    X[[1, 25], 2], X[:20, 4], X[20:, 2] = np.nan, np.nan, X[20:, 2] + 100
    X[25, 2] = np.nan
    expected = SimpleImputer(strategy="median", keep_empty_features=True).fit(X[:20]).transform(X)
    table = TableFolds((convert(X), y), [(np.arange(20), np.arange(20, 30))], [0])
    filled = table.fit_selector(None, *table.folds).transform(table.folds.X)
    np.testing.assert_allclose(sparse.csr_array(filled).toarray(), expected)


def test_a_copied_row_joins_two_patients():
    X, _ = shifted(8, 5)
    X[6] = X[1]
    table = TableFolds((X, np.arange(8) % 2, list("aabbccdd")), 2, [0])
    assert (table.folds.groups.tolist(), table.n_copies) == ([0, 0, 1, 1, 2, 2, 0, 0], 1)


def planted_share(mask, sign):
    return sign * mask[:3].sum() - 0.01 * mask.sum()


def compare(out, **selectors):
    tables = {"t": shifted(90, 12, 3)}
    options = {"max_features": 3, "max_evaluations": 200, "seeds": [0], "cv": 3}
    found = compare_selectors(tables, selectors, out, baselines=["f_test"], **options)
    return found.summary.set_index("method")


def test_a_changed_bound_argument_is_not_served_the_old_results(tmp_path, no_figures):
    first, second = (
        compare(tmp_path, mine=SearchSelector(PSO(), partial(planted_share, sign=sign), aids=False))
        for sign in (1, -1)
    )
    assert first.score["mine"] > 0.8 and second.score["mine"] < 0.65


def test_a_selectors_own_ceiling_is_kept_and_reported(tmp_path, no_figures):
    sizes = compare(tmp_path, wide=BaselineSelector("f_test", 7)).n_features
    assert (sizes["wide"], sizes["f_test"]) == (7, 3)
    assert "wide has limits of its own" in (tmp_path / "report.html").read_text("utf-8")


def test_a_method_that_beats_its_controls_is_credited():
    X = np.random.default_rng(0).normal(size=(300, 40))
    oracle = SelectKBest(lambda X, y: -np.arange(X.shape[1]), k=2)
    tables = {"xor": (X, X[:, :2].prod(axis=1) > 0)}
    found = compare_selectors(
        tables, {"oracle": oracle}, baselines=[], max_features=1, max_evaluations=40, seeds=[0]
    )
    (credit,) = found.credit.itertuples()
    assert credit.adds > 0.3 and credit.verdict == f"adds {100 * credit.adds:.1f} points"


def test_select_takes_any_selector_and_a_plain_table():
    found = select_features(shifted(90, 30, 3), SelectKBest(k=3), cv=3)
    assert sorted(found.selected.feature) == ["x0", "x1", "x2"] and found.selected.stable.all()
    assert found.report is None and found.model.score(*shifted(90, 30, 3, seed=1)) > 0.75
