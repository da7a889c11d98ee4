import numpy as np
import pandas as pd
import pytest

from featurelab import InputError
from featurelab.base.tasks import decide_task, guess_task

QUANTITIES = {
    "ages, evenly": lambda rng, n: rng.integers(50, 80, n),
    "ages, as floats": lambda rng, n: rng.normal(55, 13, n).round(),
    "ages, as objects": lambda rng, n: rng.integers(18, 91, n).astype(object),
    "days": lambda rng, n: rng.exponential(400, n).round(),
    "months": lambda rng, n: rng.exponential(20, n).round(),
    "marks": lambda rng, n: rng.normal(60, 18, n).clip(0, 100).round(),
    "prices": lambda rng, n: rng.lognormal(5, 0.4, n).round() * 1000,
    "fractions": lambda rng, n: rng.integers(0, 4, n) / 2,
}
CLASSES = {
    "40 codes": lambda rng, n: np.r_[np.arange(40), rng.integers(0, 40, n - 40)],
    "40 codes from 1": lambda rng, n: np.arange(n) % 40 + 1.0,
    "12 codes": lambda rng, n: rng.integers(0, 12, n),
    "tens": lambda rng, n: rng.integers(1, 4, n) * 10,
    "a catalogue, by design": lambda rng, n: np.repeat(9000 + 7 * np.arange(30), n // 30),
    "signs": lambda rng, n: rng.choice([-1, 1], n),
    "text": lambda rng, n: rng.integers(18, 91, n).astype(str),
    "categorical": lambda rng, n: pd.Series(rng.integers(18, 91, n), dtype="category"),
}


@pytest.mark.parametrize("kind", QUANTITIES | CLASSES)
@pytest.mark.parametrize("n_rows", [60, 120, 3000])
def test_ordinary_targets(kind, n_rows):
    draw = (QUANTITIES | CLASSES)[kind]
    found = {decide_task(draw(np.random.default_rng(seed), n_rows)) for seed in range(10)}
    assert found == {"regression" if kind in QUANTITIES else "classification"}


@pytest.mark.parametrize("y", [[], [1], [0, 1, 2], [True, False], [[0], [1], [2]], [0, 1, np.nan]])
def test_tiny_and_odd_targets_are_left_to_the_estimator(y):
    assert decide_task(y) == "classification"


def test_an_undecidable_target_stops_with_both_readings():
    rng = np.random.default_rng(0)
    y = rng.choice(rng.choice(9000, 30), 600)
    assert guess_task(y) is None
    with pytest.raises(InputError, match=r"30 whole numbers.*classes, or a quantity.*--task"):
        decide_task(y)
    assert decide_task(y, "regression") == "regression"
    assert decide_task(y, name="ICD_code") == "classification"


def test_a_name_settles_a_count_from_zero():
    y = np.arange(180) % 18
    assert decide_task(y) == "classification"
    assert decide_task(pd.Series(y, name="AgeAtScan")) == "regression"


def test_text_is_no_quantity():
    with pytest.raises(InputError, match="'low'"):
        decide_task(["low", "high"], "regression")
