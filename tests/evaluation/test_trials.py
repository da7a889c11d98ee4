import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer

from featurelab.evaluation.trials import Sample, identity
from featurelab.selectors import PSO, SearchSelector
from featurelab.selectors.baselines import BASELINES, BaselineSelector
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
    filled = Sample.of(convert(X), y).filled(np.arange(20))
    np.testing.assert_allclose(sparse.csr_array(filled).toarray(), expected)


def test_a_copied_row_joins_two_patients():
    X, y = shifted(8, 5)
    X[6] = X[1]
    sample = Sample.of(X, y, list("aabbccdd"))
    assert (sample.groups.tolist(), sample.n_copies) == ([0, 0, 1, 1, 2, 2, 0, 0], 1)


def test_identity_follows_settings_and_code():
    first = lambda mask: 1  # noqa: E731
    second = lambda mask: 2  # noqa: E731
    selectors = [
        SearchSelector(PSO()),
        SearchSelector(PSO(inertia=0.5)),
        SearchSelector(PSO(), first),
        SearchSelector(PSO(), second),
    ]
    assert len(set(map(identity, selectors))) == 4
    assert identity(SearchSelector(PSO())) == identity(selectors[0])
