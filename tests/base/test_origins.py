"""Extracted features keep their patients, and a network's own training rows are refused."""

import pickle
import warnings
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler, minmax_scale, scale

from featurelab import FeaturelabWarning, InputError, evaluate, fit
from featurelab.base.groups import origins
from featurelab.base.groups.origins import carry, find_origins, mark
from featurelab.base.groups.patients import TrainingPatients, resolve_groups
from featurelab.base.timed import TIMED_THREADS
from featurelab.classifiers import make_classifier
from featurelab.datasets.scans.references import ImageRef
from featurelab.evaluation import BayesianSearch

GROUPS = np.array([f"p{row // 5}" for row in range(200)])
Y = (np.random.default_rng(0).permutation(40) % 2).repeat(5)
EVERY, ORDER = np.arange(200), np.random.default_rng(1).permutation(200)[:150]
SVM = make_classifier("cubic_svm")


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(origins, "_records", OrderedDict())


def slices(seed=0):
    """Features that tell patients apart, and say nothing of the labels."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(40, 60)).repeat(5, axis=0) + 0.3 * rng.normal(size=(200, 60))
    return np.maximum(values * rng.uniform(1, 5, 60), 0).astype(np.float32)


def in_another_process(features):
    saved = pickle.dumps(features)
    origins._records.clear()
    return pickle.loads(saved)


ROUTES = {
    "asarray": (np.asarray, EVERY),
    "lists": (lambda F: F.tolist(), EVERY),
    "frame": (lambda F: pd.DataFrame(F, dtype=float).assign(age=EVERY / 3), EVERY),
    "text": (lambda F: np.asarray(F).astype(str).astype(float), EVERY),
    "pickle": (in_another_process, EVERY),
    "scaler": (scale, EVERY),
    "quantiles": (QuantileTransformer(n_quantiles=200).fit_transform, EVERY),
    "selector": (lambda F: minmax_scale(SelectKBest(k=2).fit_transform(F, Y)), EVERY),
    "pca": (PCA(5).fit_transform, EVERY),
    "scaled pca": (make_pipeline(StandardScaler(), PCA(5, whiten=True)).fit_transform, EVERY),
    "joined": (lambda F: np.hstack([slices(7), slices(8), F]), EVERY),
    "shuffled": (lambda F: np.array(F)[ORDER], ORDER),
    "part, scaled": (lambda F: scale(in_another_process(F[ORDER, :9])), ORDER),
    "columns, rows": (lambda F: scale(F[:, 5:9][ORDER]), ORDER),
    "carried": (lambda F: carry(np.asarray(F) @ slices(3)[:60], F), EVERY),
}


@pytest.mark.parametrize("route", ROUTES)
def test_features_keep_their_origins(route):
    change, rows = ROUTES[route]
    X = change(mark(slices(), GROUPS, EVERY < 100))
    assert resolve_groups(X).tolist() == GROUPS[rows].tolist()
    assert find_origins(X).memorised.tolist() == (rows < 100).tolist()
    with pytest.raises(InputError, match="aren't held out"):
        evaluate(SVM, X, Y[rows], GROUPS[rows])


def test_noise_scores_chance_unless_the_caller_splits_by_image():
    X = scale(mark(slices(), GROUPS))
    assert evaluate(SVM, X, Y).accuracy < 0.7 < 0.95 < evaluate(SVM, X, Y, EVERY).accuracy


def test_features_that_are_only_partly_traced_are_refused():
    X = np.asarray(mark(slices(), GROUPS))[ORDER][:, 10:30]
    with pytest.raises(InputError, match="Pass groups="):
        evaluate(SVM, X, Y[ORDER])
    assert evaluate(SVM, X, Y[ORDER], GROUPS[ORDER]).accuracy < 0.7


def test_parts_that_were_extracted_apart_are_recognised_together():
    parts = [mark(slices()[rows], GROUPS[rows]) for rows in np.split(EVERY, 50)]
    assert resolve_groups(np.vstack(parts)).tolist() == GROUPS.tolist()


def test_other_tables_raise_no_alarm():
    tuned = slices()
    tuned[::7], tuned[:, :5] = 0, np.arange(5)
    mark(tuned, GROUPS, EVERY >= 0)
    rng = np.random.default_rng(0)
    tables = [slices(seed)[:, :width] for seed in range(1, 30) for width in (1, 4, 60)]
    tables += [np.zeros((200, 60)), rng.integers(5, size=(200, 60)) * 1.0, EVERY[:, None] / 7]
    tables += [PCA(3).fit_transform(slices(1)), slices() + rng.normal(size=(200, 60))]
    assert [find_origins(table) for table in tables] == [None] * len(tables)


def test_frozen_stages_that_a_trained_network_shares_are_not_refused():
    frozen = mark(slices(), GROUPS)
    tuned = mark(np.hstack([slices()[:, :50], slices(1)[:, :10]]), GROUPS, EVERY >= 0)
    for X in (frozen, scale(frozen), frozen[:, :20]):
        assert not find_origins(X).memorised.any()
    assert find_origins(scale(tuned[:, 50:])).memorised.all()


def test_new_patients_features_are_scored():
    X = mark(slices(), GROUPS, EVERY < 100)
    assert evaluate(SVM, scale(X[100:]), Y[100:]).groups.tolist() == GROUPS[100:].tolist()


def test_memory_is_bounded_and_what_is_in_use_stays(monkeypatch):
    monkeypatch.setattr(origins, "_MOST_BYTES", 200_000)
    used = mark(slices(), GROUPS)
    for seed in range(1, 20):
        mark(slices(seed), GROUPS)
        assert find_origins(used) is not None
    assert len(pickle.dumps(origins._records)) < 200_000
    assert find_origins(slices(1)) is None


class Learner(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return mark(X, GROUPS, EVERY >= 0)


def test_a_search_gets_training_rows_only_inside_a_pipeline():
    search = BayesianSearch(SVM, {"C": [0.1, 1.0]}, 2, cv=2)
    model = make_pipeline(Learner(), search)
    assert model.fit(slices(), Y)[-1].best_params_
    assert fit(model, slices(), Y)[-1].best_params_
    with pytest.raises(InputError, match="aren't held out"):
        search.fit(slices(), Y)


def references(groups, root="/scans"):
    return [ImageRef(Path(root, f"{n}.png"), f"{n}.png", f"{n}", g) for n, g in enumerate(groups)]


def test_new_images_of_a_training_patient_give_a_warning():
    images = references("aabbcc")
    patients = TrainingPatients.of(images[:3], [0, 0, 1], list("aab"))
    with pytest.warns(FeaturelabWarning, match="trained on"):
        patients.warn_if_met(images[3:])
    with warnings.catch_warnings(action="error"):
        patients.warn_if_met(images[:3] + images[4:])
        TrainingPatients.of(images[:3], None).warn_if_met(images)
        TrainingPatients.of(images[:3], [0, 0, 1], np.arange(3)).warn_if_met(images)
        assert resolve_groups([image.path for image in images]) is None
        files = ["0.png", "1.png"]
        TrainingPatients.of(references(files), [0, 1]).warn_if_met(references(files, "/others"))
        token = TIMED_THREADS.set(1)
        patients.warn_if_met(images)
        TIMED_THREADS.reset(token)
