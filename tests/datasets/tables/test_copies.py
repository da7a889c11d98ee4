import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from featurelab.datasets.tables.copies import copy_codes

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def one_hot(rng, n_rows):
    return np.hstack([np.eye(size)[rng.integers(0, size, n_rows)] for size in (3, 4, 5)])


def symptoms(rng, n_rows):
    return rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 5)) > 0.5


DISCRETE = {
    "two answers": lambda rng, n: rng.integers(0, 2, (n, 2)),
    "eight answers": lambda rng, n: rng.integers(0, 2, (n, 8)),
    "age, sex and grade": lambda rng, n: rng.integers([40, 0, 1], [80, 2, 4], (n, 3)),
    "categories": one_hot,
    "symptoms that go together": symptoms,
}


@FORMS
@pytest.mark.parametrize("kind", DISCRETE)
def test_rows_that_agree_by_chance_stand_alone(form, kind):
    rng = np.random.default_rng(0)
    X = DISCRETE[kind](rng, 600).astype(float)
    assert copy_codes(form(X), rng.integers(0, 2, 600)).tolist() == list(range(600))


@FORMS
@pytest.mark.parametrize("times", [2, 5, 20])
@pytest.mark.parametrize("n_values", [2, 1000])
def test_copies_stay_together_even_of_discrete_rows(form, times, n_values):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(80), times))
    X = rng.integers(0, n_values, (80, 8)).astype(float)[who]
    expected = pd.factorize(pd.Series(map(tuple, X)))[0]
    assert copy_codes(form(X), who % 2).tolist() == expected.tolist()


def test_gaps_and_zeros_of_either_sign_are_equal():
    X = np.random.default_rng(0).normal(size=(20, 3))
    X[:2] = [0.0, np.nan, 1.5], [-0.0, -np.nan, 1.5]
    assert copy_codes(X).tolist() == [0, *range(19)]
