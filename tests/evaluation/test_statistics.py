import numpy as np
import pytest
from scipy import stats

from featurelab.evaluation.statistics import corrected_t_test, friedman, holm, stability, wilcoxon


def test_the_corrected_test_is_the_plain_one_with_a_wider_error():
    differences = np.random.default_rng(0).normal(0.5, 1, 15)
    plain = stats.ttest_1samp(differences, 0)
    expected = (differences.mean(), *plain.confidence_interval(), plain.pvalue)
    assert corrected_t_test(differences, 0) == pytest.approx(expected)
    corrected = plain.statistic / np.sqrt(1 + 15 / 4)
    assert corrected_t_test(differences, 0.2)[3] == pytest.approx(2 * stats.t.sf(corrected, 14))
    assert corrected_t_test([0, 0, 0], 0.2)[3] == 1


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_friedman_is_near_scipys_with_ties():
    scores = np.random.default_rng(0).integers(4, size=(14, 4)) + np.arange(4) // 2
    test = friedman(scores)
    assert test.p_value == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue, abs=0.005)
    assert test.critical_difference == pytest.approx(2.569 * np.sqrt(20 / 84), abs=1e-3)
    assert friedman(np.ones((3, 2))).p_value == 1


def test_stability_is_one_for_equal_subsets_and_zero_for_random_ones():
    masks = np.random.default_rng(0).random((30, 2000)) < 0.1
    assert stability(masks[[0, 0, 0]]) == 1
    assert stability(masks) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("differences", [[0.1] * 5, np.diff(np.arange(16) / 10)])
def test_equal_differences_are_worth_a_sign_test(differences):
    _, low, high, p_value = corrected_t_test(differences, 0.2)
    assert p_value == pytest.approx(1 / 16)
    assert low < 0 < 0.1 < high


def test_four_wins_of_four_are_not_significant():
    test = friedman([[1, 0]] * 4)
    assert [test.p_value, test.pairwise[0, 1]] == pytest.approx([0.125, 0.125], abs=0.01)


def test_wilcoxon_counts_wins_ties_and_losses():
    test = wilcoxon([0.1 + 0.2, 0.9, 0.8, 0.7, 0.1], [0.3, 0.5, 0.5, 0.5, 0.2])
    assert (test.wins, test.ties, test.losses, test.p_value) == (3, 1, 1, 0.25)
    assert wilcoxon([1, 2], [1, 2]).p_value == 1
