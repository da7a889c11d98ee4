"""How often the 95% intervals cover the truth, and how often the tests cry wolf, in simulation.

`python -m benchmarks intervals [STUDIES]` simulates so many studies (200) of each setting. Among
hundreds of settings some look bad by luck, so any that does gets many more, and fresh ones.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import ndtri, softmax

from benchmarks.harness import print_table
from featurelab.evaluation import Evaluation, paired_difference
from featurelab.evaluation.metrics import estimate_metrics
from featurelab.evaluation.statistics import corrected_t_test, friedman, wilcoxon

PATIENTS = (10, 30, 100, 500)
LEVELS = (0.5, 0.9, 0.99)
#: Each design's class shares (none for a regression), and the most slices that a patient has.
DESIGNS = {
    "one row a patient": ((0.5, 0.5), 1),
    "one in five is positive": ((0.8, 0.2), 1),
    "slices, three classes": ((0.5, 0.3, 0.2), 8),
    "regression": ((), 1),
    "regression on slices": ((), 8),
}
_POPULATION = 200_000
_DRAWS = 399


@dataclass(frozen=True)
class Setting:
    """A kind of study. `level` is about its accuracy, or its R squared."""

    design: str
    level: float
    n_patients: int

    def studies(
        self, count: int, seed: int, lead: float
    ) -> Iterator[tuple[Evaluation, Evaluation]]:
        """Draw all studies at once, each with two models. The second is `lead` times as noisy."""
        shares, most = DESIGNS[self.design]
        rng = np.random.default_rng([seed, self.n_patients, round(100 * self.level)])
        sizes = rng.integers(1, most + 1, (count, self.n_patients))
        patients = np.repeat(np.arange(sizes.size), sizes.ravel())
        width = len(shares) or 1

        def noise() -> NDArray:
            """Most of it is the patient's, and the rest the slice's."""
            whole = rng.normal(size=(sizes.size, width))[patients]
            return 0.7**0.5 * whole + 0.3**0.5 * rng.normal(size=whole.shape)

        common = noise()
        errors = [scale * (0.8 * common + 0.6 * noise()) for scale in (1, lead)]
        if shares:
            truth = rng.choice(width, sizes.size, p=shares)[patients]
            gap = 2**0.5 * ndtri(self.level ** (1 / (width - 1) ** 0.85))
            scores = [max(gap, 1) * (gap * np.eye(width)[truth] + error) for error in errors]
            answers = [(score.argmax(axis=1), softmax(score, axis=1)) for score in scores]
        else:
            truth = rng.normal(size=sizes.size)[patients]
            answers = [(truth + (1 - self.level) ** 0.5 * error[:, 0], None) for error in errors]
        classes = np.arange(width) if shares else None
        for rows in np.split(np.arange(len(truth)), sizes.sum(axis=1).cumsum()[:-1]):
            places = rows - rows[0], 0 * rows, patients[rows] - patients[rows[0]]
            first, second = (
                Evaluation(said[rows], truth[rows], p if p is None else p[rows], classes, *places)
                for said, p in answers
            )
            yield first, second


def paired_metrics(result: Evaluation) -> tuple[str, ...]:
    return ("r2", "mae", "rmse") if result.classes is None else ("accuracy", "roc_auc")


def intervals(first: Evaluation, second: Evaluation, n_draws: int, seed: int) -> dict[str, NDArray]:
    """Return (value, low, high) for each metric, of the last class where it is by class."""
    scores = estimate_metrics(first, first.groups, None, n_draws, seed)
    found = {name: np.reshape(values, (3, -1))[:, -1] for name, values in scores.items()}
    for metric in paired_metrics(first):
        difference = paired_difference(first, second, n_draws, seed, metric=metric)
        found[f"difference in {metric}"] = np.array(difference[:3])
    return found


@cache
def truths(design: str, level: float) -> dict[str, float]:
    """Score one huge study."""
    pair = next(Setting(design, level, _POPULATION).studies(1, 0, 1.3))
    values = [estimate_metrics(result, result.groups, None, 1, 0) for result in pair]
    found = {name: np.ravel(score.value)[-1] for name, score in values[0].items()}
    for metric in paired_metrics(pair[0]):
        found[f"difference in {metric}"] = float(values[0][metric].value - values[1][metric].value)
    return found


def coverage(setting: Setting, count: int, seed: int) -> dict[str, tuple[float, float]]:
    """Return each metric's coverage, and its mean width over the range of 95% of its values."""
    pairs = setting.studies(count, seed, 1.3)
    found = [intervals(*pair, _DRAWS, number) for number, pair in enumerate(pairs)]
    results = {}
    for name, truth in truths(setting.design, setting.level).items():
        value, low, high = np.transpose([study[name] for study in found])
        if (given := ~np.isnan(value)).sum() >= count / 2:  # Else the table mostly shows NaN.
            covered = np.mean((low[given] <= truth) & (truth <= high[given]))
            needed = np.ptp(np.quantile(value[given], [0.025, 0.975]))
            results[name] = covered, np.mean((high - low)[given]) / needed if needed else np.nan
    return results


