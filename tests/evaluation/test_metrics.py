from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from featurelab import InputError
from featurelab.evaluation import Evaluation, by_patient, metrics_table, paired_difference

CLASSES = np.array(["a", "b", "c"])


def evaluation(n=120, seed=0, slices=1):
    """Noisy predictions with tied probabilities. Each group repeats one row `slices` times."""
    truth = np.random.default_rng(0).integers(3, size=n)
    shares = np.random.default_rng(seed).integers(1, 6, (n, 3)) + 2.0 * np.eye(3)[truth]
    groups = np.repeat(np.arange(n), slices)
    shares = (shares / shares.sum(axis=1, keepdims=True))[groups]
    rows = np.arange(len(groups))
    labels = CLASSES[shares.argmax(axis=1)], CLASSES[truth][groups]
    return Evaluation(*labels, shares, CLASSES, rows, 0 * rows, groups)


def overall(result, **options):
    table = metrics_table(result, **options)
    return table[table["class"].isna()].set_index("metric")


@pytest.mark.parametrize("positive", [None, "b"])
def test_every_score_is_scikit_learns(positive):
    result = evaluation()
    pair = result.truth, result.predictions
    own = {"average": "macro", "labels": positive and [positive]}
    columns = [1] if positive else [0, 1, 2]
    ranked = (result.truth[:, None] == CLASSES)[:, columns], result.probabilities[:, columns]
    sides = [[side != CLASSES[column] for side in pair] for column in columns]
    specificity = np.mean([metrics.recall_score(*side) for side in sides])
    expected = {
        "accuracy": metrics.accuracy_score(*pair),
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
        "kappa": metrics.cohen_kappa_score(*pair),
        "mcc": metrics.matthews_corrcoef(*pair),
        "sensitivity": metrics.recall_score(*pair, **own),
        "specificity": specificity,
        "precision": metrics.precision_score(*pair, **own),
        "f1": metrics.f1_score(*pair, **own),
        "f2": metrics.fbeta_score(*pair, beta=2, **own),
        "false_negative_rate": 1 - metrics.recall_score(*pair, **own),
        "false_positive_rate": 1 - specificity,
        "roc_auc": metrics.roc_auc_score(*ranked),
        "pr_auc": metrics.average_precision_score(*ranked),
    }
    table = overall(result, positive=positive)
    assert table["value"].to_dict() == pytest.approx(expected)
    assert (table["low"] < table["value"]).all() and (table["value"] < table["high"]).all()


def test_more_slices_of_the_same_patients_do_not_narrow_an_interval():
    one, many = overall(evaluation()), overall(evaluation(slices=9))
    np.testing.assert_allclose(many[["low", "high"]], one[["low", "high"]])
    exact = binomtest(round(one.value["accuracy"] * 120), 120).proportion_ci()
    assert one.loc["accuracy", ["low", "high"]].tolist() == pytest.approx(exact, abs=0.015)


def test_a_perfect_score_on_few_patients_is_not_certain():
    result = evaluation(n=10, slices=20)
    low = overall(replace(result, predictions=result.truth)).low["accuracy"]
    assert low == pytest.approx(binomtest(10, 10).proportion_ci().low)


@pytest.mark.parametrize("slices", [1, 9])
def test_the_paired_test_is_mcnemars_on_patients(slices):
    first, second = evaluation(seed=1, slices=slices), evaluation(seed=2, slices=slices)
    right, other = ((r.predictions == r.truth)[::slices] for r in (first, second))
    exact = binomtest(int((right & ~other).sum()), int((right != other).sum())).pvalue
    difference = paired_difference(first, second)
    assert difference.p_value == pytest.approx(exact, abs=0.02)
    assert difference.value == pytest.approx(first.accuracy - second.accuracy)
    assert difference.low < difference.value < difference.high
    assert paired_difference(first, first) == (0, 0, 0, 1)


def test_a_patient_gets_the_mean_and_needs_an_id_and_one_label():
    shares = np.array([[0.6, 0.4, 0], [0.1, 0.9, 0], [0.6, 0.4, 0], *np.eye(3)])
    rows = np.arange(6)
    result = Evaluation(
        CLASSES[shares.argmax(axis=1)], np.array([*"bbbabc"]), shares, CLASSES, rows, 0 * rows, rows
    )
    patients = ["p", "p", "p", "mixed", "mixed", ""]
    assert by_patient(result, patients).predictions.tolist() == ["b"]
    assert by_patient(replace(result, probabilities=None), patients).predictions.tolist() == ["a"]
    assert by_patient(result, ["mixed"] * 6) is None


def test_bad_input_is_named():
    with pytest.raises(InputError, match="positive class is 'z'"):
        metrics_table(evaluation(), "z")
    with pytest.raises(InputError, match="different rows"):
        paired_difference(evaluation(), evaluation(n=50))
