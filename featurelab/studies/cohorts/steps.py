"""The steps that put a patient's features on one scale."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab.base.checks import require

if TYPE_CHECKING:
    from featurelab.export.conversion.features import PendingFeatures

_ROUNDING = 1e-6  # Features are float32, so less variation than this, relatively, is none.


class TakesGaps(TransformerMixin, BaseEstimator):
    """A transformer of numbers, some of which may be NaN."""

    def _numbers(self, X: Any, reset: bool) -> NDArray[np.float64]:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def column_means(X: NDArray) -> NDArray[np.float64]:
    """Return the mean of each column's values, and 0 for a column of gaps."""
    return np.nansum(X, axis=0) / (~np.isnan(X)).sum(axis=0).clip(1)


def varies(deviation: NDArray, mean: NDArray) -> NDArray[np.bool_]:
    """Tell which columns differ between rows by more than rounding."""
    return deviation > _ROUNDING * np.abs(mean)


class BlockScaler(OneToOneFeatureMixin, TakesGaps):
    """Fill gaps with the mean, standardise, and give all the columns together one weight.

    Under one L2 penalty, a thousand image features would drown two covariates. Scaled as blocks,
    each kind has the same total variance however many columns it has.

    Parameters
    ----------
    weight : float, default=1.0
        The square root of the block's total variance.

    Attributes
    ----------
    mean_, factor_ : ndarray of shape (n_features,)
        The result is ``(X - mean_) * factor_``, and 0 in a gap.

    See Also
    --------
    SiteHarmoniser : Takes each site's own level out first.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.studies import BlockScaler
    >>> scaled = BlockScaler(weight=2).fit_transform(load_wine().data)
    >>> round(float(scaled.var(axis=0).sum()), 6)
    4.0
    """

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = weight

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's mean and deviation."""
        require("weight", self.weight, 0 < self.weight < np.inf, "a number above 0")
        X = self._numbers(X, reset=True)
        self.mean_ = column_means(X)
        deviation = self._centred(X).std(axis=0)
        deviation[~varies(deviation, self.mean_)] = 1
        self.factor_ = self.weight / np.sqrt(X.shape[1]) / deviation
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the scaled columns."""
        return self._centred(self._numbers(X, reset=False)) * self.factor_

    def _centred(self, X: NDArray) -> NDArray[np.float64]:
        centred = X - self.mean_
        centred[np.isnan(centred)] = 0
        return centred

    def onnx_features(self, features: "PendingFeatures") -> "PendingFeatures":
        """Do the same in an exported model."""
        return features.impute(self.mean_).rescale(self.mean_, self.factor_)


class KnownFeatures(TransformerMixin, BaseEstimator):
    """Stands in for an extractor whose work is done, so that many fits can share it.

    `features` is indexed by patient, as the frames that it is given are.
    """

    def __init__(self, features: pd.DataFrame) -> None:
        self.features = features

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn nothing."""
        return self

    def transform(self, X: pd.DataFrame) -> NDArray:
        """Return those patients' features."""
        return self.features.to_numpy()[self.features.index.get_indexer(X.index)]

    def __sklearn_clone__(self) -> Self:
        return self