def paired_alarms(setting: Setting, count: int, seed: int) -> dict[str, float]:
    """Return how often two equally good models are said to differ."""
    alarms = defaultdict(list)
    for number, (first, second) in enumerate(setting.studies(count, seed, 1)):
        for metric in paired_metrics(first)[:2]:
            p_value = paired_difference(first, second, 1, number, metric=metric).p_value
            alarms[f"paired_difference, {metric}"].append(p_value < 0.05)
    return {name: float(np.mean(values)) for name, values in alarms.items()}


def table_alarms(n_tables: int, n_methods: int, count: int, seed: int) -> dict[str, float]:
    """The same for the tests over tables, and over five folds of so many rows."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(count, n_tables, n_methods)).round(1)
    tests = [friedman(table) for table in scores]
    folds = (rng.binomial(n_tables, 0.1, (2, count, 5)) / n_tables).transpose(1, 0, 2)
    p_values = {
        "friedman": [test.p_value for test in tests],
        "friedman, any pair": [test.pairwise.min() for test in tests],
        "wilcoxon": [wilcoxon(*table.T[:2]).p_value for table in scores],
        "corrected_t_test": [corrected_t_test(one - two, 0.2)[3] for one, two in folds],
    }
    return {name: float(np.mean(np.less(values, 0.05))) for name, values in p_values.items()}


def exact_accuracy(n_patients: int) -> float:
    """Return accuracy's least coverage from 0.5 to 0.99, summed over every possible result."""
    rows = np.arange(n_patients)
    result = Evaluation(rows, 0 * rows, None, np.arange(2), rows, 0 * rows, rows)
    results = (replace(result, predictions=1 * (rows >= hits)) for hits in range(n_patients + 1))
    _, low, high = np.transpose(
        [estimate_metrics(r, rows, None, 1000, 0)["accuracy"] for r in results]
    )
    truth = np.linspace(0.5, 0.99, 491)[:, None]
    chances = stats.binom.pmf(np.arange(n_patients + 1), n_patients, truth)
    return float((chances * ((low <= truth) & (truth <= high))).sum(axis=1).min())


def main(count: int = 200) -> None:
    settings = [Setting(*values) for values in product(DESIGNS, LEVELS, PATIENTS)]
    covered, widths = defaultdict(list), defaultdict(list)
    for setting in settings:
        found = coverage(setting, count, 1)
        if min(share for share, _ in found.values()) < 0.93:
            found = coverage(setting, 5 * count, 2)
        for name, (share, width) in found.items():
            covered[name].append(100 * share)
            widths[name, setting.n_patients].append(width)
    header = ["Interval", "Least coverage, %", "Mean", *(f"Width, {n} patients" for n in PATIENTS)]
    print_table(
        header,
        (
            [name, min(each), np.mean(each), *(np.nanmedian(widths[name, n]) for n in PATIENTS)]
            for name, each in covered.items()
        ),
    )
    print_table(
        ["Patients", "Accuracy's least coverage, exactly, %"],
        ([n, 100 * exact_accuracy(n)] for n in PATIENTS),
    )

    trials: list[Callable[[int, int], dict[str, float]]] = [
        *(partial(paired_alarms, s) for s in settings if s.level < 0.99),
        *(partial(table_alarms, *shape) for shape in ((4, 2), (21, 2), (6, 4), (21, 4))),
    ]
    alarms = defaultdict(list)
    for trial in trials:
        rates = trial(count, 1)
        for name, rate in (rates if max(rates.values()) <= 0.06 else trial(10 * count, 2)).items():
            alarms[name].append(100 * rate)
    rows = ([name, max(each), np.mean(each)] for name, each in alarms.items())
    print_table(["Test", "Most false positives, %", "Mean"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
