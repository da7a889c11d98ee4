"""The evidence, from pixels alone, that two images are one person's."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurelab.base.cache.arrays import stored_arrays
from featurelab.datasets.copies.neighbours import nearest
from featurelab.datasets.copies.registration import find_moved_copies, upright
from featurelab.datasets.copies.search import has_detail
from featurelab.datasets.copies.sets import DisjointSets, ranks
from featurelab.datasets.copies.thumbnails import evenly, in_tiles, local_contrast, whitened

# The scale of likeness. Most slices reach CLOSE with a neighbour, and few with another person's.
WEAK, CLOSE, STRONG, CERTAIN, COPY = 0.17, 0.35, 0.42, 0.6, 1.0
_NEIGHBOURS, _DIMENSIONS = 8, 512
_SLICES_OF_A_VOLUME = 16
_FOLDER = "links-3"  # Raise the number whenever the links change.


class Links(NamedTuple):
    """Pairs of rows, and their likeness."""

    first: np.ndarray
    second: np.ndarray
    likeness: np.ndarray

    def where(self, chosen: np.ndarray) -> "Links":
        """Return the links that a mask or an order picks."""
        return Links(*(column[chosen] for column in self))

    def followed_by(self, others: "Links") -> "Links":
        """Return these links and then the others."""
        return Links(*map(np.concatenate, zip(self, others, strict=True)))

    def both_ways(self) -> "Links":
        """Return each link from both of its ends."""
        return self.followed_by(Links(self.second, self.first, self.likeness))

    def best_by(self, keys: np.ndarray) -> "Links":
        """Keep the strongest of the links that share a key."""
        order = np.lexsort((-self.likeness, keys))
        return self.where(order[ranks(keys[order]) == 0])


def find_links(
    thumbnails: np.ndarray, copies: np.ndarray, volumes: np.ndarray, store: str | Path | None = None
) -> Links:
    """Link each image to those most like it, except its `copies` and the slices of its volume.

    Both of those give each row the number of its set.
    """
    given = thumbnails, copies, volumes
    return Links(**stored_arrays(store, _FOLDER, given, lambda: _find_links(*given)._asdict()))


def compared_rows(thumbnails: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """Return the rows worth comparing: none that is blank, and only a few of each volume."""
    rows = np.flatnonzero(has_detail(thumbnails))
    rows = rows[np.argsort(volumes[rows], kind="stable")]
    steps = -(-np.bincount(volumes[rows])[volumes[rows]] // _SLICES_OF_A_VOLUME)
    return np.sort(rows[ranks(volumes[rows]) % steps == steps // 2])


def _find_links(thumbnails: np.ndarray, copies: np.ndarray, volumes: np.ndarray) -> Links:
    rows = compared_rows(thumbnails, volumes)
    if len(rows) < 2:
        return Links(rows[:0], rows[:0], np.empty(0))
    # By content, so that the files' names and order decide nothing.
    thumbnails = thumbnails[rows]
    order = np.argsort(thumbnails.reshape(len(rows), -1).view(f"V{thumbnails[0].size}")[:, 0])
    rows, thumbnails = rows[order], thumbnails[order]
    sets = DisjointSets.sharing(copies[rows].tolist(), volumes[rows].tolist())
    moved = find_moved_copies(thumbnails, sets.labels())
    sets.join(*moved.T)  # Or an image's copies would crowd out its neighbours.
    labels = sets.labels()

    links = _links_in_place(thumbnails, labels)
    settled = np.isin(labels, labels[links.first[links.likeness > CLOSE]])
    lone = np.bincount(volumes)[volumes[rows]] == 1
    if (lone & ~settled).mean() > 0.5:  # Perhaps each picture was moved, as augmentation does.
        # Redrawn, the copies of a picture are all the same, so one of each will do.
        one = np.unique(labels)
        first, second, likeness = _links_in_place(in_tiles(upright, thumbnails[one]), labels[one])
        links = links.followed_by(
            Links(one[first], one[second], likeness).where(~settled[one[first]])
        )
    links = links.followed_by(Links(moved[:, 0], moved[:, 1], np.full(len(moved), COPY)))
    return Links(rows[links.first], rows[links.second], links.likeness).where(links.likeness > WEAK)


def _links_in_place(thumbnails: np.ndarray, labels: np.ndarray) -> Links:
    """Compare the images as they lie: slices of one scan share the head's place in the frame."""
    vectors = whitened(local_contrast, thumbnails, max(1, len(labels) / 2000), _DIMENSIONS)
    others, cosines = nearest(vectors, labels, _NEIGHBOURS)
    # Among simple pictures, which have few ways to differ, the best of many is alike by chance.
    sample = evenly(len(labels), 512)
    usual = np.abs(vectors[sample] @ vectors[sample].T)[labels[sample, None] != labels[sample]]
    deviation = 1.48 * np.median(usual) if len(usual) else 0
    excess = np.clip(deviation * np.sqrt(2 * np.log(len(labels))) - WEAK, 0, 0.9)
    likeness = ((cosines.ravel() - excess) / (1 - excess)).clip(0, 0.99)
    return Links(np.arange(len(labels)).repeat(_NEIGHBOURS), others.ravel(), likeness)
