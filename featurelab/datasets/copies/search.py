"""Finding copies of one picture: re-saved, resized, mirrored, or with another contrast.

Comparing every pair closely would take hours, so the search narrows in two steps. One matrix
product over a few low frequencies proposes pairs, and their edges confirm them.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator

import numpy as np

_FREQUENCIES = 12
_TILE = 1024
_BATCH = 256
_MAX_PROPOSALS = 8  # For an image in a tile, so that thousands of look-alikes can't stall it.
# The least cosine of a pair's magnitudes, then of its signed frequencies, then of its edges.
_PROPOSE, _ALIGNED, _CONFIRM = 0.95, 0.93, 0.93
_MAX_LOCAL_CHANGE = 0.25
# The top of one brain is much like the top of any other, and a thin slice is much like the next,
# so sparse pictures and slices of volumes must agree closely.
_MIN_DETAIL, _FULL_DETAIL, _CONFIRM_CLOSELY = 0.05, 0.2, 0.985
FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


class Sets:
    """Disjoint sets of rows, each known by its lowest row.

    The search asks after every batch which rows are already joined. SciPy's
    `connected_components` would start afresh each time, and takes long to import.
    """

    def __init__(self, size: int) -> None:
        self._parent = np.arange(size)

    def find(self, rows: np.ndarray) -> np.ndarray:
        """Return the set of each row."""
        roots = self._parent[rows]
        while not np.array_equal(above := self._parent[roots], roots):
            roots = above
        self._parent[rows] = roots
        return roots

    def labels(self) -> np.ndarray:
        """Return the set of every row."""
        return self.find(np.arange(len(self._parent)))

    def count(self) -> int:
        """Return the number of sets."""
        return len(np.unique(self.labels()))

    def join(self, first: np.ndarray, second: np.ndarray) -> None:
        """Merge the sets of `first[i]` and `second[i]`, for every i."""
        while len(first):
            first, second = self.find(first), self.find(second)
            apart = first != second
            first, second = np.maximum(first, second)[apart], np.minimum(first, second)[apart]
            np.minimum.at(self._parent, first, second)


def first_rows(values: Iterable[Hashable]) -> np.ndarray:
    """Return, for each value, the row where it first occurs. An empty string matches nothing."""
    first: dict[Hashable, int] = {}
    return np.array([row if v == "" else first.setdefault(v, row) for row, v in enumerate(values)])


def has_detail(thumbnails: np.ndarray) -> np.ndarray:
    """Tell which images show enough to be told apart; specks and blanks all look alike."""
    return _in_tiles(_detail, thumbnails) >= _MIN_DETAIL


def join_copies(thumbnails: np.ndarray, sets: Sets, volumes: np.ndarray) -> list[tuple[int, int]]:
    """Merge the sets that share a picture, and return the pairs of rows that showed it.

    Rows with one number in `volumes` are slices of one scan, and so no copies of each other.
    """
    is_slice = np.bincount(volumes)[volumes] > 1
    spectra = _in_tiles(_spectra, thumbnails) * has_detail(thumbnails)[:, None]
    # Mirroring a picture only changes the signs of its odd frequencies.
    odd = np.arange(_FREQUENCIES) % 2
    signs = np.array([np.outer(down**odd, across**odd).ravel() for down, across in FLIPS], "f4")
    pairs: list[tuple[int, int]] = []
    for first, second in _proposals(spectra, sets, volumes):
        agreement = (spectra[first] * spectra[second]) @ signs.T
        for flip, (down, across) in enumerate(FLIPS):
            chosen = (agreement[:, flip] > _ALIGNED) & (sets.find(first) != sets.find(second))
            if chosen.any():
                a, b = first[chosen], second[chosen]
                closely = is_slice[a] & is_slice[b]
                same = are_copies(thumbnails[a], thumbnails[b, ::down, ::across], closely)
                sets.join(a[same], b[same])
                pairs += zip(a[same].tolist(), b[same].tolist(), strict=True)
    return pairs


def are_copies(
    first: np.ndarray, second: np.ndarray, closely: np.ndarray | bool = False
) -> np.ndarray:
    """Tell which pairs of thumbnails have the same edges, overall and in every region."""
    a, b = _edges(first), _edges(second)
    products = [np.einsum("ncij,ncij->n", *pair) for pair in ((a, b), (a, a), (b, b))]
    sparse = np.maximum(_detail(first), _detail(second)) < _FULL_DETAIL
    least = np.where(sparse | closely, _CONFIRM_CLOSELY, _CONFIRM)
    same = products[0] > least * np.sqrt(products[1] * products[2])
    # Two heads can agree nearly everywhere and differ by one lesion.
    change = ((a[same] - b[same]) ** 2).sum(axis=1)
    for axis in (1, 2):
        change = np.add.reduceat(change, np.arange(0, change.shape[axis], 4), axis=axis) / 4
    same[same] = change.max(axis=(1, 2)) < _MAX_LOCAL_CHANGE
    return same


def _in_tiles(measure: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> np.ndarray:
    return np.concatenate([measure(images[i : i + _TILE]) for i in range(0, len(images), _TILE)])


def _detail(thumbnails: np.ndarray) -> np.ndarray:
    """Return the share of each image in which brightness changes."""
    return (np.abs(np.diff(thumbnails.astype(np.int16))) > 1).mean(axis=(1, 2))


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """Return gradients of nearly even length: contrast drops out, and the skull can't dominate."""
    x = thumbnails.astype(np.float32)
    edges = np.stack([x[:, 1:, 1:] - x[:, :-1, :-1], x[:, 1:, :-1] - x[:, :-1, 1:]], axis=1)
    length = np.sqrt((edges**2).sum(axis=1, keepdims=True))
    return edges / (length + 0.5 * length.mean(axis=(2, 3), keepdims=True) + 1e-6)


