"""Aids that suit every search. Each mask that they score counts toward the budget."""

import numpy as np
from numpy.typing import NDArray

from featurelab.selectors.ledger import Ledger
from featurelab.selectors.masks import flipped, neighbours, stepped
from featurelab.selectors.objectives.base import Masks

AIDS = ("guide", "steps", "polish")
_FROZEN_GENERATIONS = 10


def guided_start(
    ledger: Ledger, ranking: NDArray[np.intp], sizes: tuple[int, ...], n_features: int
) -> None:
    """Let the best of these heads of the ranking lead."""
    for size in sizes:
        ledger.verify(np.isin(np.arange(n_features), ranking[:size]))
    ledger.settle()


class SmallSteps:
    """Cuts each proposal down to a few of its differences from the leader.

    Among thousands of features, a mask that changes hundreds is almost never better. A proposal
    that would repeat a scored mask takes a random step instead.
    """

    def __init__(self, ledger: Ledger, rng: np.random.Generator) -> None:
        self._ledger, self._rng = ledger, rng
        self._leader = ledger.leader
        self._frozen = np.zeros(len(ledger.leader), int)

    def __call__(self, masks: Masks) -> Masks:
        leader = self._ledger.leader
        # A population lags behind the leader, so most of its differences would only undo the
        # latest gains. Ignoring those leaves the changes that it has found and the leader lacks.
        self._frozen = np.where(leader ^ self._leader, _FROZEN_GENERATIONS, self._frozen - 1)
        self._leader, wishes = leader, (masks ^ leader) & (self._frozen <= 0)
        masks = stepped(leader, wishes & ~leader, wishes & leader, self._ledger.sizes, self._rng)
        for _ in range(2):
            if (stale := ~self._ledger.is_new(masks)).any():
                masks[stale] = neighbours(leader, stale.sum(), self._ledger.sizes, self._rng)
        return masks


def exchange(ledger: Ledger, until: float) -> None:
    """Try every absent feature in the place of the weakest, until no such exchange helps."""
    failures = 0
    while ledger.used < until and failures < 3:
        best, mask = ledger.winner
        kept = np.flatnonzero(mask)
        if len(kept) == 1:
            weakest = kept
        else:
            weakest = kept[np.argsort(-_scan(ledger, mask, kept, until), kind="stable")]
        base = mask.copy()
        if failures or len(kept) == ledger.sizes[-1]:
            base[weakest[failures % len(kept)]] = False
        _scan(ledger, base, np.flatnonzero(~mask), until)
        ledger.settle()
        failures = 0 if ledger.winner[0] > best else failures + 1


def eliminate(ledger: Ledger) -> None:
    """Drop the winner's weakest features, a fifth at a time, to fill in the front."""
    mask = ledger.winner[1]
    while (size := int(mask.sum())) > 1 and ledger.used < 1:
        kept = np.flatnonzero(mask)
        # On a short budget, each ranking serves several rounds.
        scarce = ledger.budget.evaluations - len(ledger.seen) < 5 * size
        weakest = kept[np.argsort(-_scan(ledger, mask, kept, 1), kind="stable")]
        while True:
            n_dropped = max(1, len(weakest) // 5)
            mask = mask.copy()
            mask[weakest[:n_dropped]], weakest = False, weakest[n_dropped:]
            ledger.verify(mask)
            if not scarce or len(weakest) <= size // 2:
                break
        ledger.focus(mask[None])


def _scan(ledger: Ledger, mask: Masks, features: NDArray[np.intp], until: float) -> NDArray:
    """Score each flip of one feature, in batches, so that a time limit is kept."""
    scores = np.full(len(features), -np.inf)
    for start in range(0, len(features), 64):
        if ledger.used < until:
            scores[start : start + 64] = ledger.score(flipped(mask, features[start : start + 64]))
    return scores
