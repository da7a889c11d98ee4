from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from threadpoolctl import threadpool_info

from featurelab import InputError, export_model, load_model
from featurelab.classifiers import make_classifier
from featurelab.evaluation import time_prediction, timing
from featurelab.extractors import decoding
from tests.export.tiny import phantoms, tiny  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, threads=set())
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


class Costs(BaseEstimator):
    """Moves a fake clock by the next of some microseconds at each call."""

    def __init__(self, clock, microseconds):
        self.clock, self.microseconds = clock, iter(microseconds)

    def transform(self, X):
        self.clock.now += next(self.microseconds) / 1e6
        self.clock.threads |= {pool["num_threads"] for pool in threadpool_info()}
        return X

    predict = transform


@pytest.mark.parametrize("table", [np.zeros((10, 2)), pd.DataFrame(np.zeros((10, 2)), [7] * 10)])
def test_reports_quartiles_by_step_without_the_warmup(clock, table):
    inner = Pipeline([("skip", "passthrough"), ("a", Costs(clock, [9999, 10, 30, 20] * 2))])
    model = Pipeline([("front", inner), ("b", Costs(clock, [9999, 100, 100, 100] * 2))])
    result = time_prediction(model, table, repeats=3, threads=1)
    assert list(result.single.steps) == ["front__a", "b"]
    assert result.single.total == pytest.approx((120, 115, 125))
    assert result.batch.rows == 10
    assert result.batch.steps["front__a"].median == pytest.approx(2)
    assert result.batch.classifier.median == pytest.approx(10)
    assert clock.threads == {1} == {result.threads}


@pytest.mark.parametrize("options", [{"repeats": 0}, {"batch_size": 0}, {"warmup": -1}])
def test_refuses_to_time_nothing(options):
    X = np.eye(4)
    with pytest.raises(InputError, match="at least"):
        time_prediction(make_classifier("logistic").fit(X, [0, 0, 1, 1]), X, **options)


def test_a_store_is_never_timed_in_place_of_the_network(phantoms, tmp_path, monkeypatch):
    inner = make_pipeline(make_union(tiny(store=tmp_path)), make_classifier("logistic"))
    model = GridSearchCV(inner, {"logistic__C": [1]}, cv=2).fit(phantoms.images, phantoms.target)
    decoded, read = [], decoding.read_pixels
    monkeypatch.setattr(decoding, "read_pixels", lambda x: decoded.append(x) or read(x))
    result = time_prediction(model, phantoms.images, batch_size=5, repeats=2)
    assert list(result.batch.steps) == ["featureunion", "logistic"]
    assert len(decoded) == 3 * (1 + 5)
    model.predict(phantoms.images)  # The model itself still has its store.
    assert len(decoded) == 3 * (1 + 5)

    loaded = load_model(export_model(model, tmp_path / "model.onnx"), n_jobs=2)
    result = time_prediction(loaded, phantoms.images, batch_size=5, repeats=2, threads=1)
    assert result.batch.classifier == result.batch.total
    assert loaded.n_jobs == 2
