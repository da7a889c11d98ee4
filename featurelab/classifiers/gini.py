"""Growing a classification tree on binned features, best split first, by Gini's impurity.

It is the tree of scikit-learn's `DecisionTreeClassifier`, which sorts each column in each node, and
on a small table takes longer to check its input than to grow.
"""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from featurelab.base.jit import kernel

# A split must beat the best so far by this share, so that rounding never chooses among equal ones.
_MARGIN = 1e-9
_NO_SPLIT = -1.0  # Kernels are compiled on the promise that no number is infinite.


class Rules(NamedTuple):
    """How a tree grows.

    Attributes
    ----------
    n_tried : int
        The columns that a split tries, at random. It tries more if none of them allows one.
    most_splits : int
    least_weight : float
        That of a leaf.
    random_cuts : bool
        Whether each column gets one cut at random, in place of its best.
    """

    n_tried: int
    most_splits: int
    least_weight: float = 0.0
    random_cuts: bool = False


@kernel
def grow_gini(
    bins: NDArray[np.uint8],
    n_bins: int,
    codes: NDArray[np.intp],
    weights: NDArray[np.float64],
    rules: Rules,
    rng: np.random.Generator,
) -> tuple[NDArray, ...]:
    """Return a tree as `Nodes.join` takes it, whose leaves hold each class's share.

    `bins` has shape (n_features, n_rows). Rows of no weight are left out.
    """
    rows, n_classes = np.flatnonzero(weights), codes.max() + 1
    most_nodes = 2 * min(rules.most_splits, len(rows) - 1) + 1
    columns, cuts = np.zeros(most_nodes, np.int32), np.zeros(most_nodes, np.int32)
    lefts = np.zeros(most_nodes, np.int32)
    # A node's rows are rows[start:stop].
    starts, stops = np.zeros(most_nodes, np.intp), np.full(most_nodes, len(rows))
    order, histogram = np.arange(len(bins)), np.zeros((n_bins, n_classes))
    waiting, first_new, count = [(0.0, 0)][:0], 0, 1
    while count < most_nodes:
        for node in range(first_new, count):
            own = rows[starts[node] : stops[node]]
            gain, columns[node], cuts[node] = _best_split(
                bins, codes, weights, own, order, rules, histogram, rng
            )
            if gain != _NO_SPLIT:
                heapq.heappush(waiting, (-gain, node))
        if not waiting:
            break
        parent = heapq.heappop(waiting)[1]
        own = rows[starts[parent] : stops[parent]]
        goes_left = bins[columns[parent]][own] <= cuts[parent]
        for place, row in enumerate(np.concatenate((own[goes_left], own[~goes_left]))):
            own[place] = row
        middle = starts[parent] + goes_left.sum()
        starts[count], stops[count] = starts[parent], middle
        starts[count + 1], stops[count + 1] = middle, stops[parent]
        lefts[parent], first_new, count = count, count, count + 2

    sizes, n_entries = np.zeros(count, np.intp), 0
    targets, shares = np.empty(len(rows), np.int32), np.empty(len(rows))
    for node in range(count):
        if not lefts[node]:
            classes, totals, _ = _classes(codes, weights, rows[starts[node] : stops[node]])
            sizes[node], total = len(classes), totals.sum()
            for place in range(len(classes)):
                targets[n_entries], shares[n_entries] = classes[place], totals[place] / total
                n_entries += 1
    targets, shares = targets[:n_entries], shares[:n_entries]
    return columns[:count], cuts[:count], lefts[:count], sizes, targets, shares


@kernel
def _classes(codes: NDArray, weights: NDArray, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return the classes among these rows, their weights, and each row's place among them."""
    highest = 0
    for row in rows:
        highest = max(highest, codes[row])
    known, classes = np.full(highest + 1, -1), np.empty(highest + 1, np.intp)
    totals, places, count = np.zeros(highest + 1), np.empty(len(rows), np.uint32), 0
    for index, row in enumerate(rows):
        if known[codes[row]] < 0:
            known[codes[row]], classes[count] = count, codes[row]
            count += 1
        places[index] = known[codes[row]]
        totals[places[index]] += weights[row]
    return classes[:count], totals[:count], places


@kernel
def _best_split(
    bins: NDArray,
    codes: NDArray,
    weights: NDArray,
    rows: NDArray,
    order: NDArray,
    rules: Rules,
    histogram: NDArray,
    rng: np.random.Generator,
) -> tuple[float, int, int]:
    """Return the greatest fall in impurity with its column and cut, or else `_NO_SPLIT`.

    `histogram` is room to work in, and is left as it came, all zeros.
    """
    classes, totals, places = _classes(codes, weights, rows)
    total = totals.sum()
    least_weight = max(rules.least_weight * (1 - _MARGIN), _MARGIN * total)
    if len(classes) < 2 or total < 2 * least_weight:
        return _NO_SPLIT, 0, 0
    own, own_weights = rows.astype(np.uint32), weights[rows]
    left, filled = np.empty(len(classes)), np.zeros(len(histogram), np.bool_)
    best, best_column, best_cut = 0.0, 0, 0
    for turn in range(len(order)):
        if turn >= rules.n_tried and best:
            break
        drawn = turn + int(rng.random() * (len(order) - turn))
        order[turn], order[drawn] = order[drawn], order[turn]
        numbers, low, high = bins[order[turn]], len(histogram), 0
        for index in range(len(own)):
            number = int(numbers[own[index]])
            histogram[number, places[index]] += own_weights[index]
            filled[number], low, high = True, min(low, number), max(high, number)
        drawn_cut = low + int(rng.random() * (high - low)) if rules.random_cuts else 0
        left[:], left_weight, last = 0, 0.0, -1
        for number in range(low, high + 1):
            if not filled[number]:
                continue
            # A best cut goes midway between two bins, since those between hold none of the rows.
            cut = drawn_cut if rules.random_cuts else (last + number) // 2
            if last <= cut < number and min(left_weight, total - left_weight) >= least_weight:
                purity = _purity(left, totals, left_weight, total)
                if purity > best * (1 + _MARGIN):
                    best, best_column, best_cut = purity, order[turn], cut
            for place in range(len(left)):
                left[place] += histogram[number, place]
                left_weight += histogram[number, place]
                histogram[number, place] = 0
            filled[number], last = False, number
    gain = max(0.0, best - (totals * totals).sum() / total) if best else _NO_SPLIT
    return gain, best_column, best_cut


@kernel
def _purity(left: NDArray, totals: NDArray, left_weight: float, total: float) -> float:
    """Return both sides' weights less their weighted impurities."""
    left_squares, right_squares = 0.0, 0.0
    for place in range(len(left)):
        left_squares += left[place] ** 2
        right_squares += (totals[place] - left[place]) ** 2
    return left_squares / left_weight + right_squares / (total - left_weight)
