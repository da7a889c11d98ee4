"""The training rows, the views of them that members share, and the members' base class."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_X_y
from sklearn.utils._param_validation import InvalidParameterError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from featurelab.base.checks import check_choice, require
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import Split, check_weights, make_splits
from featurelab.classifiers.bins import bin_edges, bin_numbers

ClassWeight = dict[Any, float] | str | None
Seed = int | np.random.RandomState | None

FLOATS = [np.float64, np.float32]
_BLOCK_CELLS = 2**21
_SMALL_CELLS = 2**14


def row_blocks(n_rows: int, width: int, fewest: int = 256) -> list[slice]:
    """Cut rows into blocks, so that temporaries `width` wide stay small."""
    size = max(fewest, _BLOCK_CELLS // max(width, 1))
    return [slice(start, start + size) for start in range(0, n_rows, size)]


@contextmanager
def _as_input_error() -> Iterator[None]:
    """scikit-learn's checks of data refuse a user's mistake with a plain ValueError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def standardize(X: NDArray, mean: NDArray, scale: NDArray, dtype: Any = None) -> NDArray:
    """Centre in the precision of `X`, so that a large offset costs no digits, and then scale."""
    Z = np.empty(X.shape, dtype=dtype or X.dtype)
    np.subtract(X, mean.astype(X.dtype), out=Z, casting="same_kind")
    Z *= (1 / scale).astype(Z.dtype)
    return Z


class TrainingSet:
    """Validated rows and labels. Each costly view is made once, when a member first asks.

    Rows that weigh nothing are left out. `weights` is None where all rows count alike.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        scaling: str = "auto",
        sample_weight: ArrayLike | None = None,
    ) -> None:
        check_choice("scaling", scaling, ("auto", "each", "shared"))
        self.given, self.scaling = X, scaling
        with _as_input_error():
            self.X, labels = check_X_y(X, y, dtype=FLOATS)
            check_classification_targets(labels)
        self._labels, self._groups, self.weights = labels, groups, None
        self._kept = np.ones(len(labels), bool)
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(labels))
            self._kept = kept = weights > 0
            self.X, labels, self.weights = self.X[kept], labels[kept], weights[kept]
        self.classes, self.codes = np.unique(labels, return_inverse=True)
        if len(self.classes) < 2:
            raise InputError(
                f"The training rows hold only one class, {self.classes.tolist()[0]!r}; "
                "a classifier needs examples of at least two."
            )

    @property
    def is_small(self) -> bool:
        """Whether starting threads would take longer than they save."""
        return self.X.size <= _SMALL_CELLS

    def splits(self, cv: Any) -> list[Split]:
        """Return folds that keep groups whole. `cv` speaks of the rows as they were given."""
        place = self._kept.cumsum() - 1
        return [
            (place[train[self._kept[train]]], place[test[self._kept[test]]])
            for train, test in make_splits(cv, self._labels, self._groups)
        ]

    @cached_property
    def shares(self) -> NDArray[np.float64]:
        """Each row's share of all the weight."""
        weights = np.ones(len(self.X)) if self.weights is None else self.weights
        return weights / weights.sum()

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        if self.weights is None:
            return self.X.mean(axis=0, dtype=np.float64)
        return np.sum([self.shares[rows] @ self.X[rows] for rows in row_blocks(*self.X.shape)], 0)

    @cached_property
    def scale(self) -> NDArray[np.float64]:
        """Each column's standard deviation or, if shared, their root mean square. Never zero."""
        variance = np.zeros(self.X.shape[1])
        for rows in row_blocks(*self.X.shape):
            centred = self.X[rows] - self.mean
            variance += self.shares[rows] @ np.square(centred, out=centred)
        variance[np.ptp(self.X, axis=0) == 0] = 0
        if self.scaling == "shared":
            variance[:] = variance.mean()
        return np.where(variance > 0, np.sqrt(variance), 1.0)

    @cached_property
    def standardized(self) -> NDArray[np.float32]:
        return standardize(self.X, self.mean, self.scale, np.float32)

    @cached_property
    def class_means(self) -> NDArray[np.float32]:
        """Of the standardised rows; shape (n_classes, n_features)."""
        members = np.equal.outer(np.arange(len(self.classes)), self.codes) * self.shares
        return (members / members.sum(axis=1, keepdims=True)).astype("f4") @ self.standardized

    def residuals(self, rows: slice, columns: slice | NDArray = slice(None)) -> NDArray[np.float32]:
        """Return standardised cells, less their class means, times the root of `shares`."""
        centred = self.standardized[rows, columns] - self.class_means[:, columns][self.codes[rows]]
        centred *= np.sqrt(self.shares[rows, None], dtype=np.float32)
        return centred

    @cached_property
    def covariance(self) -> NDArray[np.float64]:
        """Within classes, of the standardised rows."""
        total = np.zeros((self.X.shape[1],) * 2)
        for block in map(self.residuals, row_blocks(len(self.X), len(total), fewest=8192)):
            total += block.T @ block
        return total

    @cached_property
    def binned(self) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        """Quantile edges, (n_bins - 1, n_features), and each cell's bin, (n_features, n_rows)."""
        edges = bin_edges(self.X)
        return edges, np.ascontiguousarray(bin_numbers(self.X, edges).T)

    def class_weights(self, class_weight: ClassWeight) -> NDArray[np.float64]:
        """Resolve None, "balanced" or a dict by label into one weight a class."""
        if class_weight is None:
            return np.ones(len(self.classes))
        if class_weight == "balanced":
            return 1 / (len(self.classes) * np.bincount(self.codes, self.shares))
        require(
            "class_weight", class_weight, isinstance(class_weight, dict), '"balanced" or a dict'
        )
        with _as_input_error():
            weights = compute_class_weight(class_weight, classes=self.classes, y=self.classes)
        usable = np.isfinite(weights).all() and weights.min() >= 0 and weights.any()
        require("class_weight", class_weight, usable, "weights from 0, and some above it")
        return weights

    def row_weights(self, class_weight: ClassWeight) -> NDArray[np.float64] | None:
        """Return each row's weight times its class's, or None, the solvers' faster path."""
        if class_weight is None:
            return self.weights
        weights = self.class_weights(class_weight)[self.codes]
        return weights if self.weights is None else weights * self.weights

    def each_weight(self, class_weight: ClassWeight) -> NDArray[np.float64]:
        """Return `row_weights`, with ones in place of None."""
        weights = self.row_weights(class_weight)
        return np.ones(len(self.X)) if weights is None else np.ascontiguousarray(weights, float)


