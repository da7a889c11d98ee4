"""Piecewise-linear functions of single columns: ranks, clipping and isotonic calibration."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri
from sklearn.preprocessing import QuantileTransformer

from featurelab.base.graph import Graph
from featurelab.export.conversion.features import PendingFeatures

Curve = tuple[NDArray, NDArray]  # The knots and their values, as `numpy.interp` takes them.

_TIE = 1e-6  # A value this near a tied one, relatively, differs from it only by rounding.
_TAIL = 1e-7  # Where QuantileTransformer cuts off the normal distribution.


def interpolate(features: PendingFeatures, curves: Sequence[Curve]) -> PendingFeatures:
    """Follow each column with ``numpy.interp`` along its curve."""
    return features.each(lambda x, kept: _along(features.graph, x, [curves[i] for i in kept]))


def quantiles(step: QuantileTransformer, features: PendingFeatures) -> PendingFeatures:
    """Follow with a fitted `QuantileTransformer`."""
    ranks = interpolate(
        features, [_ranks(column, step.references_) for column in step.quantiles_.T]
    )
    if step.output_distribution == "uniform":
        return ranks
    scores = np.linspace(ndtri(_TAIL), -ndtri(_TAIL), 2047)  # ONNX has no inverse of `ndtr`.
    return ranks.each(lambda x, _: _along(features.graph, x, [(ndtr(scores), scores)]))


def _ranks(values: NDArray, ranks: NDArray) -> Curve:
    """A tied value gets the middle of its ranks, so the curve has a narrow shelf there."""
    knots, first, counts = np.unique(values.astype(float), return_index=True, return_counts=True)
    low, high = ranks[first], ranks[first + counts - 1]
    middle = (low + high) / 2
    middle[-1], middle[0] = 1, 0
    gaps = np.diff(knots, prepend=-np.inf, append=np.inf)
    room = np.minimum(gaps[:-1], gaps[1:]) if len(knots) > 1 else np.abs(knots) + 1
    reach = np.minimum(_TIE * np.maximum(np.abs(knots), room), room / 4) * (counts > 1)
    shelves = knots[:, None] + reach[:, None] * [-1, -0.5, 0.5, 1]
    needed = (counts > 1)[:, None] | np.array([True, False, False, False])
    return shelves[needed], np.column_stack([low, middle, middle, high])[needed]


def _along(graph: Graph, x: str, curves: Sequence[Curve]) -> str:
    """Find each value's piece by bisection, which ONNX has no operator for."""
    depth = max(len(knots) for knots, _ in curves).bit_length()
    starts, heights, slopes = np.zeros((3, len(curves), 2**depth))
    starts[:] = np.inf
    for row, (knots, values) in enumerate(curves):
        # The first and last pieces are flat, and serve all values beyond the knots.
        starts[row, : len(knots) + 1] = np.r_[knots[0], knots]
        heights[row, : len(knots) + 1] = np.r_[values[0], values]
        runs = np.diff(knots)
        np.divide(np.diff(values), runs, out=slopes[row, 1 : len(knots)], where=runs > 0)
    start, height, slope = (graph.constant(t.ravel(), float) for t in (starts, heights, slopes))
    piece = graph.constant(np.arange(len(curves)) << depth, np.int64)
    for level in reversed(range(depth)):
        further = graph.add("Add", piece, graph.constant(2**level, np.int64))
        before = graph.add("Less", x, graph.add("Gather", start, further))
        piece = graph.add("Where", before, piece, further)
    run = graph.add("Sub", x, graph.add("Gather", start, piece))
    rise = graph.add("Mul", run, graph.add("Gather", slope, piece))
    return graph.add("Add", graph.add("Gather", height, piece), rise)
