from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from benchmarks.bench_intervals import DESIGNS, Setting, coverage, exact_accuracy, paired_alarms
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


def slow_calibration_error(result):
    confidence, right = result.probabilities.max(axis=1), result.predictions == result.truth
    bins = [(confidence * 10).astype(int) == number for number in range(10)]
    return sum(b.mean() * abs(right[b].mean() - confidence[b].mean()) for b in bins if b.any())


def slow_slope(result, positive):
    forecast = result.probabilities[:, 1] if positive else result.probabilities.max(axis=1)
    happened = result.truth == (positive or result.predictions)
    return LogisticRegression(C=1e12, tol=1e-9).fit(logit(forecast)[:, None], happened).coef_.item()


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
        "npv": np.mean([metrics.precision_score(*side) for side in sides]),
        "f1": metrics.f1_score(*pair, **own),
        "f2": metrics.fbeta_score(*pair, beta=2, **own),
        "false_negative_rate": 1 - metrics.recall_score(*pair, **own),
        "false_positive_rate": 1 - specificity,
        "roc_auc": metrics.roc_auc_score(*ranked),
        "pr_auc": metrics.average_precision_score(*ranked),
        "brier": metrics.brier_score_loss(result.truth, result.probabilities),
        "calibration_error": slow_calibration_error(result),
        "calibration_slope": slow_slope(result, positive),
    }
    table = overall(result, positive=positive)
    assert table["value"].to_dict() == pytest.approx(expected, abs=1e-5)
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


def test_a_perfect_class_is_not_certain_either():
    result = evaluation(n=36)
    perfect = replace(
        result,
        predictions=result.truth,
        probabilities=np.eye(3)[np.searchsorted(CLASSES, result.truth)],
    )
    table, n = overall(perfect, positive="a"), int((result.truth == "a").sum())
    assert table.low["sensitivity"] == pytest.approx(binomtest(n, n).proportion_ci().low, abs=0.02)
    assert (table.high - table.low).dropna().min() > 0.03


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_truth(design):
    found = coverage(Setting(design, 0.9, 20), 60, 0)
    shares = [share for share, _ in found.values()]
    assert min(shares) >= 0.88  # Sixty studies leave that much to chance.
    assert np.mean(shares) >= 0.95
    assert max(paired_alarms(Setting(design, 0.7, 20), 100, 0).values()) <= 0.08


def test_accuracys_coverage_is_exact():
    assert exact_accuracy(10) >= 0.95


def regression(noise, seed):
    truth, rows = np.random.default_rng(0).normal(size=80), np.arange(80)
    said = truth + noise * np.random.default_rng(seed).normal(size=80)
    return Evaluation(said, truth, None, None, rows, 0 * rows, rows)


def test_a_regression_is_scored_and_compared():
    good, bad = regression(0.3, 1), regression(0.7, 2)
    scorers = {
        "r2": metrics.r2_score,
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
    }
    for name, scorer in scorers.items():
        one, two = (scorer(result.truth, result.predictions) for result in (good, bad))
        assert overall(good).value[name] == pytest.approx(one)
        difference = paired_difference(good, bad, metric=name)
        assert difference.value == pytest.approx(one - two)
        assert difference.low * difference.high > 0 and difference.p_value < 0.01
    twice = replace(good, truth=good.truth[::2].repeat(2))
    means = by_patient(twice, good.rows // 2).predictions
    assert means == pytest.approx(good.predictions.reshape(-1, 2).mean(axis=1))


def test_the_test_of_roc_areas_is_delongs():
    first, second = evaluation(400, seed=1), evaluation(400, seed=2)
    cases, wins = first.truth == "a", []
    for result in (first, second):
        scores = result.probabilities[:, 0]
        wins.append(np.sign(scores[cases, None] - scores[~cases]) / 2)
    gains = wins[0] - wins[1]
    error = np.sqrt(sum(gains.mean(axis).var(ddof=1) / gains.shape[1 - axis] for axis in (0, 1)))
    difference = paired_difference(first, second, metric="roc_auc", positive="a")
    assert difference.value == pytest.approx(gains.mean())
    assert difference.high - difference.value == pytest.approx(1.96 * error, rel=0.02)


def test_hospitals_as_groups_give_way_to_patients():
    result = evaluation(slices=2)
    hospitals = replace(result, groups=result.groups % 3)
    assert metrics_table(hospitals, patients=result.groups).equals(metrics_table(result))
