"""The training rows, the views of them that members share, and the members' base class."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_X_y, gen_batches
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError

ClassWeight = dict[Any, float] | str | None
Seed = int | np.random.RandomState | None

FLOATS = [np.float64, np.float32]
_BLOCK_CELLS = 2**21


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Cut rows into blocks, so that temporaries `width` wide stay small."""
    return list(gen_batches(n_rows, max(256, _BLOCK_CELLS // max(width, 1))))


def standardize(X: NDArray, mean: NDArray, scale: NDArray, dtype: Any = None) -> NDArray:
    """Centre in the precision of `X`, so that a large offset costs no digits, and then scale."""
    Z = np.empty(X.shape, dtype=dtype or X.dtype)
    np.subtract(X, mean.astype(X.dtype), out=Z, casting="same_kind")
    Z *= (1 / scale).astype(Z.dtype)
    return Z


class TrainingSet:
    """Validated rows and labels. Each costly view is made once, when a member first asks."""

    def __init__(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, scaling: str = "auto"
    ) -> None:
        check_choice("scaling", scaling, ("auto", "each", "shared"))
        self.given, self.groups, self.scaling = X, groups, scaling
        self.X, labels = check_X_y(X, y, dtype=FLOATS)
        check_classification_targets(labels)
        self.classes, self.codes = np.unique(labels, return_inverse=True)
        if len(self.classes) < 2:
            raise InputError(
                f"The training rows hold only one class, {self.classes.tolist()[0]!r}; "
                "a classifier needs examples of at least two."
            )

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        return self.X.mean(axis=0, dtype=np.float64)

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        """Each column's standard deviation or, if shared, their root mean square. Never zero."""
        blocks = (self.X[rows] - self.mean for rows in row_blocks(*self.X.shape))
        variance = sum(np.einsum("ij,ij->j", b, b) for b in blocks) / len(self.X)
        variance = np.where(np.ptp(self.X, axis=0) > 0, variance, 0.0)
        if self.scaling == "shared":
            variance[:] = variance.mean()
        return np.where(variance > 0, np.sqrt(variance), 1.0)

    @cached_property
    def standardized(self) -> NDArray[np.float32]:
        return standardize(self.X, self.mean, self.scale, np.float32)

    @cached_property
    def class_means(self) -> NDArray[np.float32]:
        """Of the standardised rows; shape (n_classes, n_features)."""
        members = np.equal.outer(np.arange(len(self.classes)), self.codes)
        return (members / members.sum(axis=1, keepdims=True)).astype("f4") @ self.standardized

    def residuals(self, rows: slice, columns: slice | NDArray = slice(None)) -> NDArray[np.float32]:
        """Return part of the standardised table, less its class means."""
        return self.standardized[rows, columns] - self.class_means[:, columns][self.codes[rows]]

    @cached_property
    def covariance(self) -> NDArray[np.float64]:
        """Within classes, of the standardised rows."""
        blocks = map(self.residuals, gen_batches(len(self.X), 8192))
        return sum((block.T @ block for block in blocks), np.float64(0)) / len(self.X)

    @cached_property
    def binned(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Quantile edges, (n_bins - 1, n_features), and how many of them each cell exceeds.

        An edge lies midway between two values, so rounding can't move tied rows across it.
        """
        n_rows, n_features = self.X.shape
        n_bins = int(np.clip(4096 // n_features, 32, 255))  # Narrow tables can afford more.
        edges = np.empty((n_bins - 1, n_features), dtype=np.float32)
        bins = np.empty(self.X.shape, dtype=np.float32, order="F")
        quantiles = np.arange(1, n_bins) * n_rows // n_bins
        for index in range(n_features):
            column = self.X[:, index].astype(np.float32)
            values, rank, counts = np.unique(column, return_inverse=True, return_counts=True)
            cuts = np.arange(n_bins - 1)
            if len(values) > n_bins:
                cuts = np.searchsorted(counts.cumsum(), quantiles)
            cuts = np.minimum(cuts, max(len(values) - 2, 0))
            low, high = values[cuts], values[np.minimum(cuts + 1, len(values) - 1)]
            middle = low / 2 + high / 2
            edges[:, index] = np.where(middle < high, middle, low)
            bins[:, index] = np.searchsorted(edges[:, index], values)[rank]
        return edges, bins

    def class_weights(self, class_weight: ClassWeight) -> NDArray[np.float64]:
        """Resolve None, "balanced" or a dict by label into one weight a class."""
        return compute_class_weight(class_weight, classes=self.classes, y=self.classes[self.codes])

    def row_weights(self, class_weight: ClassWeight) -> NDArray[np.float64] | None:
        """Return each row's class weight, or None, which is the solvers' faster path."""
        return None if class_weight is None else self.class_weights(class_weight)[self.codes]


class Member(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of the bank. The predicted class is always the most probable one.

    A subclass learns in `_fit`, and gives each class's share, up to a factor, in `_proba`.
    """

    scaling = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to rows `X` of shape (n_samples, n_features) and their labels `y`."""
        return self.fit_shared(TrainingSet(X, y, scaling=self.scaling))

    def fit_shared(self, data: TrainingSet) -> Self:
        """Fit, reusing whatever other members have already computed on `data`."""
        validate_data(self, data.given, skip_check_array=True)
        self.classes_ = data.classes
        self._fit(data)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=FLOATS, reset=False)
        blocks = (self._prepare(rows[block]) for block in row_blocks(*rows.shape))
        shares = np.vstack([self._proba(block) for block in blocks], dtype=float)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _prepare(self, X: NDArray) -> NDArray:
        return X.astype(np.float32, copy=False)

    @abstractmethod
    def _fit(self, data: TrainingSet) -> None: ...

    @abstractmethod
    def _proba(self, X: NDArray) -> NDArray: ...


class StandardizedMember(Member):
    """A member whose `_proba` gets rows standardised with `mean_` and `scale_`.

    It trains in float32, and predicts in the precision of its input.
    """

    def fit_shared(self, data: TrainingSet) -> Self:
        self.mean_, self.scale_ = data.mean, data.scale
        return super().fit_shared(data)

    def _prepare(self, X: NDArray) -> NDArray:
        return standardize(X, self.mean_, self.scale_)
