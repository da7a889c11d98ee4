import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline

from featurelab import InputError, fit
from featurelab.classifiers import make_classifier
from featurelab.evaluation import LatencySearch
from tests.export.test_tables import assert_same
from tests.export.tiny import phantoms, tiny  # noqa: F401

# ruff: noqa: F811


def search(**options):
    pipeline = make_pipeline(tiny(layers="last"), make_classifier("logistic"))
    return LatencySearch(pipeline, **{"sizes": [32], "cv": 2, **options})


@pytest.fixture
def a_millisecond_a_stage(monkeypatch):
    def milliseconds(self, model, X):
        return len(getattr(model, "layers", [])) * getattr(model, "size", 0) / 32

    monkeypatch.setattr(LatencySearch, "_milliseconds", milliseconds)


def by_width(model, X, y):
    return {8: 0.7, 20: 0.89, 36: 0.9}[X.shape[1]]


@pytest.mark.usefixtures("a_millisecond_a_stage")
@pytest.mark.parametrize(
    ("options", "depth", "scored"),
    [({}, 3, 3), ({"tolerance": 0.02}, 2, 3), ({"budget_ms": 1.5}, 1, 1), ({"depths": [2]}, 2, 1)],
)
def test_keeps_the_best_that_is_fast_enough(options, depth, scored, phantoms):
    model = search(scoring=by_width, **options).fit(phantoms.images, phantoms.target)
    assert model.best_.depth == depth
    assert model.best_estimator_[0].layers == list(range(1, depth + 1))
    assert sum(not np.isnan(candidate.score) for candidate in model.candidates_) == scored


@pytest.mark.usefixtures("a_millisecond_a_stage")
def test_an_impossible_budget_names_the_fastest(phantoms):
    with pytest.raises(InputError, match=r"depth 1 at 32 px takes 1\.00 ms"):
        search(budget_ms=0.5).fit(phantoms.images, phantoms.target)


def test_the_choice_is_the_plain_pipeline_and_exports(phantoms, tmp_path):
    X, y = phantoms.images, phantoms.target
    model = fit(search(sizes=[24, 32], depths=[1, 2]), X[::2], y[::2])
    assert [(c.size, c.depth) for c in model.candidates_] == [(24, 1), (24, 2), (32, 1), (32, 2)]
    assert all(candidate.latency_ms > 0 for candidate in model.candidates_)
    extractor = tiny(size=model.best_.size, layers=list(range(1, model.best_.depth + 1)))
    twin = make_pipeline(extractor, make_classifier("logistic")).fit(X[::2], y[::2])
    np.testing.assert_allclose(model.predict_proba(X), twin.predict_proba(X), atol=1e-3)
    assert_same(model, X[1::2], tmp_path / "model.onnx")


def test_no_patient_is_on_both_sides_of_an_inner_split(phantoms):
    seen = []

    def spy(X, y):
        seen.append({row.tobytes() for row in X})
        return np.arange(X.shape[1])

    pipeline = make_pipeline(tiny(), SelectKBest(spy, k=4), make_classifier("logistic"))
    LatencySearch(pipeline, sizes=[32], depths=[3], cv=3).fit(phantoms.images, phantoms.target)
    features = tiny().fit_transform(phantoms.images)
    assert [len(rows) for rows in seen] == [32, 32, 32, 48]
    for rows in seen[:3]:
        trained = np.array([row.tobytes() in rows for row in features])
        assert trained.sum() == 32
        assert not set(phantoms.groups[trained]) & set(phantoms.groups[~trained])


@pytest.mark.parametrize(
    "options",
    [{"sizes": []}, {"depths": [0]}, {"budget_ms": 0}, {"estimator": make_classifier("logistic")}],
)
def test_bad_parameters_are_named(options, phantoms):
    with pytest.raises(InputError, match=next(iter(options))):
        search().set_params(**options).fit(phantoms.images, phantoms.target)
