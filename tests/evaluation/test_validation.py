import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    PredefinedSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from featurelab import InputError, evaluate
from featurelab.classifiers import make_classifier
from featurelab.evaluation import parallel
from featurelab.extractors import decoding
from tests.export.tiny import phantoms, tiny  # noqa: F401

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 4))
Y = np.where(X[:, 0] + RNG.normal(size=90) > 0, "yes", "no")
GROUPS = np.arange(90) // 3


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, sparse.coo_array, np.ndarray.tolist])
def test_predictions_are_those_of_scikit_learn_on_the_same_folds(kind):
    result = evaluate(LogisticRegression(), kind(X), pd.Series(Y, index=GROUPS), GROUPS)
    twin = cross_val_predict(LogisticRegression(), X, Y, cv=PredefinedSplit(result.folds))
    assert result.predictions.tolist() == twin.tolist()
    assert result.accuracy == np.mean(twin == Y)
    assert result.classes[result.probabilities.argmax(axis=1)].tolist() == twin.tolist()
    assert (result.folds.reshape(-1, 3).std(axis=1) == 0).all()


def test_a_patients_slices_tell_nothing_of_a_random_label():
    rng = np.random.default_rng(1)
    patient = np.arange(600) // 4
    rows, labels = rng.normal(size=(150, 8))[patient], rng.integers(0, 2, 150)[patient]
    assert evaluate(KNeighborsClassifier(1), rows, labels).accuracy > 0.95
    assert evaluate(KNeighborsClassifier(1), rows, labels, patient).accuracy < 0.62


def test_regression_has_a_score_and_no_accuracy():
    result = evaluate(Ridge(), X, 3 * X[:, 1], GROUPS)
    assert result.score > 0.99 and len(result.fold_scores) == 5
    with pytest.raises(InputError, match="R squared"):
        _ = result.accuracy


def test_repeats_follow_one_another_and_an_unseen_class_gets_no_probability():
    labels = np.where(np.arange(90) == 0, "a", Y)
    result = evaluate(LogisticRegression(), X, labels, cv=[*KFold(3).split(X)] * 2)
    assert result.rows.tolist() == [*range(90)] * 2
    assert result.probabilities[0, 0] == 0 < result.probabilities[40, 0]


@pytest.mark.parametrize(
    ("labels", "cv", "words"),
    [
        (["no"] * 90, 5, "only one class"),
        (["yes"] * 3 + ["no"] * 87, 5, "would train on only one class"),
        ([None, *Y[1:]], 5, "Row 0 has no label"),
        (Y, np.arange(90) % 5, "both sides"),
        (Y, [], "no split"),
    ],
)
def test_bad_input_is_named(labels, cv, words):
    with pytest.raises(InputError, match=words):
        evaluate(LogisticRegression(), X, labels, GROUPS, cv)


@pytest.mark.parametrize("way", ["plain", "searched", "spread"])
def test_each_image_is_extracted_once_and_carries_its_group(phantoms, monkeypatch, way):  # noqa: F811
    expected = evaluate(
        make_classifier("logistic"),
        tiny().fit_transform(phantoms.images),
        phantoms.target,
        phantoms.groups,
    )
    decoded, read = [], decoding.read_pixels
    monkeypatch.setattr(decoding, "read_pixels", lambda x: decoded.append(x) or read(x))
    monkeypatch.setattr(parallel, "_IMAGES_A_TASK", 7)
    model = make_pipeline(tiny(), make_classifier("logistic"))
    if way == "searched":
        model = GridSearchCV(model, {"logistic__C": [1.0]}, cv=2)
    with parallel_config("threading", n_jobs=2 if way == "spread" else 1):
        result = evaluate(model, phantoms.images, phantoms.target, cv=5)
    assert len(decoded) == len(phantoms)
    assert result.predictions.tolist() == expected.predictions.tolist()


def test_weights_reach_each_folds_fit():
    weights = np.where(Y == "yes", 50.0, 1.0)
    result = evaluate(LogisticRegression(), X, Y, sample_weight=weights)
    folds, given = PredefinedSplit(result.folds), {"sample_weight": weights}
    twin = cross_val_predict(LogisticRegression(), X, Y, cv=folds, params=given)
    assert result.predictions.tolist() == twin.tolist() and np.mean(twin == "yes") > 0.8


def test_leaving_out_sites_still_counts_patients(phantoms):  # noqa: F811
    sites = pd.factorize(phantoms.groups)[0] // 3 % 2
    model = make_pipeline(tiny(), make_classifier("logistic"))
    result = evaluate(model, phantoms.images, phantoms.target, sites, LeaveOneGroupOut())
    assert result.groups.tolist() == phantoms.groups.tolist()


def test_an_evaluation_has_a_frame_and_plots():
    result = evaluate(LogisticRegression(), X, Y, GROUPS)
    frame = result.to_frame()
    assert (frame.label == frame.predicted).mean() == result.accuracy
    assert result.roc_auc == pytest.approx(roc_auc_score(Y == "yes", frame.p_yes))
    assert result.plot_roc(ax=Figure().subplots()).roc_auc == pytest.approx(result.roc_auc)
    assert result.plot(Figure().subplots()).confusion_matrix.trace() == 90 * result.accuracy
