"""From links between images to groups that seem to be one person's.

Joining two people costs a little training data, and dividing one inflates the score. So where a
data set plainly holds runs of slices, even weak links count, up to a limit on a group's size.
Where it doesn't, weak links are chance likenesses, and only certain ones count.
"""

import numpy as np

from featurelab.datasets.copies.links import CERTAIN, CLOSE, COPY, STRONG, WEAK, Links
from featurelab.datasets.copies.search import has_detail
from featurelab.datasets.copies.sets import DisjointSets, ranks
from featurelab.datasets.copies.thumbnails import head_mask, in_tiles

# The shares of sets with a close link at which certain, strong and weak links start to count.
_SHARES = (0.05, 0.2, 0.5)
_DOUBT = 8  # Added to the number of sets, so that one pair among a few proves nothing.
_LINKED_PART = 0.25
_WEAK_LINKS = 2  # A slice has two neighbours.
_LONG_SCAN = 64


def telling_pairs(pairs: np.ndarray, thumbnails: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Keep the pairs of look-alikes that are reason to join their `units`: patients, or scans.

    Blanks are alike in everyone, and so are the slices at the edge of a scan, in which the head
    is less than half its greatest size.
    """
    rows = np.flatnonzero(np.isin(units, units[pairs]))
    areas, greatest = np.zeros((2, len(units)))
    areas[rows] = in_tiles(lambda tile: head_mask(thumbnails[tile]).sum(axis=(1, 2)), rows)
    np.maximum.at(greatest, units, areas)
    central = (areas >= greatest[units] / 2)[pairs].all(axis=1)
    lone = (np.bincount(units)[units] == 1)[pairs]
    detailed = in_tiles(lambda tile: has_detail(thumbnails[tile]), pairs[:, 0])
    return pairs[lone.all(axis=1) | (detailed & (central | lone.any(axis=1)))]


def join_relatives(
    sets: DisjointSets,
    links: Links,
    copies: np.ndarray,
    sides: np.ndarray,
    *,
    within_sides: bool = True,
) -> None:
    """Merge the sets that the links show to be one person's.

    `copies` gives each row its set of look-alikes. `sides` numbers the parts of a given split.
    Links across it are weighed apart from the rest, so that a clean split is seen to be clean.
    Without `within_sides`, only those are followed.
    """
    n_images = len(copies)
    links = _between_sets(links.both_ways(), sets.labels(), copies).both_ways()
    # No group may swallow a fold, however the links chain.
    large = max(n_images // 10, min(n_images // 2, _LONG_SCAN))
    _merge(sets, links.where(links.likeness == COPY), max(large, _LONG_SCAN // 2))

    labels = sets.labels()
    links = links.where(labels[links.first] != labels[links.second])
    links = links.best_by(labels[links.first] * n_images + labels[links.second])
    links = links.where(np.lexsort((-links.likeness, labels[links.first])))
    across = sides[links.first] != sides[links.second]
    held_out = sides != np.bincount(sides).argmax()
    least = np.where(
        across,
        _least_likeness(links.where(across), labels, held_out),
        _least_likeness(links.where(~across), labels, np.ones(n_images, bool)),
    )
    counted = (links.likeness > least) & (across | within_sides)
    _merge(sets, links.where(counted & (links.likeness > STRONG)), large)
    one_scan = _LONG_SCAN * n_images // len(set(labels))  # With the copies of its slices.
    neighbours = counted & (ranks(labels[links.first]) < _WEAK_LINKS)
    _merge(sets, links.where(neighbours & (links.likeness > CLOSE)), min(one_scan, large))
    small = max(n_images // 30, min(n_images // 10, _LONG_SCAN // 2))
    _merge(sets, links.where(neighbours), min(one_scan, small))


def _between_sets(links: Links, labels: np.ndarray, copies: np.ndarray) -> Links:
    """Link one set to another by the likeness that a fair part of its pictures reach.

    Among the many slices of two patients, some one pair will be alike by chance.
    """
    inside = labels[links.first] == labels[links.second]
    same = DisjointSets.sharing(copies.tolist())
    same.join(*links.where(inside & (links.likeness == COPY))[:2])
    n, pictures = len(labels), same.labels()
    linked = np.unique(labels[links.first] * n + pictures[links.first]) // n
    needed = np.ceil(np.bincount(linked, minlength=n) * _LINKED_PART)

    links = links.where(~inside)
    links = links.best_by(pictures[links.first] * n + labels[links.second])
    pairs = labels[links.first] * n + labels[links.second]
    order = np.lexsort((-links.likeness, pairs))
    return links.where(order[ranks(pairs[order]) + 1 == needed[labels[links.first[order]]]])


def _least_likeness(links: Links, labels: np.ndarray, rows: np.ndarray) -> float:
    """Return the likeness from which links count, by how many sets in `rows` have a close one."""
    close = links.first[(links.likeness > CLOSE) & rows[links.first]]
    share = len(np.unique(labels[close])) / (len(np.unique(labels[rows])) + _DOUBT)
    return float(np.interp(share, _SHARES, (CERTAIN, STRONG, WEAK)))


def _merge(sets: DisjointSets, links: Links, limit: int) -> None:
    """Follow the links from the strongest down, but none that makes a set larger than `limit`."""
    labels = sets.labels()
    parents, sizes = labels.tolist(), np.bincount(labels).tolist()

    def root(row: int) -> int:
        while parents[row] != row:
            row = parents[row]
        return row

    order = np.argsort(-links.likeness, kind="stable")
    for first, second in zip(
        links.first[order].tolist(), links.second[order].tolist(), strict=True
    ):
        smaller, larger = sorted((root(first), root(second)), key=sizes.__getitem__)
        if smaller != larger and sizes[smaller] + sizes[larger] <= limit:
            parents[smaller] = larger
            sizes[larger] += sizes[smaller]
    sets.join(np.arange(len(parents)), np.array(parents))
