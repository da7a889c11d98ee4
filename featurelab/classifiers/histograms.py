"""Growing the regression trees of gradient boosting.

They are the trees of scikit-learn's `HistGradientBoostingClassifier`, which on a few thousand rows
spends most of its time in Python and holds the interpreter's lock.
"""

import numpy as np
from numpy.typing import NDArray

from featurelab.base.jit import kernel

_LEAST_CURVATURE = 1e-3
# A gain must beat the best so far by this share, so that rounding never chooses among equal splits.
_MARGIN = 1e-9


@kernel
def grow_tree(
    bins: NDArray[np.uint8],
    n_bins: int,
    derivatives: NDArray[np.float64],
    least_rows: int,
    most_leaves: int,
) -> tuple[NDArray, ...]:
    """Return each node's column, cut, left child and value, and each row's Newton step.

    `bins` has shape (n_features, n_rows), and `derivatives` holds each row's slope and curvature.
    The best split is made first. A row goes left if its bin is at most the cut.
    """
    n_rows, n_nodes = bins.shape[1], 2 * most_leaves - 1
    columns, cuts = np.zeros(n_nodes, np.int32), np.zeros(n_nodes, np.int32)
    lefts, values = np.zeros(n_nodes, np.int32), np.zeros(n_nodes)
    rows, spare = np.arange(n_rows, dtype=np.uint32), np.empty(n_rows, np.uint32)
    gathered = np.empty((n_rows, 2))
    # A node's rows are rows[start:stop], and each leaf has a slot for its histogram.
    starts, stops = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.int64)
    slots, gains = np.zeros(n_nodes, np.int64), np.zeros(n_nodes)
    histograms = np.empty((most_leaves, len(bins), n_bins, 3))
    stops[0], first_new, count = n_rows, 0, 1
    _count(bins, derivatives, rows, gathered, histograms[0])
    while True:
        for node in range(first_new, count):
            slope, curvature, own = 0.0, 0.0, rows[starts[node] : stops[node]]
            for row in own:
                slope += derivatives[row, 0]
                curvature += derivatives[row, 1]
            values[node] = -slope / (curvature + 1e-15)
            if count < n_nodes and _may_split(derivatives, own, least_rows):
                gains[node], columns[node], cuts[node] = _best_split(
                    histograms[slots[node]], slope, curvature, len(own), least_rows
                )
        parent = 0
        for node in range(count):
            if gains[node] > gains[parent]:
                parent = node
        if gains[parent] <= 0 or count == n_nodes:
            break
        start, stop, left, right = starts[parent], stops[parent], count, count + 1
        middle = start + _partition(bins[columns[parent]], cuts[parent], rows[start:stop], spare)
        starts[left], stops[left], starts[right], stops[right] = start, middle, middle, stop
        lefts[parent], gains[parent], first_new, count = left, 0, left, count + 2
        if count < n_nodes and (
            _may_split(derivatives, rows[start:middle], least_rows)
            or _may_split(derivatives, rows[middle:stop], least_rows)
        ):
            # The larger side's histogram is what the smaller leaves of their parent's.
            small, large = (left, right) if middle - start < stop - middle else (right, left)
            slots[small], slots[large] = count // 2, slots[parent]
            part, whole = histograms[slots[small]], histograms[slots[large]]
            _count(bins, derivatives, rows[starts[small] : stops[small]], gathered, part)
            _subtract(whole.reshape(-1), part.reshape(-1))
    steps = np.empty(n_rows)
    for node in range(count):
        if not lefts[node]:
            for place in range(starts[node], stops[node]):
                steps[rows[place]] = values[node]
    return columns[:count], cuts[:count], lefts[:count], values[:count], steps


@kernel
def _may_split(derivatives: NDArray, rows: NDArray, least_rows: int) -> bool:
    """Tell whether there are rows enough for two leaves, and they aren't all alike."""
    if len(rows) < 2 * least_rows:
        return False
    slope, curvature = derivatives[rows[0]]
    for row in rows:  # noqa: SIM110
        if derivatives[row, 0] != slope or derivatives[row, 1] != curvature:
            return True
    return False


@kernel
def _count(
    bins: NDArray, derivatives: NDArray, rows: NDArray, gathered: NDArray, histogram: NDArray
) -> None:
    """Sum these rows' slopes, curvatures and number, by column and bin."""
    for place in range(len(rows)):
        gathered[place, 0] = derivatives[rows[place], 0]
        gathered[place, 1] = derivatives[rows[place], 1]
    for column in range(len(bins)):
        numbers, sums = bins[column], histogram[column]
        cells = sums.reshape(-1)
        for cell in range(len(cells)):
            cells[cell] = 0
        for place in range(len(rows)):
            number = numbers[rows[place]]
            sums[number, 0] += gathered[place, 0]
            sums[number, 1] += gathered[place, 1]
            sums[number, 2] += 1


@kernel
def _subtract(whole: NDArray, part: NDArray) -> None:
    for cell in range(len(whole)):
        whole[cell] -= part[cell]


@kernel
def _best_split(
    histogram: NDArray, slope: float, curvature: float, size: int, least_rows: int
) -> tuple[float, int, int]:
    """Return the greatest fall in loss, or zero, with its column and cut."""
    unsplit = slope**2 / (curvature + 1e-15)
    best, best_column, best_cut = unsplit, 0, 0
    bar = best * (1 + _MARGIN)
    for column in range(len(histogram)):
        left_slope, left_curvature, left_size = 0.0, 0.0, 0.0
        for cut in range(histogram.shape[1] - 1):
            left_slope += histogram[column, cut, 0]
            left_curvature += histogram[column, cut, 1]
            left_size += histogram[column, cut, 2]
            right_slope, right_curvature = slope - left_slope, curvature - left_curvature
            above = left_slope**2 * right_curvature + right_slope**2 * left_curvature
            below = left_curvature * right_curvature
            if (
                above > bar * below
                and least_rows <= left_size <= size - least_rows
                and min(left_curvature, right_curvature) >= _LEAST_CURVATURE
            ):
                best, best_column, best_cut = above / below, column, cut
                bar = best * (1 + _MARGIN)
    return best - unsplit, best_column, best_cut


@kernel
def _partition(numbers: NDArray, cut: int, rows: NDArray, spare: NDArray) -> int:
    """Move the rows that go left to the front, in their order, and count them."""
    n_left, n_right = 0, 0
    for place in range(len(rows)):
        row = rows[place]
        rows[n_left], spare[n_right] = row, row
        goes_left = numbers[row] <= cut
        n_left += goes_left
        n_right += not goes_left
    for place in range(n_right):
        rows[n_left + place] = spare[place]
    return n_left
