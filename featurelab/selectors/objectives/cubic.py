"""The held-out fit of a cubic kernel machine, for subsets small enough to spell its terms out."""

from dataclasses import dataclass
from itertools import pairwise
from math import comb

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from featurelab.base.checks import check_count, check_number
from featurelab.base.errors import InputError
from featurelab.base.jit import kernel
from featurelab.base.threads import thread_count
from featurelab.selectors.guides import kernel_elimination
from featurelab.selectors.objectives.base import FastObjective, Masks
from featurelab.selectors.problem import Problem
from featurelab.selectors.workers import map_threads

#: A row whose class leads by this much counts as 85% right.
_SOFTNESS = 0.25


@dataclass(repr=False, eq=False)
class CubicObjective(FastObjective):
    """The cross-validated fit of a ridge regression with the cubic SVM's kernel.

    It sees curves, and products of up to three features. For classes the score is a smoothed
    accuracy between 0 and 1, which weighs rare classes up, and for a quantity it is R². A subset
    may have at most 16 features, since the cost grows with the sixth power of its size.

    Parameters
    ----------
    alpha : float, default=3.0
        The ridge penalty, from 0.1.
    n_folds : int, default=4
        The folds. They keep groups whole.
    max_rows : int, default=3000
        A taller table is sampled down to this.
    clip : bool, default=True
        Whether to clip standard scores at 2.5.
    random_state : int, default=0
        Seeds the folds and the sampling.
    n_jobs : int, default=None
        Threads. None is one a core.

    Attributes
    ----------
    n_features_in_ : int
        The length of a mask.
    task_ : {"classification", "regression"}
        How the target was read.

    See Also
    --------
    KNNObjective : A non-linear objective for subsets of any size.

    References
    ----------
    .. [1] J. Suykens and J. Vandewalle, "Least squares support vector machine classifiers",
       Neural Processing Letters 9, 1999.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.selectors import CubicObjective
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> objective = CubicObjective().fit(X, X[:, 0] * X[:, 1] > 0)
    >>> objective([[1, 1, 0], [1, 0, 1]]) > 0.7
    array([ True, False])
    """

    alpha: float = 3.0
    n_folds: int = 4
    max_rows: int = 3000
    clip: bool = True
    random_state: int = 0
    n_jobs: int | None = None

    largest = 16

    def describe(self) -> str:
        """Name the objective."""
        return "cubic"

    def rank(self, problem: Problem, n_features: int) -> tuple[NDArray[np.intp], int]:
        """Rank by backward elimination under a kernel machine."""
        rng = np.random.default_rng(self.random_state)
        return kernel_elimination(problem, n_features, rng, thread_count(self.n_jobs)), 0

    def _prepare(self, problem: Problem) -> None:
        check_number("alpha", self.alpha, 0.1, np.inf)
        check_count("n_folds", self.n_folds, 2)
        check_count("max_rows", self.max_rows, 4)
        problem = problem.sample(self.max_rows, np.random.default_rng(self.random_state))
        tests = [test for _, test in problem.splits(self.n_folds, self.random_state)]
        self._problem = problem = problem.with_rows(np.concatenate(tests))
        self._folds = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, tests)]))]
        by_class, classes = problem.task == "classification", problem.classes
        weights: NDArray = problem.balanced_weights if by_class else problem.weights
        targets = classes == np.arange(classes.max() + 1)[:, None] if by_class else problem.targets
        self._roots = np.sqrt(weights / weights.mean()).astype(np.float32)
        self._targets = targets * self._roots

    def scores(self, masks: Masks) -> list[float]:
        if (size := masks.sum(axis=1).max()) > self.largest:
            raise InputError(
                f"A mask keeps {size} features, and CubicObjective scores at most {self.largest}. "
                "Use KNNObjective for larger subsets."
            )
        return map_threads(self._score, list(masks), self._threads)

    def _score(self, mask: Masks) -> float:
        Z, targets = self._problem.columns[mask], self._targets
        terms = np.empty((comb(len(Z) + 3, 3), Z.shape[1]), np.float32)
        _fill_terms(Z, self._roots, terms)
        grams = [terms[:, fold] @ terms[:, fold].T for fold in self._folds]
        products = [terms[:, fold] @ targets[:, fold].T for fold in self._folds]
        whole_gram, whole_product = sum(grams[1:], grams[0]), sum(products[1:], products[0])
        # The second term outweighs the rounding, which matters where the terms are collinear.
        whole_gram.flat[:: len(terms) + 1] += self.alpha + 1e-5 * whole_gram.diagonal()
        predicted = np.empty_like(targets)
        for fold, gram, product in zip(self._folds, grams, products, strict=True):
            system = np.subtract(whole_gram, gram, out=gram).T
            _, solved, failed = lapack.sposv(system, whole_product - product, 1, overwrite_a=1)
            predicted[:, fold] = 0 if failed else solved.T @ terms[:, fold]
        if self._problem.task == "regression":
            return float(1 - ((predicted - targets) ** 2).sum() / (targets**2).sum())
        return _smooth_accuracy(predicted, self._problem.classes, self._roots)


@kernel
def _fill_terms(Z: NDArray, roots: NDArray, terms: NDArray) -> None:
    """Write the products whose inner product is (1 + x.z / n_features) ** 3, times `roots`."""
    size, n_rows = Z.shape
    factors = np.ones((size + 1, n_rows), np.float32)
    for i in range(size):
        for row in range(n_rows):
            factors[i, row] = Z[i, row] / np.float32(np.sqrt(size))
    term = 0
    for i in range(size + 1):
        for j in range(i, size + 1):
            pair = factors[i] * factors[j] * roots
            for k in range(j, size + 1):
                orderings = 1 if i == k else 3 if i == j or j == k else 6
                scale, third, out = np.float32(np.sqrt(orderings)), factors[k], terms[term]
                for row in range(n_rows):
                    out[row] = scale * pair[row] * third[row]
                term += 1


@kernel
def _smooth_accuracy(predicted: NDArray, classes: NDArray, roots: NDArray) -> float:
    """Average how far each row's class leads, squashed. `predicted` is scaled by `roots`."""
    total = 0.0
    for row in range(len(classes)):
        rival = np.float32(-1e30)
        for other in range(len(predicted)):
            if other != classes[row]:
                rival = max(rival, predicted[other, row])
        lead = (predicted[classes[row], row] - rival) / roots[row]
        total += roots[row] ** 2 * lead / np.sqrt(lead * lead + _SOFTNESS**2)
    return 0.5 + total / len(classes) / 2
