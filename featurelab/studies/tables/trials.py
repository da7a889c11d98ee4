"""One selector, fitted on one fold's training rows and judged on the rest."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_X_y

from featurelab.base.cache.keys import hash_values, identity
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import resolve_groups
from featurelab.base.groups.splits import group_codes
from featurelab.classifiers import make_classifier
from featurelab.evaluation.folds import Fold, Folds, HeldOut
from featurelab.evaluation.held_out import check_held_out
from featurelab.selectors.problem import as_target
from featurelab.studies.folders import StudyFolder


@dataclass(frozen=True, eq=False)
class Trial:
    """The features that a selector kept, the seconds that it took, and what they then predicted."""

    support: NDArray[np.bool_]
    seconds: float
    held_out: HeldOut


class TableFolds:
    """A checked table, which may have gaps, on folds that keep groups and identical rows whole."""

    def __init__(
        self, X: Any, y: ArrayLike, groups: ArrayLike | None, cv: int, seeds: Iterable[int]
    ) -> None:
        try:
            matrix, target = check_X_y(
                X,
                as_target(y),
                "csr",
                dtype=[np.float32, np.float64],
                ensure_all_finite="allow-nan",
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        self._hashes = _row_hashes(matrix)
        n_rows, copies = len(target), pd.factorize(np.array(self._hashes))[0]
        # Rows link groups to sets of copies, and whatever is linked must stay together.
        ends = group_codes(resolve_groups(X, groups), n_rows), n_rows + copies
        links = sparse.coo_array((np.ones(n_rows), ends), (2 * n_rows,) * 2)
        joined = pd.factorize(connected_components(links, directed=False)[1][n_rows + copies])[0]
        self.n_copies = n_rows - copies.max() - 1
        self.folds = Folds.make(matrix, target, joined, cv, seeds)
        check_held_out(None, X, joined, self.folds.splits)
        self._has_gaps = np.isnan(matrix.data if sparse.issparse(matrix) else matrix).any()

    @cached_property
    def key(self) -> str:
        """A hash of the rows, labels and groups."""
        return identity(self._hashes, self.folds.y, self.folds.groups)

    def final_model(self, classifier: Any) -> Any:
        """Resolve the model that follows selection: by default a cubic SVM, or ridge regression."""
        if hasattr(classifier, "fit"):
            return clone(classifier)
        if classifier is None and self.folds.classes is None:
            return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 8)))
        return make_classifier(classifier or "cubic_svm")

    def fit_selector(self, selector: Any, fold: Fold | None = None) -> Pipeline:
        """Fit the filling of gaps, and then a selector unless it is None."""
        fill = SimpleImputer(strategy="median", keep_empty_features=True)
        steps = [("fill", fill if self._has_gaps else None), ("select", selector)]
        return self.folds.fit(Pipeline(steps), fold)


@dataclass(frozen=True, eq=False)
class TrialJob:
    """A selector, or None for all features, and the model that follows it in one fold."""

    table: TableFolds
    selector: Any
    model: Any
    fold: Fold

    def __call__(self) -> Trial:
        folds, start = self.table.folds, time.perf_counter()
        reduction = self.table.fit_selector(self.selector, self.fold)
        seconds, X = time.perf_counter() - start, reduction.transform(folds.X)
        reduced = folds.over(X.toarray() if sparse.issparse(X) else X)
        everything = np.ones(folds.X.shape[1], bool)
        support = everything if self.selector is None else reduction["select"].get_support()
        return Trial(support, seconds, reduced.fit_predict(self.model, self.fold))

    def score(self, trial: Trial) -> float:
        """Return this job's held-out accuracy, or R squared."""
        return replace(self.table.folds, folds=[self.fold]).gather([trial.held_out]).score


def run_trials(
    folder: StudyFolder, jobs: Sequence[TrialJob], title: str, n_jobs: int | None = None
) -> list[Trial]:
    """Run the trials that the folder doesn't hold yet."""
    names = [identity(job.table.key, job.selector, job.model, job.fold) for job in jobs]
    return folder.finish(Trial, list(zip(names, jobs, strict=True)), title, n_jobs)


def _row_hashes(X: Any) -> list[str]:
    if sparse.issparse(X):
        X = X.sorted_indices()
        rows = map(slice, X.indptr[:-1], X.indptr[1:])
        return [hash_values(X.indices[row], X.data[row]) for row in rows]
    return [hash_values(row + 0.0) for row in X]  # Adding zero makes -0.0 equal to 0.0.
