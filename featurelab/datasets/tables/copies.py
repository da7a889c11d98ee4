"""Whether a table's identical rows are copies of one sample, or only happen to agree."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pandas import factorize
from scipy import sparse

from featurelab.datasets.tables.factors import first_rows

_BLOCK_CELLS = 1 << 20
_FEW_PATTERNS = 16


def copy_codes(X: ArrayLike, y: ArrayLike | None = None) -> NDArray[np.intp]:
    """Number the rows from 0, so that copies, which must stay together, share a number.

    In a table of a few discrete columns, different people have identical rows. Holding those
    together would leave each pattern unseen in training, so there each row gets its own number.
    That takes two findings: shuffling each column makes about as many rows agree by chance, and
    nothing suggests that some were copied besides.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        Numbers. Gaps count as equal.
    y : array-like of shape (n_rows,), default=None
        The target. Copies agree in it too.
    """
    matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
    patterns = factorize(np.fromiter(_row_hashes(matrix), np.int64))[0]
    n_rows, n_patterns = len(patterns), patterns.max(initial=-1) + 1
    if n_patterns == n_rows:
        return patterns
    by_chance = _patterns_by_chance(matrix, (n_rows + n_patterns) / 2)
    if by_chance is None:
        return patterns
    # Copying leaves fewer patterns than chance makes. So do columns that go together, but then
    # the labels within a pattern differ.
    as_many = n_patterns >= 0.9 * by_chance - 2 or n_patterns <= _FEW_PATTERNS
    return np.arange(n_rows) if as_many or _labels_differ(patterns, y) else patterns


def _row_hashes(X: np.ndarray | sparse.csr_array) -> Iterator[int]:
    if not isinstance(X, np.ndarray):
        tidy = X.sorted_indices()
        tidy.eliminate_zeros()
        for row in map(slice, tidy.indptr[:-1], tidy.indptr[1:]):
            yield hash((tidy.indices[row].tobytes(), tidy.data[row].tobytes()))
        return
    size = 1 + _BLOCK_CELLS // max(1, X.shape[1])
    for start in range(0, len(X), size):
        block = X[start : start + size] + np.float32(0)  # Adding zero makes -0.0 equal to 0.0.
        block[np.isnan(block)] = np.nan
        yield from (hash(row.tobytes()) for row in block)


def _patterns_by_chance(X: np.ndarray | sparse.csr_array, most: float) -> int | None:
    """Count the distinct rows once each variable is shuffled, or return None past `most`."""
    rng, patterns = np.random.default_rng(0), np.zeros(X.shape[0], np.intp)
    for codes in _variables(X):
        patterns = factorize(patterns * (codes.max() + 1) + rng.permutation(codes))[0]
        if patterns.max() + 1 > most:
            return None
    return int(patterns.max()) + 1


def _variables(X: np.ndarray | sparse.csr_array) -> Iterator[NDArray[np.intp]]:
    """Number each column's values. Neighbours that are never both 1 are one category's columns."""
    by_column = X if isinstance(X, np.ndarray) else X.tocsc()
    category = np.zeros(X.shape[0], np.intp)
    for index in range(X.shape[1]):
        column = by_column[:, [index]]
        values = (column if isinstance(column, np.ndarray) else column.toarray()).ravel()
        ones = values == 1
        if not (ones | (values == 0)).all():
            yield factorize(values, use_na_sentinel=False)[0]
            continue
        if category[ones].any():
            yield category
            category = np.zeros_like(category)
        category[ones] = category.max() + 1
    yield category


def _labels_differ(patterns: NDArray[np.intp], y: ArrayLike | None) -> bool:
    """Tell whether most rows that have a twin are in a pattern with more than one label."""
    if y is None or np.ndim(y) != 1:
        return False
    labels = factorize(np.asarray(y))[0]
    mixed = np.bincount(patterns, labels != labels[first_rows(patterns)[patterns]]) > 0
    counts = np.bincount(patterns)
    return bool(counts[mixed].sum() >= 0.7 * counts[counts > 1].sum())
