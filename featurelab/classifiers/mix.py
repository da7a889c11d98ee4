"""The default for tables: a few unlike classifiers, averaged, on ranked columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.classifiers.networks import Logistic
from featurelab.classifiers.svm import KernelSVM
from featurelab.classifiers.training import ClassWeight, Member, Seed, TrainingSet
from featurelab.classifiers.trees import ExtraTrees

_KNOTS = 64
_FEW_CLASSES = 3
_MOST_TREE_CLASSES = 20  # With more, nearly every row needs a leaf of its own.
_MOST_LEAVES = 2000


@dataclass(eq=False, repr=False)
class RankedMix(Member):
    """The mean probabilities of a few unlike classifiers, on each value's rank in its column.

    Ranks take away skew, and the pull of an outlier such as -9999. A small table can't show which
    classifier suits it, so a heavily penalised logistic regression, a Gaussian SVM and extra trees
    are averaged. A larger one gets a cubic SVM and the trees, which are left out above 20 classes.

    Parameters
    ----------
    n_estimators : int, default=100
        How many extra trees vote.
    small_rows : int, default=1000
        A table is small if it has at most so many rows, and at most three classes.
    class_weight : dict or "balanced", default=None
        Each label's weight. "balanced" gives every class the same total.
    random_state : int, RandomState or None, default=0
        Draws the trees' splits.
    n_jobs : int, default=None
        Threads for the trees. None is every free core.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    curves_ : list of (values, ranks)
        For each column, up to 64 of its training values, and their ranks from 0 to 1. Other values
        are interpolated.
    estimators_ : list of classifier
        Fitted on the ranks.

    See Also
    --------
    KernelSVM : The usual choice for a network's features.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning
           63(1), 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from featurelab.classifiers import RankedMix
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> X[0] = -9999
    >>> model = RankedMix().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    n_estimators: int = 100
    small_rows: int = 1000
    class_weight: ClassWeight = None
    random_state: Seed = 0
    n_jobs: int | None = None

    def _fit(self, data: TrainingSet) -> None:
        check_count("n_estimators", self.n_estimators, 1)
        check_count("small_rows", self.small_rows, 0)
        (n_rows, n_features), n_classes = data.X.shape, len(data.classes)
        self.curves_ = [_rank_curve(column) for column in data.X.T]
        weights = data.row_weights(self.class_weight)
        if weights is not None:  # A class that weighs nothing must still have its column.
            weights = np.maximum(weights, 1e-9 * weights.max())
        ranked = TrainingSet(self._prepare(data.X), data.codes, sample_weight=weights)

        members: list[Member] = [KernelSVM(random_state=self.random_state)]
        if n_rows <= self.small_rows and n_classes <= _FEW_CLASSES:
            members = [Logistic(C=1.5 / n_features), KernelSVM("rbf")]
        if n_classes <= _MOST_TREE_CLASSES:
            least_rows = max(2, n_rows // _MOST_LEAVES)
            members.append(
                ExtraTrees(self.n_estimators, least_rows, self.random_state, self.n_jobs)
            )
        self.estimators_ = [member.fit_shared(ranked) for member in members]

    def _prepare(self, X: NDArray) -> NDArray:
        ranks = np.empty(X.shape[::-1], np.float32)
        for row, column, curve in zip(ranks, X.T, self.curves_, strict=True):
            row[:] = np.interp(column, *curve)
        return np.ascontiguousarray(ranks.T)

    def _proba(self, X: NDArray) -> NDArray:
        return np.sum([estimator.predict_proba(X) for estimator in self.estimators_], axis=0)


def _rank_curve(column: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return some of a column's values, and their ranks. Ties share the middle of theirs."""
    values, counts = np.unique(column, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(column)
    n_knots = min(_KNOTS, len(values))
    kept = np.arange(n_knots) * (len(values) - 1) // max(n_knots - 1, 1)
    return values[kept].astype(np.float64), ranks[kept]
