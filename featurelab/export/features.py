"""A classifier's input in a graph."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto

from featurelab.base.graph import Graph
from featurelab.export.affine import Affine


@dataclass
class PendingFeatures:
    """A classifier's input, not yet computed, so that it can be folded into the first layer.

    Parameters
    ----------
    graph : Graph
    raw : str
        The tensor that holds `affine.columns`.
    dtype : float32 or float64
        Its type. Results are float32.
    affine : Affine
    """

    graph: Graph
    raw: str
    dtype: DTypeLike
    affine: Affine

    def values(self) -> str:
        """Compute the features themselves."""
        return self._compute(self.affine)

    def dense(self, weights: NDArray, bias: NDArray) -> str:
        """Compute ``features @ weights + bias``, in one product where that is cheaper."""
        if self.affine.folds_into(weights.shape[1]):
            return self._compute(self.affine.project(weights, bias))
        return self.graph.dense(self.values(), weights, bias)

    def _compute(self, affine: Affine) -> str:
        graph, x = self.graph, self.raw
        if not np.isnan(affine.fill).all():
            fill = graph.constant(affine.fill, self.dtype)
            x = graph.add("Where", graph.add("IsNaN", x), fill, x)
        if affine.shift.any():
            x = graph.add("Sub", x, graph.constant(affine.shift, self.dtype))
        if affine.matrix is None and (affine.scale != 1).any():
            x = graph.add("Mul", x, graph.constant(affine.scale, self.dtype))
        if self.dtype != np.float32:
            x = graph.add("Cast", x, to=TensorProto.FLOAT)
        if affine.matrix is None:
            return x
        return graph.dense(x, affine.scale[:, None] * affine.matrix, affine.bias)
