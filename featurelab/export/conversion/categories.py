"""Columns of categories, which may be text: their encoders and their imputer."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from featurelab.export.conversion.features import PendingFeatures, cast
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.conversion.stock import refusal


def as_number(
    name: str, step: Any, value: Any, inputs: ModelInputs, features: PendingFeatures, position: int
) -> float:
    """Return what the graph holds for one of a column's values: NaN, a number or a text's code."""
    if not isinstance(value, str):
        return np.nan if pd.isna(value) else float(value)
    if (column := inputs.table_column(features, position)) is None:
        raise refusal(name, step, "give it its text columns straight from the table")
    return inputs.code(column, value)


def encoded(
    name: str, step: Any, features: PendingFeatures, inputs: ModelInputs
) -> PendingFeatures:
    """Follow with an encoder whose result is a sum of one term for each column's category.

    The terms are read from the encoder's own answers, so dropped, rare and new categories
    come out as it has them.
    """
    bias = usual = _encode(step, 0, step.categories_[0][:1])[0]
    owners, numbers, terms = [], [], []
    for position, categories in enumerate(step.categories_):
        known = [as_number(name, step, value, inputs, features, position) for value in categories]
        try:
            new = _encode(step, position, [_new_value(categories)])[0]
        except ValueError:
            new = usual
            if (column := inputs.table_column(features, position)) is not None:
                inputs.allowed[column] = [number for number in known if not np.isnan(number)]
        owners += [position] * len(known)
        numbers += known
        terms.append(_encode(step, position, categories) - new)
        bias = bias + new - usual
    if not np.isfinite(matrix := np.vstack(terms)).all():
        raise refusal(name, step, "it gives NaN for a missing or new category; give those a number")
    gaps = np.isnan(numbers)
    # No category is infinite, so that value can stand for a gap, which equals nothing.
    fills = np.where(np.isin(np.arange(features.width), np.array(owners)[gaps]), np.inf, np.nan)
    wanted, graph = np.where(gaps, np.inf, numbers), features.graph

    def matches(x: str, kept: NDArray) -> str:
        return cast(graph, graph.add("Equal", x, graph.constant(wanted[kept], float)), np.float64)

    return features.impute(fills).take(owners).each(matches).project(matrix, bias)


def _new_value(categories: NDArray) -> str | float:
    known = [value for value in categories if not pd.isna(value)]
    if any(isinstance(value, str) for value in known):
        return max(known) + "?"
    return max(known, default=0) + 1


def _encode(step: Any, position: int, values: Any) -> NDArray:
    """Encode rows that have these values in one column, and the first category in the others."""
    columns = [np.repeat(categories[:1], len(values)) for categories in step.categories_]
    columns[position] = values
    kinds = [object if categories.dtype == object else None for categories in step.categories_]
    frame = pd.concat([pd.Series(c, dtype=k) for c, k in zip(columns, kinds, strict=True)], axis=1)
    with warnings.catch_warnings(action="ignore"):  # Of the columns' names, and of the new value.
        rows = step.transform(frame)
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=float)
