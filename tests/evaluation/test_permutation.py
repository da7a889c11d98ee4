import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from featurelab import InputError
from featurelab.evaluation import Evaluation, permutation, permutation_test
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.thresholds import OperatingPoint

PATIENTS = np.arange(120) // 4


def test_a_signal_is_found_and_a_patients_own_look_is_not():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 5))[PATIENTS], PATIENTS % 2
    found, noise = (
        permutation_test(LogisticRegression(), rows, y, PATIENTS, 3, n_permutations=19)
        for rows in (X + 3 * y[:, None], X)
    )
    assert found.p_value == 0.05 < noise.p_value
    assert found.null_scores.mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("by_slice", [False, True])
def test_labels_move_with_whole_patients_or_within_them(by_slice, monkeypatch):
    y, seen, run = (np.arange(120) if by_slice else PATIENTS) % 2, [], permutation.cross_validate
    monkeypatch.setattr(permutation, "cross_validate", lambda m, f: seen.append(f) or run(m, f))
    folds = Folds.make(np.eye(120)[:, :3], y, PATIENTS, 3, seeds=[0, 1])
    permutation.null_score(LogisticRegression(), folds, 0)
    (shuffled,) = seen
    assert len(shuffled) == 3 and (shuffled.y != y).mean() > 0.2
    assert set(shuffled.y.reshape(30, 4).sum(axis=1)) == ({2} if by_slice else {0, 4})
    assert all(shuffled.y[fold.test].sum() == y[fold.test].sum() for fold in shuffled)


@pytest.mark.parametrize("n_positive", [9, 19, 200])
def test_a_threshold_keeps_its_sensitivity_on_new_cases(n_positive):
    point, rng, kept = OperatingPoint(0.9, 1), np.random.default_rng(0), []
    ones = np.ones(n_positive, int)
    for scores in rng.random((2000, n_positive)):
        held_out = Evaluation(ones, ones, np.c_[1 - scores, scores], np.arange(2), ones, ones, ones)
        kept.append(1 - point.threshold(held_out))
    assert np.mean(kept) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("classes", "sensitivity", "words"),
    [("ab", 0.9, "--positive"), ("abc", 0.9, "two classes"), ("01", 90, "between 0 and 1")],
)
def test_an_operating_point_needs_one_of_two_classes_and_a_share(classes, sensitivity, words):
    with pytest.raises(InputError, match=words):
        OperatingPoint.of(np.array([*classes]), sensitivity, None)
