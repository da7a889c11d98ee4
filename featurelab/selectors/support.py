"""What the searches' selectors and the baselines share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab.selectors.objectives.base import MATRIX_RULES
from featurelab.selectors.problem import TrainingRows


class SupportSelector(SelectorMixin, BaseEstimator):
    """A supervised selector of dense or sparse columns, whose `fit` sets `support_`."""

    support_: NDArray[np.bool_]

    def _validate(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> TrainingRows:
        X, y = validate_data(self, X, y, ensure_min_samples=2, **MATRIX_RULES)
        return TrainingRows.of(X, y, groups)

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
