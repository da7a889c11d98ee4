"""Whether the rows that share a column's value look like one subject's."""

from typing import NamedTuple

import numpy as np

from featurelab.datasets.tables.targets import Target

_PROFILE_COLUMNS = 24
_PROBES = 48
_MIN_PAIRS = 5
_SIGMAS = 4


class Evidence(NamedTuple):
    """What speaks for a column's being an id.

    Attributes
    ----------
    n_values : int
        Its distinct values, among the rows that were sampled.
    rows_a_value : float
        How many of those rows have each, on average.
    distance : float
        How far apart rows with one value are, as a share of how far those with neighbouring
        values are; or 1 if chance or a steady trend explains the difference.
    one_label : bool
        Whether rows with one value always share a label, beyond chance.
    scattered : bool
        Whether those with the next value often have another, as they don't along a measurement.
    """

    n_values: int = 0
    rows_a_value: float = 1.0
    distance: float = 1.0
    one_label: bool = False
    scattered: bool = False

    @property
    def is_enough(self) -> bool:
        """Whether it takes no telling name. Few values may be a category, so they need more."""
        if self.one_label:
            return self.n_values >= 6 and (self.scattered or self.distance < 1)
        like_a_category = self.n_values <= 20 and self.rows_a_value > 10
        return self.n_values >= 10 and self.distance < (0.7 if like_a_category else 0.85)


class Likeness:
    """Compares a sample of rows by a sample of the features.

    Rows with the same age are no more alike than those a year apart. Rows with the same id are
    far more alike than those with the next id. That difference needs no name.

    Parameters
    ----------
    X : ndarray or sparse matrix of shape (n_rows, n_columns)
    columns : ndarray
        The columns of `X` that are measurements.
    rows : ndarray
        The rows to draw from.
    """

    def __init__(
        self, X: np.ndarray, columns: np.ndarray, rows: np.ndarray, target: Target
    ) -> None:
        # So many rows hold about 200 pairs from groups of two, however long the table is.
        size = min(len(rows), int(20 * np.sqrt(len(rows))))
        self.rows = np.random.default_rng(0).choice(rows, size, replace=False)
        self._columns = columns[:: 1 + len(columns) // (_PROFILE_COLUMNS + 1)]
        profile = X[np.ix_(self.rows, self._columns)]
        profile = (profile.toarray() if hasattr(profile, "toarray") else profile).astype(float)
        profile = np.where(np.isnan(profile), np.fmin.reduce(profile, initial=np.inf), profile)
        profile = np.nan_to_num(profile, posinf=0).clip(-1e100, 1e100)
        self._profile = profile / (np.abs(profile - profile.mean(axis=0)).mean(axis=0) + 1e-100)
        self._labels = target.codes[self.rows]

    def shortlist(self, X: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
        """Return the columns in which the most alike rows agree far more often than others do."""
        probes = np.arange(min(_PROBES, len(self.rows)))
        squares = (self._profile**2).sum(axis=1)
        distances = squares - 2 * self._profile[probes] @ self._profile.T
        distances[probes, probes] = np.inf
        ours, nearest, others = (
            X[np.ix_(self.rows[rows], columns)]
            for rows in (probes, distances.argmin(axis=1), probes - 1)
        )
        excess = (ours == nearest).sum(axis=0) - 2 * (ours == others).sum(axis=0)
        return columns[np.argsort(-excess, kind="stable")[:size]]

    def evidence(self, values: np.ndarray, column: int | None = None) -> Evidence:
        """Weigh a number for each of the table's rows, which is NaN for a gap.

        `column` is its place in `X`. Without one, the numbers are codes in no order.
        """
        values = values[self.rows]
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        _, starts, counts = np.unique(values[order], return_index=True, return_counts=True)
        if len(counts) < 2 or len(order) - len(counts) < _MIN_PAIRS:
            return Evidence(len(counts))
        level = np.repeat(np.arange(len(counts)), counts)
        following = (level + 1) % len(counts)
        beside = order[starts[following] + np.arange(len(order)) % counts[following]]
        same = np.flatnonzero(np.diff(level) == 0)
        first, second = order[same], order[same + 1]

        profile = self._profile[:, self._columns != column]
        near = _distances(profile, first, second)
        if profile.shape[1]:  # Exact copies agree in every column, whatever it holds.
            first, second, near = first[near > 0], second[near > 0], near[near > 0]
        if len(near) < _MIN_PAIRS:
            return Evidence(len(counts))
        labels, anyone = self._labels, np.sort(order)  # The sample's own order is random.
        differ = (labels[order] != labels[anyone]).mean()
        pure = bool((labels[first] == labels[second]).all() and differ * len(near) > 6)
        scattered = column is None or (labels[order] != labels[beside]).mean() > 3 / len(counts)

        next_door = _distances(profile, order, beside)
        apart = _distances(profile, order, anyone)
        gain = next_door.mean() - near.mean()
        error = np.sqrt(near.var() / len(near) + next_door.var() / len(next_door))
        # Ids that were given out class by class differ less from their neighbours than from all.
        no_trend = gain > (apart.mean() - near.mean()) / (5 if pure else 2)
        distance = near.mean() / next_door.mean() if gain > _SIGMAS * error and no_trend else 1
        return Evidence(len(counts), counts.mean(), float(distance), pure, bool(scattered))


def _distances(profile: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    # Capped, so that one wild value does not speak for its row.
    return np.minimum(np.abs(profile[rows] - profile[others]), 3).sum(axis=1)
