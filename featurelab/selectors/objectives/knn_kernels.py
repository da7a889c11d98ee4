"""Kernels of the nearest-neighbour objective.

A shortlist has shape (2 * n_neighbors, n_rows): each row's nearest rows of its own class, then
those of other classes. Distances are squared, and have the shortlist's shape.
"""

import numpy as np
from numpy.typing import NDArray

from featurelab.base.jit import kernel

_FAR = np.float32(1e30)
_NEAR = np.float32(1e-3)


@kernel
def fill_shortlist(
    products: NDArray, first: int, norms: NDArray, classes: NDArray, groups: NDArray, out: NDArray
) -> None:
    """List the neighbours of the rows from `first` on, given their products with every row.

    Rows are sorted by class. A row with too few neighbours repeats its farthest, or lists itself.
    """
    side = len(out) // 2
    nearest = np.empty(side, np.float32)
    found = np.empty(side, np.uint32)
    for offset, product in enumerate(products):
        row = first + offset
        start = np.searchsorted(classes, classes[row])
        stop = np.searchsorted(classes, classes[row], "right")
        for half in range(2):
            nearest[:] = _FAR
            found[:] = row
            if half == 0:
                _scan(product, norms, groups, groups[row], start, stop, nearest, found)
            else:
                _scan(product, norms, groups, groups[row], 0, start, nearest, found)
                _scan(product, norms, groups, groups[row], stop, len(norms), nearest, found)
            for slot in range(side):
                if slot and nearest[slot] == _FAR:
                    found[slot] = found[slot - 1]
                out[half * side + slot, row] = found[slot]


@kernel
def _scan(
    product: NDArray,
    norms: NDArray,
    groups: NDArray,
    group: int,
    start: int,
    stop: int,
    nearest: NDArray,
    found: NDArray,
) -> None:
    worst = nearest[-1]
    for other in range(np.uint64(start), np.uint64(stop)):
        distance = norms[other] - product[other]
        if distance < worst and groups[other] != group:
            slot = len(nearest) - 1
            while slot and distance < nearest[slot - 1]:
                nearest[slot], found[slot] = nearest[slot - 1], found[slot - 1]
                slot -= 1
            nearest[slot], found[slot] = distance, other
            worst = nearest[-1]


@kernel
def add_features(
    columns: NDArray, features: NDArray, sign: float, shortlist: NDArray, distances: NDArray
) -> None:
    """Add these features' squared differences to the distances, or subtract them."""
    weight = np.float32(sign)
    for feature in features:
        values = columns[feature]
        for slot in range(len(shortlist)):
            others, out = shortlist[slot], distances[slot]
            for row in range(len(values)):
                difference = values[row] - values[others[row]]
                out[row] += weight * difference * difference


@kernel
def score_changes(
    masks: NDArray,
    anchor: NDArray,
    anchor_distances: NDArray,
    columns: NDArray,
    shortlist: NDArray,
    weights: NDArray,
    smooth: bool,
) -> NDArray:
    """Score each mask from the anchor's distances, or from nothing where that is less work."""
    scores = np.empty(len(masks))
    distances = np.empty_like(anchor_distances)
    flat, start = distances.reshape(-1), anchor_distances.reshape(-1)
    for index, mask in enumerate(masks):
        added, dropped = np.flatnonzero(mask & ~anchor), np.flatnonzero(anchor & ~mask)
        if len(added) + len(dropped) < mask.sum():
            for i in range(len(flat)):
                flat[i] = start[i]
            add_features(columns, dropped, -1.0, shortlist, distances)
        else:
            flat[:] = 0
            added = np.flatnonzero(mask)
        add_features(columns, added, 1.0, shortlist, distances)
        scores[index] = score_distances(distances, weights, smooth)
    return scores


@kernel
def score_distances(distances: NDArray, weights: NDArray, smooth: bool) -> float:
    """Return the weighted 1-NN accuracy, in which a tie counts a half, or the smooth score."""
    side, n_rows = len(distances) // 2, len(weights)
    closeness = np.zeros((2, n_rows), np.float32)
    for slot in range(2 * side):
        out, values = closeness[slot // side], distances[slot]
        if smooth:
            for row in range(n_rows):
                distance = max(values[row], _NEAR)
                out[row] += np.float32(1) / (distance * distance)
        else:
            for row in range(n_rows):
                out[row] = max(out[row], np.float32(1) / max(values[row], np.float32(1e-12)))
    margins = closeness[0]
    mean_square = np.float32(0)
    for row in range(n_rows):
        same, other = np.sqrt(closeness[0, row]), np.sqrt(closeness[1, row])
        margins[row] = (same - other) / (same + other)
        mean_square += weights[row] * margins[row] * margins[row]
    # Margins shrink as features are added, so they are judged against their usual size.
    width = np.float32(0.25 * mean_square if smooth else 0) + np.float32(1e-20)
    total = 0.0
    for row in range(n_rows):
        total += weights[row] * margins[row] / np.sqrt(margins[row] * margins[row] + width)
    return 0.5 + total / 2
