"""Random edits of whole populations of masks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from featurelab.selectors.objectives.base import Masks


def thinned(masks: Masks, limits: ArrayLike, rng: np.random.Generator) -> Masks:
    """Keep, in each mask, a random choice of at most its limit of the features."""
    spots = np.flatnonzero(masks)
    rows = spots // masks.shape[1]
    spots = spots[np.argsort(rows + rng.random(len(rows)))]
    counts = np.bincount(rows, minlength=len(masks))
    place = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    kept = np.zeros(masks.shape, bool)
    kept.flat[spots[place < np.broadcast_to(limits, len(masks))[rows]]] = True
    return kept


def repaired(masks: Masks, sizes: range, rng: np.random.Generator) -> Masks:
    """Return masks that have one of these sizes, by dropping or adding features at random."""
    masks, counts = masks.copy(), masks.sum(axis=1)
    if (over := counts > sizes[-1]).any():
        masks[over] = thinned(masks[over], sizes[-1], rng)
    if (under := counts < sizes[0]).any():
        masks[under] |= thinned(~masks[under], sizes[0] - counts[under], rng)
    return masks


def stepped(
    centre: Masks, adds: Masks, drops: Masks, sizes: range, rng: np.random.Generator
) -> Masks:
    """Apply a few of each row's wished changes to `centre`, and keep its size within `sizes`."""
    n_masks, kept, ceiling = len(adds), np.flatnonzero(centre), sizes[-1]
    limits = np.minimum(rng.geometric(0.6, n_masks) * (rng.random(n_masks) < 0.9), ceiling)
    masks = centre | thinned(adds, limits, rng)
    counts = masks.sum(axis=1)
    wished = drops[:, kept]
    n_drops = np.maximum(
        np.minimum(rng.geometric(0.6, n_masks) - 1, wished.sum(axis=1)), counts - ceiling
    )
    n_drops = np.minimum(n_drops, counts - sizes[0])
    # Wished drops go first, and then others at random.
    priority = rng.random(wished.shape) - wished
    for turn in range(min(n_drops.max(), len(kept))):
        rows = np.flatnonzero(n_drops > turn)
        chosen = priority[rows].argmin(axis=1)
        masks[rows, kept[chosen]] = False
        priority[rows, chosen] = np.inf
    return masks


def neighbours(centre: Masks, n_masks: int, sizes: range, rng: np.random.Generator) -> Masks:
    """Return masks a few random changes from `centre`."""
    adds = np.zeros((n_masks, len(centre)), bool)
    if len(absent := np.flatnonzero(~centre)):
        adds[np.arange(n_masks), rng.choice(absent, (2, n_masks))] = True
    return stepped(centre, adds, np.broadcast_to(centre, adds.shape), sizes, rng)


def flipped(mask: Masks, features: ArrayLike) -> Masks:
    """Return one copy of `mask` for each feature, with that feature flipped."""
    features = np.asarray(features)
    masks = np.tile(mask, (len(features), 1))
    masks[np.arange(len(features)), features] ^= True
    return masks


def draw_elite(scores: NDArray, share: float, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw, for each member of a population, one from its best share."""
    best = np.argsort(-scores, kind="stable")[: max(1, round(share * len(scores)))]
    return rng.choice(best, len(scores))
