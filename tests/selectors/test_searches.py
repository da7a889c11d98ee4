"""The bare algorithms, and how they compare with pyswarms' and SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import differential_evolution

from featurelab.selectors import (
    DE,
    GA,
    PSO,
    QGA,
    SFE,
    GreyWolf,
    LinearObjective,
    RandomSearch,
    SearchSelector,
    Whale,
)
from featurelab.selectors.masks import neighbours, repaired, stepped
from tests.selectors.planted import shifted

GOAL = np.arange(60) % 4 == 0


def plain_score(search, objective, seed=0, evaluations=1500):
    selector = SearchSelector(
        search, objective, aids=False, population=20, max_evaluations=evaluations, random_state=seed
    )
    return selector.fit(*shifted(n_useful=12)).best_score_


@pytest.mark.parametrize(
    "search",
    [
        QGA(),
        DE(),
        DE(0.3, elite=0.1, novelty=1),
        PSO(),
        PSO(transfer="s"),
        SFE(),
        GA(),
        GreyWolf(),
        Whale(),
    ],
    ids=repr,
)
def test_each_search_learns(search):
    def matches(mask):
        return (mask == GOAL).mean()

    assert plain_score(search, matches) > plain_score(RandomSearch(), matches) + 0.1


def test_pso_matches_pyswarms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It writes report.log.
    from pyswarms.discrete import BinaryPSO

    objective, theirs = LinearObjective().fit(*shifted(n_useful=12)), []
    for seed in range(3):
        np.random.seed(seed)  # noqa: NPY002
        swarm = BinaryPSO(20, 60, {"c1": 2, "c2": 2, "w": 0.9, "k": 20, "p": 2})
        theirs.append(1 - swarm.optimize(objective.cost, 75, verbose=False)[0])
    for transfer in "sv":
        ours = [plain_score(PSO(transfer=transfer), objective.__call__, s) for s in range(3)]
        assert np.mean(ours) > np.mean(theirs) - 0.005


def test_de_matches_scipy():
    objective = LinearObjective().fit(*shifted(n_useful=12))
    theirs = [
        differential_evolution(
            lambda vectors: objective.cost(vectors.T),
            [(0, 1)] * 60,
            strategy="rand1bin",
            init=np.random.default_rng(seed).random((20, 60)),
            maxiter=74,
            mutation=0.5,
            recombination=0.9,
            tol=0,
            vectorized=True,
            updating="deferred",
            polish=False,
            rng=seed,
        ).fun
        for seed in range(5)
    ]
    ours = [plain_score(DE(), objective.__call__, seed) for seed in range(5)]
    assert np.mean(ours) == pytest.approx(1 - np.mean(theirs), abs=0.01)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 12), st.floats(0, 1))
def test_edits_keep_between_one_feature_and_the_ceiling(seed, width, ceiling, density):
    rng = np.random.default_rng(seed)
    wishes = rng.random((30, width)) < density
    fixed = repaired(wishes, range(1, ceiling + 1), rng)
    centre, sizes = fixed[0], range(1, ceiling + 1)
    steps = stepped(centre, wishes & ~centre, centre & ~wishes, sizes, rng)
    for masks in (fixed, steps, neighbours(centre, 30, sizes, rng)):
        assert 1 <= masks.sum(axis=1).min() <= masks.sum(axis=1).max() <= ceiling
    assert not (fixed & ~wishes)[wishes.any(axis=1)].any()
    assert not (steps & ~centre & ~wishes).any()
