"""The one loop that runs every search."""

from dataclasses import dataclass, field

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
_SPENT = "It scored as many subsets as max_evaluations allows."
_RAN_DRY = "It stopped early, since it proposed hardly any new subsets."
_TOO_FEW_ROWS = (
    "It stopped early, near the guide's choice: with so few independent rows for each feature "
    "kept, a longer search would fit noise. Name an objective to search on regardless."
)
#: Under "auto": the subsets that too few rows get, and how long enough rows may go with no gain.
_SHORT_SEARCH, _PATIENCE = 400, 1000


@dataclass
class Run:
    """One search of one space, with the aids that it gets."""

    search: Search
    space: SearchSpace
    ledger: Ledger
    aids: frozenset[str]
    rng: np.random.Generator
    #: Whether the search is held to small steps from the best mask, and helped by exchanges.
    local: bool
    #: Why the search ended, as a sentence for the user.
    ending: str = field(default="It was interrupted.", init=False)
    #: The score and the mask that the search started from, if a ranking gave them.
    guide: tuple[float, Masks] | None = field(default=None, init=False)

    def spend(self, population: int) -> None:
        """Spend the ledger's budget, or as much of it as the rows support."""
        ledger, budget, polish = self.ledger, self.ledger.budget, "polish" in self.aids
        for_front = min(budget.evaluations // 5, 5 * self.space.sizes[-1]) if polish else 0
        if cut := self.space.supported is False and budget.evaluations > _SHORT_SEARCH + for_front:
            budget.evaluations = _SHORT_SEARCH + for_front
        if self.space.supported and budget.patience is None:
            budget.patience = _PATIENCE

        masks = self.begin(population)
        self.search.start(masks, ledger.score(masks) + ledger.drift, self.rng)
        for_search = 1 - for_front / budget.evaluations
        ending = self._evolve(until=0.8 * for_search if polish and self.local else for_search)
        if polish:
            if self.local:
                exchange(ledger, until=for_search)
            eliminate(ledger)
            ledger.settle()
            ending = self._evolve(until=1)
        else:
            _check_finalists(ledger)
        self.ending = _TOO_FEW_ROWS if cut and ending in (_SPENT, _RAN_DRY) else ending

    def begin(self, population: int) -> Masks:
        """Score the guide's choice, if there is a guide, and return a first population."""
        ledger, space, rng, width = self.ledger, self.space, self.rng, len(self.space.features)
        if space.ranking is not None:
            guided_start(ledger, space.ranking, space.start_sizes, width)
            self.guide = ledger.winner
            others = neighbours(ledger.leader, population - 1, space.sizes, rng)
            return np.vstack([ledger.leader, others])
        density = np.full((population, 1), min(0.5, space.sizes[-1] / width))
        if "guide" in self.aids:  # With no ranking to go by, the guide is to try every sparsity.
            density = np.geomspace(density[0], 1 / (width + 1), population)
        masks = repaired(rng.random((population, width)) < density, space.sizes, rng)
        ledger.focus(masks)
        return masks

    def _evolve(self, until: float) -> str:
        """Run generations until this share of the budget is gone, and say what ended them."""
        ledger, budget, width = self.ledger, self.ledger.budget, len(self.space.features)
        steps, ending = self.local and "steps" in self.aids, ""
        gathered = steps or self.space.wide
        step, repeats, settled = SmallSteps(ledger, self.rng), 0, ledger.used
        while ledger.used < until:
            before = len(ledger.seen)
            if repeats >= _MAX_REPEATS:
                ending = _RAN_DRY
                break
            if budget.patience and before - ledger.improved_at >= budget.patience:
                ending = f"It stopped early, after {budget.patience:,} subsets with no gain."
                break
            masks = np.asarray(self.search.ask(), dtype=bool)
            if masks.ndim != 2 or not len(masks) or masks.shape[1] != width:
                raise InputError(
                    f"{type(self.search).__name__}.ask returned the shape {masks.shape}; it must "
                    f"return (n_masks, {width}), as wide as the masks given to start."
                )
            masks = step(masks) if steps else repaired(masks, ledger.sizes, self.rng)
            self.search.tell(masks, ledger.score(masks) + ledger.drift)
            repeats = max(0, repeats + len(masks) - 5 * (len(ledger.seen) - before))
            if ledger.used - settled > (0.04 if gathered else 0.2):
                ledger.settle(None if gathered else masks)
                settled = ledger.used
        ledger.settle()
        timed_out = budget.seconds is not None and budget.elapsed >= budget.seconds
        return ending or ("It ran out of time." if timed_out else _SPENT)


def _check_finalists(ledger: Ledger) -> None:
    """Score exactly a range of the sizes that only have quick scores."""
    finalists = front(ledger.estimated)[::-1]
    for _, mask in finalists[:: max(1, -(-len(finalists) // _FINALISTS))]:
        ledger.verify(mask)
