"""The books of one search: its budget, every mask scored, the best of each size, the history."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from featurelab.selectors.objectives.base import Masks, Objective, Scores

#: A mask with its score, by the mask's size.
BySize = dict[int, tuple[float, Masks]]


@dataclass
class Budget:
    """When to stop. The clock starts when this is made."""

    evaluations: int
    seconds: float | None = None
    patience: int | None = None
    start: float = field(default_factory=time.perf_counter)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.start


class Ledger:
    """Scores masks within a budget, and none twice unless the objective has refocused.

    The `leader` is the best mask by the objective's quick scores. It becomes the `winner` once
    `settle` has confirmed it by an exact score. Of equal scores, the smaller mask leads. Only a
    mask whose size is in `sizes` can lead or win.
    """

    def __init__(
        self,
        objective: Objective,
        sizes: range,
        budget: Budget,
        price: float,
        advance: Callable[[int], None],
    ) -> None:
        self.objective, self.budget, self._price, self._advance = objective, budget, price, advance
        self.sizes = sizes
        self.seen: set[bytes] = set()
        self.exact: BySize = {}
        self.estimated: BySize = {}
        self.history: list[tuple[int, float, float, int]] = []
        self.leader: Masks = np.empty(0, bool)
        self.improved_at = 0
        #: Added to quick scores, it keeps them comparable with those from before a refocus.
        self.drift = 0.0
        self._leading = (-np.inf, 0)
        self._quick: dict[bytes, float] = {}
        self._verified: dict[bytes, float] = {}

    @property
    def used(self) -> float:
        """The share of the evaluations or of the time that is gone, whichever is larger."""
        budget = self.budget
        timed = budget.elapsed / budget.seconds if budget.seconds and self.seen else 0
        return max(len(self.seen) / budget.evaluations, timed)

    @property
    def winner(self) -> tuple[float, Masks]:
        """The best exact score, and its mask."""
        allowed = (size for size in self.exact if size in self.sizes)
        return self.exact[max(allowed, key=lambda size: (self.exact[size][0], -size))]

    def is_new(self, masks: Masks) -> Masks:
        """Tell which masks are neither scored nor equal to an earlier one of these."""
        first = {key: row for row, key in reversed(list(enumerate(_keys(masks))))}
        new = np.zeros(len(masks), bool)
        new[[row for key, row in first.items() if key not in self.seen]] = True
        return new

    def score(self, masks: Masks) -> Scores:
        """Return quick scores, and minus infinity for masks past the budget."""
        keys, room, due = _keys(masks), self.budget.evaluations - len(self.seen), {}
        for row, key in enumerate(keys):
            if key not in self._quick and key not in due and (key in self.seen or room > 0):
                room -= key not in self.seen
                due[key] = row
        if due:
            before, chosen = len(self.seen), masks[list(due.values())]
            by_size = self.estimated if self.objective.approximate else self.exact
            sizes, scores = chosen.sum(axis=1).tolist(), self.objective.scores(chosen)
            for key, mask, size, score in zip(due, chosen, sizes, scores, strict=True):
                self._quick[key] = score = float(score) - self._price * size
                self.seen.add(key)
                _file(by_size, size, score, mask)
                if size in self.sizes and ((score, -size) > self._leading or not self.leader.size):
                    self._leading, self.leader = (score, -size), mask
                    self.improved_at = len(self.seen)
            self._advance(len(self.seen) - before)
            self.log()
        return np.array([self._quick.get(key, -np.inf) for key in keys])

    def verify(self, mask: Masks) -> float:
        """Return a mask's exact score, and minus infinity if it is new and past the budget."""
        if not self.objective.approximate:
            return self.score(mask[None])[0]
        (key,), size = _keys(mask[None]), int(mask.sum())
        if key not in self.seen and len(self.seen) >= self.budget.evaluations:
            return -np.inf
        if key not in self._verified:
            self._verified[key] = self.objective.exact(mask) - self._price * size
            self._advance(key not in self.seen)
            self.seen.add(key)
            _file(self.exact, size, self._verified[key], mask)
            self.log()
        return self._verified[key]

    def focus(self, masks: Masks) -> None:
        """Make quick scores fast and accurate near these masks, and let the winner lead."""
        self.objective.focus(masks)
        if self.objective.approximate:
            self._quick.clear()
        if self.exact:
            before, self.leader = self._leading[0], self.winner[1]
            self._leading = (np.inf, 0)  # Scoring the winner again is no improvement.
            self._leading = (self.score(self.leader[None])[0], -int(self.leader.sum()))
            self.drift += before - self._leading[0] if np.isfinite(before) else 0

    def settle(self, population: Masks | None = None) -> None:
        """Check the leader exactly, and refocus on the winner, or on a population."""
        if self.leader.size:
            self.verify(self.leader)
        self.focus(self.winner[1][None] if population is None else population)

    def log(self) -> None:
        """Add the winner so far to the history."""
        if self.exact:
            score, mask = self.winner
            if self.history and self.history[-1][0] == len(self.seen):
                self.history.pop()
            self.history.append((len(self.seen), self.budget.elapsed, score, int(mask.sum())))


def front(by_size: BySize) -> list[tuple[float, Masks]]:
    """Return, smallest first, the masks that score better than every smaller one."""
    best: list[tuple[float, Masks]] = []
    for size in sorted(by_size):
        if not best or by_size[size][0] > best[-1][0]:
            best.append(by_size[size])
    return best


def _file(by_size: BySize, size: int, score: float, mask: Masks) -> None:
    if size not in by_size or score > by_size[size][0]:
        by_size[size] = score, mask.copy()


def _keys(masks: Masks) -> list[bytes]:
    packed = np.ascontiguousarray(np.packbits(masks, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()
