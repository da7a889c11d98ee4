"""A caller's array or data frame as the columns that a model's graph takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.export.metadata import Metadata


class TableInput:
    """Rows to predict. A block is cut from them only when it is run, so none is copied whole."""

    def __init__(self, X: Any, metadata: Metadata) -> None:
        self._metadata = metadata
        self._kept = np.arange(len(metadata.columns))
        names, width = metadata.column_names, metadata.n_features
        if names and hasattr(X, "columns"):
            if absent := [name for name in names if name not in X.columns]:
                raise InputError(
                    f"The table lacks {len(absent)} of the model's columns, such as {absent[0]!r}; "
                    "give it the columns that the model was fitted to."
                )
            X, width = X[names], len(names)
        elif hasattr(X, "tocsr") and X.shape[1] == width:
            X, width = X.tocsr()[:, metadata.columns].toarray(), len(self._kept)
        else:
            self._kept = np.array(metadata.columns, dtype=np.intp)
        try:
            self._rows = self._as_numbers(X, width)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"This model takes a table of numbers, but: {error}.") from None

    def __len__(self) -> int:
        return len(self._rows)

    def block(self, start: int, count: int) -> NDArray[np.float64]:
        """Return some rows of the graph's input, having checked their values."""
        metadata, block = self._metadata, self._rows[start : start + count].take(self._kept, axis=1)
        if not np.isfinite(block).all():
            fills = np.isin(metadata.columns, metadata.imputed)
            unusable = np.isinf(block) | (np.isnan(block) & ~fills)
            for row, position in np.argwhere(unusable)[:1]:
                raise InputError(
                    f"Row {start + row} has {block[row, position]} in column "
                    f"{self._name(position)!r}; this model needs a finite number there."
                )
        for column, allowed in metadata.allowed.items():
            values = block[:, position := metadata.columns.index(column)]
            for row in np.flatnonzero(~np.isin(values, allowed) & ~np.isnan(values))[:1]:
                raise InputError(
                    f"Row {start + row} has a new category in column {self._name(position)!r}; "
                    f"this model knows only {metadata.texts.get(column, allowed)}."
                )
        return block.astype(np.float64, copy=False)

    def _name(self, position: int) -> str | int:
        return (self._metadata.column_names or self._metadata.columns)[position]

    def _as_numbers(self, X: Any, width: int) -> NDArray:
        texts = self._metadata.texts
        table = np.asarray(X, dtype=object if texts else None)
        if table.ndim == 1 and table.size:
            table.astype(np.float64)  # A list of files should hear that it is no table.
        if table.shape[1:] != (width,):
            raise InputError(f"X has shape {table.shape}; this model takes (rows, {width}).")
        if table.dtype.kind == "f":
            return table
        table, self._kept = table.take(self._kept, axis=1), np.arange(len(self._kept))
        if table.dtype.kind == "O":
            import pandas as pd  # Only its missing values need it, and it is slow to import.

            gaps = pd.isna(table)
            for column, known in texts.items():
                position = self._metadata.columns.index(column)
                table[:, position] = pd.Index(known).get_indexer(table[:, position])
            table[gaps] = np.nan
        return table.astype(np.float64)
