"""A caller's array or data frame as the columns that a model's graph takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.export.metadata import Metadata


@dataclass(frozen=True, eq=False)
class NamedRows:
    """The graph's input as it was read from a table, each row's id, and notes on the reading."""

    values: NDArray[np.float64]
    ids: NDArray
    notes: list[str]


def read_rows(source: Any, metadata: Metadata, **reading: Any) -> NamedRows:
    """Read the graph's columns by name, from a file or a frame, as training read its table."""
    from featurelab.datasets.tables.encoding import TableEncoding
    from featurelab.datasets.tables.new_rows import read_features

    if not (names := metadata.column_names):
        raise InputError(
            "This model was fitted to a table without column names, so it can't find its columns "
            "in a file. Export it again with export_model(pipeline, path, data=table)."
        )
    is_text = np.isin(metadata.columns, list(metadata.texts))
    numbers, text = (np.array(names)[which].tolist() for which in (~is_text, is_text))
    encoding = TableEncoding.from_dict(metadata.encoding or {})
    rows = read_features(source, numbers, encoding, text=text, **reading)
    X = np.empty((len(rows.ids), len(names)))
    X[:, ~is_text] = rows.X
    for position in np.flatnonzero(is_text):
        cells, known = rows.text[names[position]], metadata.texts[metadata.columns[position]]
        X[:, position] = np.where(cells == "", np.nan, _codes(cells, known))
    return NamedRows(X, rows.ids, rows.notes)


def _codes(cells: NDArray, known: list[str]) -> list[int]:
    positions = {text: position for position, text in enumerate(known)}
    return [positions.get(cell, -1) for cell in cells]


class TableInput:
    """Rows to predict. A block is cut from them only when it is run, so none is copied whole."""

    def __init__(self, X: Any, metadata: Metadata) -> None:
        self._metadata, self._kept = metadata, np.arange(len(metadata.columns))
        if metadata.encoding and hasattr(X, "columns") and len(X):
            X = read_rows(X, metadata)
        self._ids = X.ids if isinstance(X, NamedRows) else None
        self._rows = X.values if isinstance(X, NamedRows) else self._as_matrix(X)

    def _as_matrix(self, X: Any) -> NDArray:
        metadata = self._metadata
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
            return self._as_numbers(X, width)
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
                    f"{self._row(start + row)} has {block[row, position]} in column "
                    f"{self._name(position)!r}; this model needs a finite number there."
                )
        for column, allowed in metadata.allowed.items():
            values = block[:, position := metadata.columns.index(column)]
            for row in np.flatnonzero(~np.isin(values, allowed) & ~np.isnan(values))[:1]:
                raise InputError(
                    f"{self._row(start + row)} has a new category in column "
                    f"{self._name(position)!r}; this model knows only "
                    f"{metadata.texts.get(column, allowed)}."
                )
        return block.astype(np.float64, copy=False)

    def _row(self, row: int) -> str:
        return f"Row {row}" if self._ids is None else f"The row {self._ids[row]!r}"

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
                table[:, position] = _codes(table[:, position], known)
            table[gaps] = np.nan
        return table.astype(np.float64)
