"""Finding copies of one picture: re-saved, resized, mirrored, or with another contrast.

Comparing every pair closely would take hours, so the search narrows in two steps. A few low
frequencies propose pairs, and their edges confirm them.
"""

from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np

from featurelab.base.cache.arrays import stored_arrays
from featurelab.datasets.copies.neighbours import near_blocks
from featurelab.datasets.copies.sets import DisjointSets, first_rows, ranks
from featurelab.datasets.copies.thumbnails import FLIPS, in_tiles, unit_rows

_FOLDER = "copies-1"  # Raise the number whenever the search changes.
_FREQUENCIES = 12
_COMPARISONS = 2048
_BATCH = 256
_MAX_PROPOSALS = 8  # For an image in a block, so that thousands of look-alikes can't stall it.
# The least cosine of a pair's magnitudes, then of its signed frequencies, then of its edges.
_PROPOSE, _ALIGNED, _CONFIRM = 0.95, 0.93, 0.93
_MAX_LOCAL_CHANGE = 0.25
# The top of one brain is much like the top of any other, and a thin slice is much like the next,
# so sparse pictures and slices of volumes must agree closely.
_MIN_DETAIL, _FULL_DETAIL, _CONFIRM_CLOSELY = 0.05, 0.2, 0.985


def has_detail(thumbnails: np.ndarray) -> np.ndarray:
    """Tell which images show enough to be told apart; specks and blanks all look alike."""
    return in_tiles(_detail, thumbnails) >= _MIN_DETAIL


def find_look_alikes(
    keys: Iterable[str],
    thumbnails: np.ndarray,
    volumes: np.ndarray,
    store: str | Path | None = None,
) -> np.ndarray:
    """Return pairs of rows, in two columns, that together link all the copies of each picture.

    Rows with one key are the same file. Rows with one number in `volumes` are slices of one scan,
    and so no copies of each other.
    """
    given = first_rows(keys), thumbnails, volumes
    return stored_arrays(store, _FOLDER, given, lambda: {"pairs": _search(*given)})["pairs"]


