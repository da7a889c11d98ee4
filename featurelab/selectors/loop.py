"""The one loop that runs every search."""

import numpy as np

from featurelab.base.errors import InputError
from featurelab.selectors import aids
from featurelab.selectors.ledger import Ledger, front
from featurelab.selectors.masks import neighbours, repaired
from featurelab.selectors.objectives.base import Masks
from featurelab.selectors.plan import Plan
from featurelab.selectors.searches.protocol import Search

#: A search has run dry once it has repeated this many masks, beyond four for each new one.
_MAX_REPEATS = 1000
_FINALISTS = 8


def run_search(
    search: Search, ledger: Ledger, plan: Plan, population: int, rng: np.random.Generator
) -> None:
    """Spend the ledger's budget on the search and on the plan's aids."""
    masks = _first_population(ledger, plan, population, rng)
    search.start(masks, ledger.score(masks) + ledger.drift, rng)
    if "polish" not in plan.aids:
        _evolve(search, ledger, plan, rng, until=1)
        _check_finalists(ledger)
        return
    for_front = min(0.2, 5 * plan.sizes[-1] / ledger.budget.evaluations)
    _evolve(search, ledger, plan, rng, until=0.8 - for_front)
    aids.exchange(ledger, until=1 - for_front)
    aids.eliminate(ledger)
    ledger.settle()
    _evolve(search, ledger, plan, rng, until=1)


def _first_population(ledger: Ledger, plan: Plan, size: int, rng: np.random.Generator) -> Masks:
    width = len(plan.features)
    if plan.ranking is not None:
        aids.guided_start(ledger, plan.ranking, plan.start_sizes, width)
        return np.vstack([ledger.leader, neighbours(ledger.leader, size - 1, plan.sizes, rng)])
    density = np.full((size, 1), min(0.5, plan.sizes[-1] / width))
    if "guide" in plan.aids:  # With no ranking to go by, the guide is to try every sparsity.
        density = np.geomspace(density[0], 1 / (width + 1), size)
    masks = repaired(rng.random((size, width)) < density, plan.sizes[-1], rng)
    ledger.focus(masks)
    return masks


def _evolve(
    search: Search, ledger: Ledger, plan: Plan, rng: np.random.Generator, until: float
) -> None:
    steps, budget = "steps" in plan.aids, ledger.budget
    step, repeats, settled = aids.SmallSteps(ledger, rng), 0, ledger.used
    while ledger.used < until and repeats < _MAX_REPEATS:
        before = len(ledger.seen)
        if budget.patience and before - ledger.improved_at >= budget.patience:
            break
        masks = np.asarray(search.ask(), dtype=bool)
        if masks.ndim != 2 or not len(masks) or masks.shape[1] != len(plan.features):
            raise InputError(
                f"{type(search).__name__}.ask returned the shape {masks.shape}; it must return "
                f"(n_masks, {len(plan.features)}), as wide as the masks given to start."
            )
        masks = step(masks) if steps else repaired(masks, plan.sizes[-1], rng)
        search.tell(masks, ledger.score(masks) + ledger.drift)
        repeats = max(0, repeats + len(masks) - 5 * (len(ledger.seen) - before))
        if ledger.used - settled > (0.04 if steps else 0.2):
            ledger.settle(None if steps else masks)
            settled = ledger.used
    ledger.settle()


def _check_finalists(ledger: Ledger) -> None:
    """Score exactly a spread of the sizes that only have quick scores."""
    finalists = front(ledger.estimated)[::-1]
    for _, mask in finalists[:: max(1, -(-len(finalists) // _FINALISTS))]:
        ledger.verify(mask)
