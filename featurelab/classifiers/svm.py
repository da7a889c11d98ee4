"""Support vector machines whose kernels and predictions are matrix products."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from featurelab.base.checks import check_choice, check_count, check_number
from featurelab.base.errors import InputError
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers.training import (
    ClassWeight,
    Seed,
    StandardizedMember,
    TrainingSet,
    row_blocks,
)


@dataclass(eq=False, repr=False)
class KernelSVM(StandardizedMember):
    """A one-vs-one SVM on standardised features, solved by libsvm on a precomputed kernel.

    A class's score is its smallest margin against any other class, so a class that wins all its
    duels wins. The probabilities are the softmax of the scores over a temperature.

    Parameters
    ----------
    kernel : {"poly", "linear", "rbf"}, default="poly"
        (1 + gamma x.z) ** degree, gamma x.z, or exp(-gamma |x - z|^2).
    degree : int, default=3
        The power of the "poly" kernel.
    C : float, default=1.0
        The cost of a row inside the margin. Smaller is smoother.
    gamma : float, default=None
        The kernel's scale. None is one over the number of features.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    max_rows : int, default=8000
        The most rows that libsvm sees at once; its kernel takes 8 * max_rows ** 2 bytes. Taller
        data is dealt into equal parts, and the margins of the parts' SVMs are averaged.
    calibrate : bool, default=False
        Fit the temperature to out-of-fold scores. It never changes a predicted class.
    cv : int, splitter or (train, test) pairs, default=5
        The folds for calibration. They keep groups whole.
    random_state : int, RandomState or None, default=0
        Deals tall data into parts.
    scaling : {"auto", "each", "shared"}, default="auto"
        "each" divides each column by its own standard deviation. "shared" divides all by one
        number, which suits PCA's scores. "auto" is "each", unless `featurelab.fit` finds a PCA
        before the classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    mean_, scale_ : ndarray of shape (n_features,)
        What is taken from each column, and what it is then divided by.
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        Standardised training rows.
    dual_coef_ : ndarray of shape (n_vectors, n_pairs)
        Each vector's weight in each duel of two classes.
    intercept_ : ndarray of shape (n_pairs,)
        Added to each duel's margin.
    gamma_, temperature_ : float
        The kernel's scale, and the divisor of the scores.

    See Also
    --------
    make_classifier : Has the presets, from `linear_svm` to `gaussian_svm`.

    References
    ----------
    .. [1] C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", ACM
       Transactions on Intelligent Systems and Technology 2(3), 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.classifiers import KernelSVM
    >>> X, y = load_wine(return_X_y=True)
    >>> model = KernelSVM(kernel="rbf").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    kernel: str = "poly"
    degree: int = 3
    C: float = 1.0
    gamma: float | None = None
    class_weight: ClassWeight = None
    max_rows: int = 8000
    calibrate: bool = False
    cv: Any = 5
    random_state: Seed = 0
    scaling: str = "auto"

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to rows and labels. Calibration keeps each of `groups` on one side of its folds."""
        return self.fit_shared(TrainingSet(X, y, groups, self.scaling))

    def _fit(self, data: TrainingSet) -> None:
        self.gamma_ = 1 / data.X.shape[1] if self.gamma is None else self.gamma
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf"))
        check_count("degree", self.degree, 1)
        check_count("max_rows", self.max_rows, 2 * len(data.classes))
        check_number("gamma", self.gamma_, 1e-300, np.inf)
        solutions = [self._solve(data, rows) for rows in self._parts(data)]
        vectors, duals, intercepts = zip(*solutions, strict=True)
        self.support_vectors_ = np.vstack(vectors)
        self.dual_coef_ = np.vstack(duals) / len(solutions)
        self.intercept_ = np.mean(intercepts, axis=0)
        if self.kernel == "linear":
            self.coef_ = self.gamma_ * self.support_vectors_.T @ self.dual_coef_
        self.temperature_ = self._fit_temperature(data) if self.calibrate else 0.5

    def _kernel(self, A: NDArray, B: NDArray) -> NDArray:
        K = A @ B.T
        if self.kernel == "rbf":
            K -= np.einsum("ij,ij->i", A, A)[:, None] / 2
            K -= np.einsum("ij,ij->i", B, B) / 2
            K *= 2 * self.gamma_
            return np.exp(K, out=K)
        K *= self.gamma_
        if self.kernel == "poly":
            for row in range(0, len(K), 64):  # NumPy's `power` is far slower than multiplying.
                block = K[row : row + 64]
                block += 1
                base = block.copy()
                for _ in range(self.degree - 1):
                    block *= base
        return K

    def _parts(self, data: TrainingSet) -> list[NDArray[np.intp]]:
        """Deal each class's rows to parts of about `max_rows`. A rare class's rows repeat."""
        count, rng = -(-len(data.X) // self.max_rows), check_random_state(self.random_state)
        classes = (np.flatnonzero(data.codes == code) for code in range(len(data.classes)))
        dealt = np.concatenate([np.resize(rng.permutation(c), max(len(c), count)) for c in classes])
        return [np.sort(dealt[part::count]) for part in range(count)]

    def _solve(self, data: TrainingSet, rows: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Fit exactly on some rows. Return the support vectors, their weights and intercepts."""
        Z, codes = data.standardized[rows], data.codes[rows]
        weights = dict(enumerate(data.class_weights(self.class_weight)))
        solver = SVC(kernel="precomputed", C=self.C, class_weight=weights)
        with config_context(assume_finite=True):
            solver.fit(self._kernel(Z, Z).astype(np.float64), codes)

        owner = codes[solver.support_]
        pairs = list(combinations(range(len(data.classes)), 2))
        dual = np.zeros((len(owner), len(pairs)), dtype=np.float32)
        for pair, (first, second) in enumerate(pairs):
            dual[owner == first, pair] = solver.dual_coef_[second - 1, owner == first]
            dual[owner == second, pair] = solver.dual_coef_[first, owner == second]
        sign = -1 if len(pairs) == 1 else 1  # scikit-learn flips the sign for two classes.
        return Z[solver.support_], sign * dual, sign * solver.intercept_.astype(np.float32)

    def _fit_temperature(self, data: TrainingSet) -> float:
        scores, truth = [], []
        for train, test in make_splits(self.cv, data.codes, data.groups):
            if len(np.unique(data.codes[train])) == len(data.classes):
                labels = data.classes[data.codes[train]]
                model = clone(self).set_params(calibrate=False).fit(data.X[train], labels)
                scores.append(model._scores(model._prepare(data.X[test])))
                truth.append(data.codes[test])
        if not scores:
            raise InputError(
                "Calibration found no fold that trains on every class. "
                "Give each class at least two groups, or use calibrate=False."
            )
        held_out, codes = np.vstack(scores, dtype=float), np.concatenate(truth)

        def loss(log_temperature: float) -> float:
            logs = log_softmax(held_out / np.exp(log_temperature), axis=1)
            return -logs[np.arange(len(codes)), codes].mean()

        return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), method="bounded").x))

    def _scores(self, Z: NDArray) -> NDArray:
        if self.kernel == "linear":
            margins = Z @ self.coef_
        else:
            blocks = row_blocks(len(Z), len(self.support_vectors_))
            margins = np.vstack(
                [self._kernel(Z[rows], self.support_vectors_) @ self.dual_coef_ for rows in blocks]
            )
        pairs, signs = duels(len(self.classes_))
        return ((margins + self.intercept_)[:, pairs] * signs).min(axis=2)

    def _proba(self, X: NDArray) -> NDArray:
        return softmax(self._scores(X).astype(np.float64) / self.temperature_, axis=1)


def duels(n_classes: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return each class's one-vs-one pairs, and the sign of a margin that favours the class.

    Both have shape (n_classes, n_classes - 1).
    """
    first, second = np.triu_indices(n_classes, 1)
    code = np.arange(n_classes)[:, None]
    pairs = np.nonzero((first == code) | (second == code))[1].reshape(n_classes, -1)
    return pairs, np.where(first[pairs] == code, 1, -1).astype(np.float32)