def _search(twins: np.ndarray, thumbnails: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    sets, surplus = DisjointSets(len(twins)), np.flatnonzero(twins != np.arange(len(twins)))
    sets.join(surplus, twins[surplus])
    pairs = [np.column_stack([surplus, twins[surplus]])]
    is_slice, detail = np.bincount(volumes)[volumes] > 1, in_tiles(_detail, thumbnails)
    spectra = in_tiles(_spectra, thumbnails)
    spectra[detail < _MIN_DETAIL] = 0
    # Mirroring a picture only changes the signs of its odd frequencies.
    odd = np.arange(_FREQUENCIES) % 2
    signs = np.array([np.outer(down**odd, across**odd).ravel() for down, across in FLIPS], "f4")
    for first, second in _proposals(np.abs(spectra), sets, volumes):
        aligned = (spectra[first] * spectra[second]) @ signs.T > _ALIGNED
        sparse = np.maximum(detail[first], detail[second]) < _FULL_DETAIL
        least = np.where(sparse | is_slice[first] & is_slice[second], _CONFIRM_CLOSELY, _CONFIRM)
        wanted = aligned.any(axis=1)
        ours, theirs = (_Edges(thumbnails, side[wanted]) for side in (first, second))
        for start, flip in product(range(0, len(first), _BATCH), range(len(FLIPS))):
            chosen = start + np.flatnonzero(aligned[start : start + _BATCH, flip])
            chosen = chosen[sets.find(first[chosen]) != sets.find(second[chosen])]
            if len(chosen):
                a, b = first[chosen], second[chosen]
                same = _agree(*ours.of(a, 0), *theirs.of(b, flip), least[chosen])
                sets.join(a[same], b[same])
                pairs.append(np.column_stack([a[same], b[same]]))
    return np.concatenate(pairs)


class _Edges:
    """The edges of some rows' thumbnails, each found once for all the pairs that it is in."""

    def __init__(self, thumbnails: np.ndarray, rows: np.ndarray) -> None:
        self._rows = np.unique(rows)
        self._flipped = {0: (edges := in_tiles(_edges, thumbnails[self._rows]))}
        self._lengths = np.sqrt(np.einsum("ncij,ncij->n", edges, edges))

    def of(self, rows: np.ndarray, flip: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the edges that these rows have after one of `FLIPS`, and their lengths."""
        if flip not in self._flipped:
            # One mirror swaps the two diagonals, and turning upside down also negates them.
            down, across = FLIPS[flip]
            self._flipped[flip] = down * self._flipped[0][:, :: down * across, ::down, ::across]
        places = self._rows.searchsorted(rows)
        return self._flipped[flip][places], self._lengths[places]


def _agree(
    a: np.ndarray, a_lengths: np.ndarray, b: np.ndarray, b_lengths: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Tell which pairs have the same edges, overall and in every region."""
    same = np.vecdot(a.reshape(len(a), -1), b.reshape(len(b), -1)) > least * a_lengths * b_lengths
    # Two heads can agree nearly everywhere and differ by one lesion.
    change = ((a[same] - b[same]) ** 2).sum(axis=1)
    for axis in (1, 2):
        change = np.add.reduceat(change, np.arange(0, change.shape[axis], 4), axis=axis) / 4
    same[same] = change.max(axis=(1, 2)) < _MAX_LOCAL_CHANGE
    return same


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """Return the share of each image in which brightness changes."""
    return (np.abs(np.diff(thumbnails.astype(np.int16))) > 1).mean(axis=(1, 2))


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Return gradients of nearly even length: contrast drops out, and the skull can't dominate."""
    x = thumbnails.astype(np.float32)
    edges = np.empty((len(x), 2, x.shape[1] - 1, x.shape[2] - 1), np.float32)
    np.subtract(x[:, 1:, 1:], x[:, :-1, :-1], out=edges[:, 0])
    np.subtract(x[:, 1:, :-1], x[:, :-1, 1:], out=edges[:, 1])
    length = np.sqrt(np.square(edges[:, :1]) + np.square(edges[:, 1:]))
    length += 0.5 * length.mean(axis=(2, 3), keepdims=True) + 1e-6
    return np.divide(edges, length, out=edges)


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Return each image's lowest cosine frequencies, weighted toward detail, at unit length."""
    size, frequency = thumbnails.shape[1], np.arange(_FREQUENCIES)
    basis = np.cos(np.outer(frequency, np.arange(size) + 0.5) * np.pi / size).astype(np.float32)
    basis[0] /= np.sqrt(2)
    weights = np.hypot(frequency, frequency[:, None])
    roots = np.sqrt(thumbnails, dtype=np.float32)  # This evens out differences of contrast.
    return unit_rows(basis @ roots @ basis.T * weights).astype(np.float32)


def _proposals(
    magnitudes: np.ndarray, sets: DisjointSets, volumes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each block's pairs, from different sets, whose frequencies have like magnitudes."""
    for rows, columns in near_blocks(magnitudes, _COMPARISONS):
        scores = magnitudes[rows] @ magnitudes[columns].T
        across, down = np.divmod(np.flatnonzero(scores > _PROPOSE), len(columns))
        first, second = rows[across], columns[down]
        apart = (sets.find(first) != sets.find(second)) & (volumes[first] != volumes[second])
        wanted = np.flatnonzero((first > second) & apart)
        wanted = wanted[np.lexsort((-scores[across[wanted], down[wanted]], first[wanted]))]
        # Only the best slice of a volume, or two copies of it would zip into one set.
        places = first[wanted] * len(volumes) + volumes[second[wanted]]
        wanted = wanted[np.sort(np.unique(places, return_index=True)[1])]
        rank = ranks(first[wanted])
        # Best matches first: once they are joined, most of the others need no check.
        wanted = wanted[np.argsort(rank, kind="stable")[: (rank < _MAX_PROPOSALS).sum()]]
        if len(wanted):
            yield first[wanted], second[wanted]