def _spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Return each image's lowest cosine frequencies, weighted toward detail, at unit length."""
    size, frequency = thumbnails.shape[1], np.arange(_FREQUENCIES)
    basis = np.cos(np.outer(frequency, np.arange(size) + 0.5) * np.pi / size).astype(np.float32)
    basis[0] /= np.sqrt(2)
    weights = np.hypot(frequency, frequency[:, None])
    roots = np.sqrt(thumbnails, dtype=np.float32)  # This evens out differences of contrast.
    spectra = (basis @ roots @ basis.T * weights).reshape(len(roots), -1).astype(np.float32)
    return spectra / (np.linalg.norm(spectra, axis=1)[:, None] + 1e-6)


def _proposals(
    spectra: np.ndarray, sets: Sets, volumes: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of pairs, from different sets, whose frequencies have like magnitudes."""
    for top in range(0, len(spectra), _TILE):
        block = np.abs(spectra[top : top + _TILE])
        for left in range(0, top + 1, _TILE):
            scores = block @ np.abs(spectra[left : left + _TILE]).T
            rows, columns = np.divmod(np.flatnonzero(scores > _PROPOSE), scores.shape[1])
            first, second = rows + top, columns + left
            apart = (sets.find(first) != sets.find(second)) & (volumes[first] != volumes[second])
            wanted = np.flatnonzero((first > second) & apart)
            wanted = wanted[np.lexsort((-scores[rows[wanted], columns[wanted]], rows[wanted]))]
            # Only the best slice of a volume, or two copies of it would zip into one set.
            places = rows[wanted] * len(volumes) + volumes[second[wanted]]
            wanted = wanted[np.sort(np.unique(places, return_index=True)[1])]
            rank = np.arange(len(wanted)) - np.searchsorted(rows[wanted], rows[wanted])
            # Best matches first: once they are joined, most of the others need no check.
            wanted = wanted[np.argsort(rank, kind="stable")[: (rank < _MAX_PROPOSALS).sum()]]
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                yield first[batch], second[batch]
