"""The one loop that runs every search."""

from dataclasses import dataclass

import numpy as np

from featurelab.base.errors import InputError
from featurelab.selectors.aids import SmallSteps, eliminate, exchange, guided_start
from featurelab.selectors.ledger import Ledger, front
from featurelab.selectors.masks import neighbours, repaired
from featurelab.selectors.objectives.base import Masks
from featurelab.selectors.searches.protocol import Search
from featurelab.selectors.space import SearchSpace

#: A search has run dry once it has repeated this many masks, beyond four for each new one.
_MAX_REPEATS = 1000
_FINALISTS = 8


@dataclass
class Run:
    """One search of one space, with the aids that it gets."""

    search: Search
    space: SearchSpace
    ledger: Ledger
    aids: frozenset[str]
    rng: np.random.Generator

    def spend(self, population: int) -> None:
        """Spend the ledger's budget on the search and on its aids."""
        ledger, masks = self.ledger, self._first_population(population)
        self.search.start(masks, ledger.score(masks) + ledger.drift, self.rng)
        if "polish" not in self.aids:
            self._evolve(until=1)
            _check_finalists(ledger)
            return
        for_front = min(0.2, 5 * self.space.sizes[-1] / ledger.budget.evaluations)
        self._evolve(until=0.8 - for_front)
        exchange(ledger, until=1 - for_front)
        eliminate(ledger)
        ledger.settle()
        self._evolve(until=1)

    def _first_population(self, size: int) -> Masks:
        ledger, space, rng, width = self.ledger, self.space, self.rng, len(self.space.features)
        if space.ranking is not None:
            guided_start(ledger, space.ranking, space.start_sizes, width)
            return np.vstack([ledger.leader, neighbours(ledger.leader, size - 1, space.sizes, rng)])
        density = np.full((size, 1), min(0.5, space.sizes[-1] / width))
        if "guide" in self.aids:  # With no ranking to go by, the guide is to try every sparsity.
            density = np.geomspace(density[0], 1 / (width + 1), size)
        masks = repaired(rng.random((size, width)) < density, space.sizes[-1], rng)
        ledger.focus(masks)
        return masks

    def _evolve(self, until: float) -> None:
        ledger, steps, width = self.ledger, "steps" in self.aids, len(self.space.features)
        step, repeats, settled = SmallSteps(ledger, self.rng), 0, ledger.used
        while ledger.used < until and repeats < _MAX_REPEATS:
            before = len(ledger.seen)
            if ledger.budget.patience and before - ledger.improved_at >= ledger.budget.patience:
                break
            masks = np.asarray(self.search.ask(), dtype=bool)
            if masks.ndim != 2 or not len(masks) or masks.shape[1] != width:
                raise InputError(
                    f"{type(self.search).__name__}.ask returned the shape {masks.shape}; it must "
                    f"return (n_masks, {width}), as wide as the masks given to start."
                )
            masks = step(masks) if steps else repaired(masks, ledger.sizes[-1], self.rng)
            self.search.tell(masks, ledger.score(masks) + ledger.drift)
            repeats = max(0, repeats + len(masks) - 5 * (len(ledger.seen) - before))
            if ledger.used - settled > (0.04 if steps else 0.2):
                ledger.settle(None if steps else masks)
                settled = ledger.used
        ledger.settle()


def _check_finalists(ledger: Ledger) -> None:
    """Score exactly a range of the sizes that only have quick scores."""
    finalists = front(ledger.estimated)[::-1]
    for _, mask in finalists[:: max(1, -(-len(finalists) // _FINALISTS))]:
        ledger.verify(mask)
