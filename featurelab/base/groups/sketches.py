"""Small records of a matrix's values, by which its rows are recognised wherever they turn up."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

#: With fewer values than this, two unrelated columns may fall in the same order by chance.
FEWEST_ROWS = 12

_PROBE_ROWS = 32
_HASHED_COLUMNS = 64
_SOUGHT_COLUMNS = 8
_FEWEST_CELLS = 3
_DIRECTIONS = 8
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=_HASHED_COLUMNS, dtype=np.uint64) | 1


def _evenly(length: int, count: int) -> NDArray[np.intp]:
    count = min(count, length)
    return np.arange(count) * length // count


def _single(values: NDArray) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(values, dtype=np.float32)


def _is_telling(values: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Tell which values use their last bits. Counts, halves and zeros occur in any table."""
    return values.view(np.uint32) & 0xFF != 0


def row_hashes(X: NDArray) -> NDArray[np.uint64]:
    """Hash each row. One that any table might hold gets 0, which matches nothing."""
    values = _single(X[:, _evenly(X.shape[1], _HASHED_COLUMNS)])
    hashes = (values.view(np.uint32) * _MULTIPLIERS[: values.shape[1]]).sum(axis=1)
    return np.where(_is_telling(values).sum(axis=1) >= 2, hashes, 0)


def matrix_key(X: NDArray) -> int:
    """Hash a matrix, quickly."""
    return hash((X.shape, X[:, _evenly(X.shape[1], _HASHED_COLUMNS)].tobytes()))


def column_orders(X: NDArray) -> list[bytes]:
    """Spell out how each varied column ranks a few of the rows, which no scaler changes."""
    if len(X) < FEWEST_ROWS:
        return []
    ranks = np.nan_to_num(rankdata(X[_evenly(len(X), _PROBE_ROWS)], "dense", axis=0))
    return [column.tobytes() for column in ranks.astype(np.uint8).T[ranks.max(0) >= FEWEST_ROWS]]


def sought_cells(X: NDArray) -> NDArray[np.float32] | None:
    """Return a few columns to look for, or None if they can't be an extractor's float32 values."""
    values = X[:, _evenly(X.shape[1], _SOUGHT_COLUMNS)]
    single = _single(values)
    return single if (single == values).mean() > 0.5 else None


def _directions(n_rows: int) -> NDArray[np.float32]:
    directions = np.random.default_rng(0).standard_normal((n_rows, _DIRECTIONS), np.float32)
    return directions - directions.mean(axis=0)


class Sketch:
    """What is kept of a matrix: about 80 bytes a row, and 250 a column."""

    def __init__(self, X: NDArray) -> None:
        self.shape, self.key = X.shape, matrix_key(X)
        hashes = row_hashes(X)
        self._rows = np.argsort(hashes)
        self._hashes = hashes[self._rows]
        self.orders = frozenset(column_orders(X))

        self._probes = _evenly(len(X), _PROBE_ROWS)
        cells = _single(X[self._probes]).ravel()
        order = np.argsort(cells)
        self._cells, self._owners = cells[order], (order // X.shape[1]).astype(np.uint8)
        self._images = self._gram_images(X) if len(X) >= FEWEST_ROWS else []

    @property
    def n_bytes(self) -> int:
        """About how much memory it takes."""
        return 100 * self.shape[0] + 100 * len(self.orders) + 5 * len(self._cells)

    @staticmethod
    def _gram_images(X: NDArray) -> list[NDArray]:
        """Multiply some random directions by Z Z', for Z centred, and for Z standardised."""
        directions, mean = _directions(len(X)), X.mean(axis=0)
        blocks = [slice(start, start + 1024) for start in range(0, len(X), 1024)]
        loadings, squares = np.zeros((X.shape[1], _DIRECTIONS)), np.zeros(X.shape[1])
        for rows in blocks:
            centred = X[rows] - mean
            loadings += centred.T @ directions[rows]
            squares += np.einsum("ij,ij->j", centred, centred)
        scaled = loadings / np.where(np.ptp(X, axis=0) > 0, squares + 1e-30, np.inf)[:, None]
        both = _single(np.hstack([loadings, scaled]))
        return np.hsplit(np.vstack([(X[rows] - mean) @ both for rows in blocks]), 2)

    def has_component(self, column: NDArray) -> bool:
        """Tell whether a column is a principal component's scores: an eigenvector of Z Z'."""
        centred = column - column.mean()
        before = centred @ _directions(len(column))
        for image in self._images:
            after = centred @ image
            lengths = np.linalg.norm(before) * np.linalg.norm(after)
            if 0 < lengths < np.inf and before @ after > (1 - 1e-7) * lengths:
                return True
        return False

    def find_rows(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        """Return the row that has each of `row_hashes`, or -1."""
        places = np.searchsorted(self._hashes, hashes).clip(max=len(self._hashes) - 1)
        return np.where((self._hashes[places] == hashes) & (hashes != 0), self._rows[places], -1)

    def find_cells(self, cells: NDArray[np.float32]) -> NDArray[np.intp]:
        """Return the probe row that holds most values of each row of `sought_cells`, or -1."""
        cells = np.sort(cells, axis=1)
        places = np.searchsorted(self._cells, cells).clip(max=len(self._cells) - 1)
        found = (self._cells[places] == cells) & _is_telling(cells)
        found[:, 1:] &= cells[:, 1:] != cells[:, :-1]
        votes = np.zeros((len(cells), len(self._probes)), np.uint8)
        np.add.at(votes, (np.nonzero(found)[0], self._owners[places[found]]), 1)
        needed = max(_FEWEST_CELLS, cells.shape[1] // 2 + 1)
        return np.where(votes.max(axis=1) >= needed, self._probes[votes.argmax(axis=1)], -1)
