from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from featurelab import evaluate
from featurelab.base.errors import InputError
from featurelab.evaluation import ablate

X, Y = make_classification(200, 5, n_redundant=0, class_sep=2, shuffle=False, random_state=0)
X[:, -1] *= 1000  # Noise that swamps every distance, unless it is scaled.
GROUPS = np.arange(200) // 4
MODEL = Pipeline([("scale", StandardScaler()), ("knn", KNeighborsClassifier())])


def test_only_the_factor_that_matters_differs():
    factors = {"scale": ["passthrough"], "knn__n_neighbors": [5, 7], "knn__leaf_size": [9]}
    table = ablate(MODEL, factors, X, Y, GROUPS, random_state=None).set_index("factor")
    assert table["value"].tolist() == ["", "passthrough", 7, 9]
    assert table.loc["scale", "high"] < -0.2
    assert table.loc["scale", "p_value"] < 0.05 < table.loc["knn__n_neighbors", "p_value"]
    # A change with no effect differs by exactly nothing only if the random folds are shared.
    assert table.loc["knn__leaf_size", ["difference", "low", "high"]].tolist() == [0, 0, 0]


def test_scores_are_those_of_evaluate():
    table = ablate(MODEL, {"knn__n_neighbors": [1]}, X, Y, GROUPS, cv=3)
    assert table["score"][0] == evaluate(MODEL, X, Y, GROUPS, cv=3).fold_scores.mean()
    assert table["difference"][1] == pytest.approx(table["score"][1] - table["score"][0])


@pytest.mark.parametrize(
    ("factors", "cv", "message"),
    [
        ({"scale": "passthrough"}, 5, "lists of values"),
        ({"n_neighbors": [1]}, 5, "name it 'knn__n_neighbors'"),
        ({"knn__n_neighbors": [5]}, 5, "changes nothing"),
        ({"knn__n_neighbors": [1]}, [(np.arange(150), np.arange(150, 200))], "two folds"),
    ],
)
def test_bad_studies_are_refused(factors, cv, message):
    with pytest.raises(InputError, match=message):
        ablate(MODEL, factors, X, Y, cv=cv)


def test_a_variant_that_differs_by_a_bound_argument_is_run():
    model = Pipeline(
        [("take", FunctionTransformer(partial(np.take, indices=[0, 1], axis=1))), *MODEL.steps]
    )
    table = ablate(model, {"take__func": [partial(np.take, indices=[4], axis=1)]}, X, Y, GROUPS)
    assert table["difference"][1] < -0.2
