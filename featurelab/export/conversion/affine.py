"""Selection, imputation, scaling and projection, composed into one map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag


@dataclass(frozen=True)
class Affine:
    """``((raw[:, columns], with NaN set to fill) - shift) * scale``, then ``@ matrix + bias``.

    The shift stays apart from the bias, so that it can be taken off before precision is lost.
    `fill` is NaN for a column that isn't imputed. Without a matrix the bias is zero.
    """

    columns: NDArray[np.intp]
    fill: NDArray
    shift: NDArray
    scale: NDArray
    matrix: NDArray | None
    bias: NDArray

    @classmethod
    def of_columns(cls, start: int, count: int) -> Self:
        """Return the map that passes on `count` raw columns."""
        zeros = np.zeros(count)
        return cls(np.arange(start, start + count), zeros + np.nan, zeros, zeros + 1, None, zeros)

    @classmethod
    def side_by_side(cls, parts: Sequence["Affine"]) -> Self:
        """Concatenate the results of several maps."""
        names = ("columns", "fill", "shift", "scale", "bias")
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        if all(part.matrix is None for part in parts):
            return cls(matrix=None, **joined)
        blocks = (np.eye(part.width) if part.matrix is None else part.matrix for part in parts)
        return cls(matrix=block_diag(*blocks), **joined)

    @property
    def width(self) -> int:
        """The number of results."""
        return len(self.bias)

    def take(self, kept: ArrayLike) -> Self:
        """Keep some results, and only the raw columns that they need."""
        results = np.arange(self.width)[np.asarray(kept)]
        inputs, matrix = results, None
        if self.matrix is not None:
            inputs = np.flatnonzero(self.matrix[:, results].any(axis=1))
            matrix = self.matrix[np.ix_(inputs, results)]
        per_column = (self.columns, self.fill, self.shift, self.scale)
        columns, fill, shift, scale = (values[inputs] for values in per_column)
        return type(self)(columns, fill, shift, scale, matrix, self.bias[results])

    def impute(self, values: NDArray) -> Self:
        """Give missing results these values. None can be missing after a projection."""
        if self.matrix is not None:
            return self
        raw = np.asarray(values, dtype=np.float64) / self.scale + self.shift
        return replace(self, fill=np.where(np.isnan(self.fill), raw, self.fill))

    def rescale(self, centre: NDArray | float, factor: NDArray | float) -> Self:
        """Follow with ``(results - centre) * factor``."""
        if self.matrix is None:
            return replace(self, shift=self.shift + centre / self.scale, scale=self.scale * factor)
        return replace(self, matrix=self.matrix * factor, bias=(self.bias - centre) * factor)

    def project(self, matrix: NDArray, bias: NDArray | float = 0.0) -> Self:
        """Follow with ``results @ matrix + bias``."""
        matrix = matrix.astype(np.float64)
        product = matrix if self.matrix is None else self.matrix @ matrix
        return replace(self, matrix=product, bias=self.bias @ matrix + bias)

    def folds_into(self, width: int) -> bool:
        """Tell whether one product with a following map of `width` results is cheaper than two."""
        inputs = len(self.columns)
        return self.matrix is None or inputs * width <= self.width * (inputs + width)
