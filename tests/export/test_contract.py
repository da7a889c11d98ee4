"""Calibration and the patient rule, on simulated held-out predictions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from featurelab import InputError, evaluate, export_model, load_model
from featurelab.classifiers import make_classifier
from featurelab.evaluation import Evaluation
from featurelab.export import Answers, assess_validation
from featurelab.export.contract.calibration import Calibration, calibration_error
from featurelab.export.contract.patients import PatientRule
from tests.export.test_tables import path, table  # noqa: F401

# ruff: noqa: F811


def held_out(classes, codes, shares, per_patient):
    classes, rows = np.array(classes), np.arange(len(codes))
    patients = rows // per_patient
    predicted = classes[shares.argmax(axis=1)]
    return Evaluation(predicted, classes[codes], shares, classes, rows, patients % 5, patients)


def slices(classes, lesions, n_slices=40, evidence=4.0, background=0):
    """Patients with so many slices of a lesion each, and a model that sees those fairly well."""
    marked = (np.arange(n_slices) < np.array(lesions)[:, None]).ravel()
    codes = np.where(marked, 1 - background, background)
    scores = evidence * np.eye(2)[codes] + np.random.default_rng(0).normal(size=(len(codes), 2))
    return held_out(classes, codes, softmax(scores, axis=1), n_slices)


@pytest.mark.parametrize("temperature", [0.3, 3.0])
def test_calibration_undoes_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    scores = rng.normal(scale=2, size=(4000, 3))
    codes = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    found = assess_validation(held_out(["a", "b", "c"], codes, softmax(scores * temperature, 1), 4))
    assert found.calibration.temperature == pytest.approx(temperature, rel=0.1)
    assert found.calibration_error < 0.03 < found.raw_calibration_error


def test_calibration_softens_votes_and_never_reaches_certainty():
    codes = np.arange(1000) % 2
    votes = np.eye(2)[np.where(np.arange(1000) < 200, 1 - codes, codes)]
    assert Calibration.fit(votes, codes).apply(votes).max() == pytest.approx(0.8, abs=0.01)
    assert Calibration.fit(votes[-8:], codes[-8:]).apply(votes).max() < 0.95


def test_the_calibration_error_matches_its_definition():
    shares = np.array([[0.9, 0.1], [0.1, 0.9], [0.55, 0.45], [0.0, 1.0]])
    assert calibration_error(shares, np.array([0, 0, 0, 1])) == pytest.approx((0.8 + 0.45) / 4)


def test_a_patients_own_labels_do_not_calibrate_them():
    result = slices(["no", "yes"], [10] * 10)
    truth = np.where(result.groups == 3, "no", result.truth)
    before, after = (assess_validation(r) for r in (result, replace(result, truth=truth)))
    same = (before.probabilities == after.probabilities).all(axis=1)
    assert same[result.groups == 3].all()
    assert not same[result.groups == 4].any()


@pytest.mark.parametrize("name", ["cubic_svm", "bagged_trees", "fine_knn"])
def test_a_calibrated_model_keeps_every_label(name, path):
    X, y = table()
    model = make_classifier(name)
    result = evaluate(model, X[:200], y[:200])
    loaded = load_model(export_model(model.fit(X[:200], y[:200]), path, validation=result))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    expected = assess_validation(result).calibration.apply(model.predict_proba(X))
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-3)
    assert np.abs(expected - model.predict_proba(X)).max() > 0.02


def test_another_models_validation_is_refused(path):
    X, y = table()
    model = make_classifier("logistic").fit(X, y)
    with pytest.raises(InputError, match="validation has the classes"):
        export_model(model, path, evaluate(Ridge(), X, X[:, 0]))
    with pytest.raises(InputError, match="Evaluation"):
        export_model(model, path, model.predict_proba(X))


@pytest.mark.parametrize(
    ("classes", "background"),
    [(["no_tumour", "tumour"], 0), (["glioma", "healthy"], 1), (["a", "b"], 0), (["a", "b"], 1)],
)
@pytest.mark.parametrize("healthy", [0, 10])
def test_a_small_tumour_is_found_whatever_the_classes_are_called(classes, background, healthy):
    result = slices(classes, [3, 5, 9] * 5 + [0] * healthy, background=background, evidence=6)
    found = assess_validation(result)
    assert (found.rule.background, found.rule.by_slice) == (background, True)
    assert found.patients.truth.tolist().count(classes[background]) == healthy
    assert found.patients.accuracy == found.tumour_free == 1
    assert found.score_patients(result).accuracy == 1


def test_where_all_have_a_tumour_the_rule_still_learns_to_say_no():
    found = assess_validation(slices(["no_tumour", "tumour"], [14] * 40, evidence=2.5))
    assert found.rule.threshold > 0.5
    assert found.patients.accuracy > 0.9
    assert found.tumour_free > 0.8
    one_clear_slice = np.array([[0.99, 0.01]] * 39 + [[0.001, 0.999]])
    assert found.rule.answer(one_clear_slice, one_clear_slice.argmax(axis=1))[0] == 1
    assert found.rule.answer(np.array([[0.4, 0.6]]), np.array([1]))[0] == 1


def test_one_slice_decides_where_that_is_all_there_is():
    found = assess_validation(slices(["no", "yes"], [1, 0] * 15, n_slices=150, evidence=9))
    assert (found.rule.share, found.patients.accuracy) == (0, 1)


def test_a_patients_label_is_averaged_unless_few_slices_show_it():
    typed = assess_validation(slices(["no", "yes"], [40, 0] * 15, evidence=1))
    assert (typed.rule.share, typed.patients.accuracy) == (1, 1)
    assert "mean of all" in typed.rule.describe(["no", "yes"])
    weak = slices(["no", "yes"], [4, 0] * 15, evidence=8)
    weak = replace(weak, truth=np.where(weak.groups % 2, "no", "yes"))
    assert assess_validation(weak).rule.share < 1


def test_a_few_mixed_patients_do_not_make_a_type_a_finding():
    found = assess_validation(slices(["glioma", "meningioma"], [40, 0] * 10 + [20]))
    assert found.rule == PatientRule()
    assert len(found.patients.rows) == 20


def test_guessed_groups_that_mix_two_types_do_not_make_one_a_finding():
    mixed = [np.array([0, 0, 1])] * 9
    assert PatientRule.for_labels(["glioma", "meningioma"], mixed, guessed=True) == PatientRule()
    assert PatientRule.for_labels(["no", "yes"], mixed, guessed=True).by_slice


def test_unfamiliar_images_are_left_out_of_a_patients_answer(path):
    loaded = load_model(export_model(make_classifier("logistic").fit(np.eye(2), ["a", "b"]), path))
    shares = np.array([[0.6, 0.4], [0.0, 1.0], [0.8, 0.2], [0.5, 0.5]])
    status = np.array(["ok", "blank image", "ok", "blank image"])
    names, joined = loaded.answer_patients(
        Answers(np.array([*"abaa"]), shares, status), [7, 7, 7, 2]
    )
    assert (names, joined.status.tolist()) == ([7, 2], ["ok", "blank image"])
    np.testing.assert_allclose(joined.probabilities[0], [0.7, 0.3])


def test_a_regression_averages_each_patient():
    X, _ = table()
    found = assess_validation(result := evaluate(Ridge(), X, X[:, 0], np.arange(500) // 5))
    assert found.calibration_error is None
    means = result.predictions.reshape(-1, 5).mean(axis=1)
    np.testing.assert_allclose(found.patients.predictions, means)