class Member(ClassifierMixin, BaseEstimator, ABC):
    """A classifier of the bank. The predicted class is always the most probable one.

    A subclass learns in `_fit`, and gives each class's share, up to a factor, in `_proba`.
    """

    scaling = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows and their labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense features in any units, with no missing values.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each counts as. It multiplies any `class_weight`.
        """
        return self.fit_shared(TrainingSet(X, y, None, self.scaling, sample_weight))

    def fit_shared(self, data: TrainingSet) -> Self:
        """Fit, reusing whatever other members have already computed on `data`."""
        validate_data(self, data.given, skip_check_array=True)
        seed = getattr(self, "random_state", None)
        usable = isinstance(seed, np.random.RandomState | None)
        usable = usable or (isinstance(seed, int | np.integer) and 0 <= int(seed) < 2**32)
        require("random_state", seed, usable, "a whole number from 0, or None")
        self.classes_ = data.classes
        try:
            self._fit(data)
        except InvalidParameterError as error:
            raise InputError(str(error)) from error
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return probabilities of shape (n_samples, n_classes), in the order of `classes_`."""
        rows = self._checked(X)
        blocks = (self._prepare(rows[block]) for block in row_blocks(*rows.shape))
        shares = np.vstack([self._proba(block) for block in blocks], dtype=float)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _checked(self, X: Any) -> NDArray:
        # scikit-learn's checks take far longer than one row's prediction, so plain cases skip them.
        if type(X) is np.ndarray and X.dtype in FLOATS and not hasattr(self, "feature_names_in_"):
            width = getattr(self, "n_features_in_", None)
            if X.shape[1:] == (width,) and len(X) and np.isfinite([X.min(), X.max()]).all():
                return X
        check_is_fitted(self)
        with _as_input_error():
            return validate_data(self, X, dtype=FLOATS, reset=False)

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
