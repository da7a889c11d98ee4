"""What the searches' selectors and the baselines share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab.base.checks import check_choice, require
from featurelab.base.errors import InputError
from featurelab.base.groups.origins import carry
from featurelab.selectors.rows import MATRIX_RULES, TrainingRows


class SupportSelector(SelectorMixin, BaseEstimator):
    """A supervised selector of dense or sparse columns, whose `fit` sets `support_`."""

    include: Any
    max_features: Any
    task: str
    support_: NDArray[np.bool_]

    def transform(self, X: Any) -> Any:
        """Keep the selected columns of `X`, which has the columns that `fit` saw."""
        return carry(super().transform(X), X)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each column of `X`: whether it is `kept`, and whether `included`."""
        columns = {"kept": self.get_support(), "included": self.included_}
        return pd.DataFrame(columns, pd.Index(column_names(self), name="feature"))

    def _validate(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, weights: Any = None
    ) -> TrainingRows:
        with as_input_error():
            matrix, _ = validate_data(self, X, y, ensure_min_samples=2, **MATRIX_RULES)
        rows = TrainingRows.of(matrix, y, groups, self.task, weights)
        self.task_, self.included_ = rows.task, self._columns("include", self.include)
        count, room = self.included_.sum(), min(self.max_features or np.inf, self.n_features_in_)
        if count >= room:
            raise InputError(
                f"include has {count} column(s), and at most {room} can be kept, which leaves "
                "none to select. Include fewer, or raise max_features."
            )
        return replace(rows, forced=np.flatnonzero(self.included_))

    def _columns(self, name: str, given: Any) -> NDArray[np.bool_]:
        """Turn columns' names, their numbers or a mask into a mask."""
        width = self.n_features_in_
        listed: list[Any] = [] if given is None else [given] if np.isscalar(given) else list(given)
        if listed and all(isinstance(item, bool | np.bool_) for item in listed):
            require(f"The length of {name}", len(listed), len(listed) == width, f"{width} values")
            return np.array(listed)
        mask, names = np.zeros(width, bool), column_names(self)
        for item in listed:
            if isinstance(item, str) and hasattr(self, "feature_names_in_"):
                check_choice("column", item, names.tolist())
                mask |= names == item
            else:
                valid = isinstance(item, Integral) and -width <= int(item) < width
                wanted = f"a column's number, from 0 to {width - 1}, or X as a frame with names"
                require(f"An item of {name}", item, valid, wanted)
                mask[item] = True
        return mask

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def column_names(selector: Any) -> NDArray:
    """Return the names of the columns that a selector was fitted on, or scikit-learn's x0, x1..."""
    if hasattr(selector, "feature_names_in_"):
        return selector.feature_names_in_
    return np.array([f"x{column}" for column in range(selector.n_features_in_)], dtype=object)


def generator(random_state: Any) -> np.random.Generator:
    """Return a source of random numbers from a seed, None, or either of NumPy's own kinds."""
    with as_input_error():
        legacy = isinstance(random_state, np.random.RandomState)
        return np.random.default_rng(random_state.randint(2**31) if legacy else random_state)


@contextmanager
def as_input_error() -> Iterator[None]:
    """Turn scikit-learn's or NumPy's refusal of an argument into an `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
