"""The columns between two steps of a pipeline, before any node computes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx.helper import np_dtype_to_tensor_dtype

from featurelab.base.graph import Graph
from featurelab.export.conversion.affine import Affine

# Given ascending columns, and for each whether a later step fills its gaps, return their tensor.
Source = Callable[[NDArray[np.intp], NDArray[np.bool_]], str]


@dataclass(frozen=True)
class PendingFeatures:
    """An affine map of some source's columns.

    Nodes are added only when `values` or `dense` is called. So neighbouring affine steps become
    one, and a column that no later step keeps is never asked of its source.

    Parameters
    ----------
    graph : Graph
    source : callable
        Adds the nodes that give some of the raw columns.
    dtype : float32 or float64
        The type of the source's tensors.
    affine : Affine
    """

    graph: Graph
    source: Source
    dtype: type
    affine: Affine

    @classmethod
    def of_source(cls, graph: Graph, source: Source, dtype: type, width: int) -> Self:
        """Return all of a source's columns. Asking twice for the same ones adds no nodes."""
        tensors: dict[tuple[bytes, bytes], str] = {}

        def once(columns: NDArray, filled: NDArray) -> str:
            if (key := (columns.tobytes(), filled.tobytes())) not in tensors:
                tensors[key] = source(columns, filled)
            return tensors[key]

        return cls(graph, once, dtype, Affine.of_columns(0, width))

    @classmethod
    def of_tensor(cls, graph: Graph, x: str, width: int) -> Self:
        """Return the columns of a float32 tensor."""
        return cls.of_source(
            graph, lambda kept, _: gather(graph, x, kept, width), np.float32, width
        )

    @classmethod
    def side_by_side(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the columns of several parts."""
        graph, dtype = parts[0].graph, parts[0].dtype
        if all(part.source == parts[0].source for part in parts):
            return replace(parts[0], affine=Affine.side_by_side([part.affine for part in parts]))
        dtype = dtype if all(part.dtype == dtype for part in parts) else np.float64
        starts = np.cumsum([0, *(part.width for part in parts)])

        def source(columns: NDArray, filled: NDArray) -> str:
            tensors = []
            for part, start in zip(parts, starts, strict=False):
                if (inside := (columns >= start) & (columns < start + part.width)).any():
                    tensors.append(part.take(columns[inside] - start).values(dtype, filled[inside]))
            return graph.add("Concat", *tensors, axis=1)

        return cls.of_source(graph, source, dtype, starts[-1])

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.affine.width

    def take(self, kept: ArrayLike) -> Self:
        """Keep some columns, given by position or by a mask."""
        return replace(self, affine=self.affine.take(kept))

    def impute(self, values: NDArray) -> Self:
        """Give each column's gaps its value."""
        return replace(self, affine=self.affine.impute(values))

    def rescale(self, centre: NDArray | float, factor: NDArray | float) -> Self:
        """Follow with ``(features - centre) * factor``."""
        return replace(self, affine=self.affine.rescale(centre, factor))

    def project(self, matrix: NDArray, bias: NDArray | float = 0.0) -> Self:
        """Follow with ``features @ matrix + bias``."""
        return replace(self, affine=self.affine.project(matrix, bias))

    def each(self, function: Callable[[str, NDArray], str], reads_gaps: bool = False) -> Self:
        """Follow with a function of each column alone.

        It gets a float64 tensor and the columns in it, and returns a tensor like it. Unless it
        `reads_gaps`, it must leave a gap as one.
        """

        def source(columns: NDArray, filled: NDArray) -> str:
            return function(self.take(columns).values(np.float64, filled | reads_gaps), columns)

        return self.of_source(self.graph, source, np.float64, self.width)

    def values(self, dtype: type = np.float32, filled: NDArray | bool = False) -> str:
        """Compute the features themselves. `filled` marks those whose gaps a later step fills."""
        graph, affine = self.graph, self.affine
        safe = ~np.isnan(affine.fill) | (filled if affine.matrix is None else False)
        raw, order = np.unique(affine.columns, return_inverse=True)
        x = self.source(raw, ~np.isin(raw, affine.columns[~safe]))
        x = gather(graph, x, order, len(raw))
        if not np.isnan(affine.fill).all():
            fill = graph.constant(affine.fill, self.dtype)
            x = graph.add("Where", graph.add("IsNaN", x), fill, x)
        if affine.shift.any():
            x = graph.add("Sub", x, graph.constant(affine.shift, self.dtype))
        if affine.matrix is None:
            if (affine.scale != 1).any():
                x = graph.add("Mul", x, graph.constant(affine.scale, self.dtype))
            return x if dtype == self.dtype else cast(graph, x, dtype)
        x = x if self.dtype == np.float32 else cast(graph, x, np.float32)
        x = graph.dense(x, affine.scale[:, None] * affine.matrix, affine.bias)
        return x if dtype == np.float32 else cast(graph, x, dtype)

    def dense(self, weights: NDArray, bias: NDArray) -> str:
        """Compute ``features @ weights + bias``, in one product where that is cheaper."""
        if self.affine.folds_into(weights.shape[1]):
            return self.project(weights, bias).values()
        return self.graph.dense(self.values(), weights, bias)


def gather(graph: Graph, x: str, columns: ArrayLike, width: int) -> str:
    """Take some of a tensor's `width` columns."""
    if np.array_equal(columns, np.arange(width)):
        return x
    return graph.add("Gather", x, graph.constant(columns, np.int64), axis=1)


def cast(graph: Graph, x: str, dtype: type) -> str:
    """Give a tensor another type."""
    return graph.add("Cast", x, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))
