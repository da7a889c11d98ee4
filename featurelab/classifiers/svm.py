"""Support vector machines whose kernels and predictions are matrix products."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from featurelab.base.checks import check_choice, check_count, check_number, require
from featurelab.base.errors import InputError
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
    budget : float, default=None
        The most that `C` times the number of training rows may be. Use it on features that were
        fitted to these same rows, which look easier than new ones will.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    mean_, scale_ : ndarray of shape (n_features,)
        What is taken from each column, and what it is then divided by.
    support_vectors_ : ndarray of shape (n_vectors, n_features)
        Standardised training rows.
    n_support_ : ndarray of shape (n_classes,)
        How many of the vectors, which are sorted by class, each class has.
    dual_coef_ : ndarray of shape (n_vectors, n_classes)
        Each vector's weight for its own class, in the duel with each other class.
    intercept_ : ndarray of shape (n_classes, n_classes)
        Added to the margin of the row's class over the column's.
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
    budget: float | None = None

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to rows and their labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Dense features in any units, with no missing values.
        y : array-like of shape (n_samples,)
            The labels.
        groups : array-like of shape (n_samples,), default=None
            Calibration keeps each on one side of its folds.
        sample_weight : array-like of shape (n_samples,), default=None
            How many rows each counts as. It multiplies any `class_weight`.
        """
        return self.fit_shared(TrainingSet(X, y, groups, self.scaling, sample_weight))

    def _fit(self, data: TrainingSet) -> None:
        self.gamma_ = 1 / data.X.shape[1] if self.gamma is None else self.gamma
        check_choice("kernel", self.kernel, ("linear", "poly", "rbf"))
        check_count("degree", self.degree, 1)
        check_count("max_rows", self.max_rows, 2 * len(data.classes))
        check_number("gamma", self.gamma_, 1e-300, np.inf)
        check_number("C", self.C, 1e-300, np.inf)
        if self.budget is not None:
            check_number("budget", self.budget, 1e-300, np.inf)
        solutions = [self._solve(data, rows) for rows in self._parts(data)]
        *parts, intercepts = zip(*solutions, strict=True)
        rows, duals = map(np.concatenate, parts)
        order = np.argsort(data.codes[rows], kind="stable")
        self.support_vectors_ = data.standardized[rows[order]]
        self.n_support_ = np.bincount(data.codes[rows], minlength=len(data.classes))
        self.dual_coef_ = duals[order] / len(solutions)
        self.intercept_ = np.mean(intercepts, axis=0)
        # A linear SVM needs no vectors, unless so many classes make more duels than vectors.
        is_direct = self.kernel == "linear" and self.intercept_.size <= max(len(rows), 256)
        pulls = self._pulls(self.gamma_ * self.support_vectors_.T) if is_direct else None
        self.coef_ = None if pulls is None else _margins(pulls).reshape(len(pulls), -1)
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
        """Fit exactly on some rows. Return the vectors' rows, their weights, and intercepts."""
        Z, codes, n_classes = data.standardized[rows], data.codes[rows], len(data.classes)
        class_weights = data.class_weights(self.class_weight)
        require("class_weight", self.class_weight, class_weights.all(), "each class some weight")
        cost = min(self.C, (self.budget or np.inf) / len(rows))
        solver = SVC(kernel="precomputed", C=cost, class_weight=dict(enumerate(class_weights)))
        weights = None if data.weights is None else data.weights[rows]
        with config_context(assume_finite=True):
            solver.fit(self._kernel(Z, Z).astype(np.float64), codes, weights)

        is_rival = codes[solver.support_, None] != np.arange(n_classes)
        dual, intercept = np.zeros(is_rival.shape, "f4"), np.zeros((n_classes, n_classes), "f4")
        dual[is_rival] = np.abs(solver.dual_coef_).T.ravel()
        sign = -1 if n_classes == 2 else 1  # scikit-learn flips the sign for two classes.
        intercept[np.triu_indices(n_classes, 1)] = sign * solver.intercept_
        return rows[solver.support_], dual, intercept - intercept.T

    def _fit_temperature(self, data: TrainingSet) -> float:
        scores, tested = [], []
        for train, test in data.splits(self.cv):
            if len(test) and len(np.unique(data.codes[train])) == len(data.classes):
                labels = data.classes[data.codes[train]]
                weights = None if data.weights is None else data.weights[train]
                model = clone(self).set_params(calibrate=False)
                model.fit(data.X[train], labels, sample_weight=weights)
                scores.append(model._scores(model._prepare(data.X[test])))
                tested.append(test)
        if not scores:
            raise InputError(
                "Calibration found no fold that trains on every class. "
                "Give each class at least two groups, or use calibrate=False."
            )
        held_out, rows = np.vstack(scores, dtype=float), np.concatenate(tested)

        def loss(log_temperature: float) -> float:
            logs = log_softmax(held_out / np.exp(log_temperature), axis=1)
            return -logs[np.arange(len(rows)), data.codes[rows]] @ data.shares[rows]

        return float(np.exp(minimize_scalar(loss, bounds=(-3, 4), method="bounded").x))

    def _class_spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *self.n_support_.cumsum().tolist()])]

    def _pulls(self, kernel: NDArray) -> NDArray:
        """Return how hard each class's vectors pull each row from each other class."""
        pulls = np.empty((len(kernel), *self.intercept_.shape), kernel.dtype)
        for code, span in enumerate(self._class_spans()):
            pulls[:, code] = kernel[:, span] @ self.dual_coef_[span]
        return pulls

    def _offsets(self) -> NDArray:
        """Return the intercepts, with no class's duel against itself the closest."""
        return self.intercept_ + np.float32(1e30) * np.eye(len(self.intercept_), dtype=np.float32)

    def _scores(self, Z: NDArray) -> NDArray:
        scores, offsets = np.empty((len(Z), len(self.classes_))), self._offsets()
        width = max(len(self.support_vectors_), offsets.size)
        for rows in row_blocks(len(Z), width, fewest=min(256, 2**22 // offsets.size + 1)):
            if self.coef_ is None:
                margins = _margins(self._pulls(self._kernel(Z[rows], self.support_vectors_)))
            else:
                margins = (Z[rows] @ self.coef_).reshape(-1, *offsets.shape)
            scores[rows] = (margins + offsets).min(axis=2)
        return scores

    def _proba(self, X: NDArray) -> NDArray:
        return softmax(self._scores(X) / self.temperature_, axis=1)

    def onnx_output(self, features: Any) -> str:
        """Add the SVM to the graph of an export's `features`, and return its probabilities."""
        graph, offsets = features.graph, self._offsets()
        shape = graph.constant([0, *offsets.shape], np.int64)
        if self.coef_ is None:
            kernel, pulls = self._onnx_kernel(features), []
            for span in self._class_spans():
                ends = (graph.constant([n], np.int64) for n in (span.start, span.stop, 1))
                part = graph.add("Slice", kernel, *ends)
                pulls.append(graph.add("MatMul", part, graph.constant(self.dual_coef_[span])))
            x = graph.add("Reshape", graph.add("Concat", *pulls, axis=1), shape)
            x = graph.add("Sub", x, graph.add("Transpose", x, perm=[0, 2, 1]))
        else:
            x = graph.add("Reshape", features.dense(self.coef_, np.zeros(offsets.size)), shape)
        x = graph.add(
            "ReduceMin", graph.add("Add", x, graph.constant(offsets)), axes=[2], keepdims=0
        )
        return graph.add("Softmax", graph.add("Mul", x, graph.constant(1 / self.temperature_)))

    def _onnx_kernel(self, features: Any) -> str:
        graph, vectors, gamma = features.graph, self.support_vectors_, self.gamma_
        if self.kernel != "rbf":
            is_poly = self.kernel == "poly"
            kernel = base = features.dense(gamma * vectors.T, np.full(len(vectors), float(is_poly)))
            for _ in range(self.degree - 1 if is_poly else 0):
                kernel = graph.add("Mul", kernel, base)
            return kernel
        z = features.values()
        products = graph.dense(z, 2 * gamma * vectors.T, -gamma * np.square(vectors).sum(axis=1))
        norms = graph.add("Mul", graph.add("ReduceSumSquare", z, axes=[1]), graph.constant(gamma))
        return graph.add("Exp", graph.add("Sub", products, norms))


def _margins(pulls: NDArray) -> NDArray:
    return pulls - pulls.transpose(0, 2, 1)
