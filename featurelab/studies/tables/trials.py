"""One selector, fitted on one fold's training rows and judged on the rest."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_X_y, column_or_1d

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.groups.fitting import resolve_groups
from featurelab.base.groups.splits import group_codes
from featurelab.base.tasks import decide_task
from featurelab.classifiers import make_classifier
from featurelab.datasets.tables.copies import copy_codes
from featurelab.datasets.tables.loading import Table
from featurelab.evaluation.folds import Fold, Folds, HeldOut
from featurelab.evaluation.held_out import check_held_out
from featurelab.selectors import SearchSelector
from featurelab.studies.folders import StudyFolder
from featurelab.studies.models import RIDGE, ridge

_MAX_DENSE_CELLS = 2**29

#: A loaded table, (X, y) or (X, y, groups).
AnyTable = Table | tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class SearchRecord:
    """A search's objective, and its best score there after each number of subsets scored."""

    objective: str
    evaluations: NDArray
    best_scores: NDArray
    n_evaluations: int


@dataclass(frozen=True, eq=False)
class Trial:
    """The features that a selector kept, the seconds that it took, and what they then predicted."""

    support: NDArray[np.bool_]
    seconds: float
    held_out: HeldOut
    search: SearchRecord | None = None


class TableFolds:
    """A checked table, which may have gaps, on folds that keep groups and copied rows whole."""

    def __init__(self, given: AnyTable, cv: Any, seeds: Iterable[int], task: str = "auto") -> None:
        self.table = table = _as_table(given, task)
        try:
            dtypes = [np.float32, np.float64]
            X, _ = check_X_y(
                table.X, table.target, "csr", dtype=dtypes, ensure_all_finite="allow-nan"
            )
        except ValueError as error:
            raise InputError(str(error)) from None
        n_rows, copies = X.shape[0], copy_codes(X, table.target)
        groups = resolve_groups(table.X, table.groups)
        # Rows link groups to sets of copies, and whatever is linked must stay together.
        ends = group_codes(groups, n_rows), n_rows + copies
        links = sparse.coo_array((np.ones(n_rows), ends), (2 * n_rows,) * 2)
        joined = pd.factorize(connected_components(links, directed=False)[1][n_rows + copies])[0]
        self.n_copies, self.has_groups = n_rows - copies.max() - 1, groups is not None
        self.folds = Folds.make(X, table.target, joined, cv, seeds, table.task)
        check_held_out(None, table.X, joined, self.folds.splits)
        self._has_gaps = np.isnan(X.data if sparse.issparse(X) else X).any()

    @cached_property
    def key(self) -> str:
        """A hash of the rows, labels, groups and task."""
        X = self.folds.X
        cells = [X.shape, X.data, X.indices, X.indptr] if sparse.issparse(X) else X
        return identity(cells, self.folds.y, self.folds.groups, self.folds.task)

    @property
    def fits_dense(self) -> bool:
        """Whether a classifier can be given all the features."""
        return not sparse.issparse(self.folds.X) or np.prod(self.folds.X.shape) <= _MAX_DENSE_CELLS

    def final_model(self, classifier: Any, default: str) -> Any:
        """Resolve what follows selection: an estimator, a classifier's name, or None."""
        if hasattr(classifier, "fit"):
            return clone(classifier)
        if self.folds.classes is not None:
            return make_classifier(classifier or default)
        if classifier not in (None, RIDGE):
            raise InputError(
                f"The target is a quantity, which the classifier {classifier!r} can't predict. "
                "Leave it out, or add --task classification if the numbers are codes for classes."
            )
        return ridge()

    def for_columns(self, selector: Any) -> Any:
        """Copy a selector, with the columns that it must `include` by number instead of by name."""
        selector, names = clone(selector), self.table.feature_names.tolist()
        wanted = selector.get_params(deep=False).get("include")
        if wanted is None or not all(isinstance(name, str) for name in np.ravel(wanted)):
            return selector
        numbers = []
        for name in np.ravel(wanted).tolist():
            # A column of categories has become features such as "sex=M".
            found = [i for i, known in enumerate(names) if name in (known, known.partition("=")[0])]
            if not found:
                check_choice("column", name, names)
            numbers += found
        return selector.set_params(include=numbers)

    def fit_selector(self, selector: Any, fold: Fold | None = None) -> Pipeline:
        """Fit the filling of gaps, and then a selector unless it is None."""
        return self.folds.fit(self.filling(selector), fold)

    def filling(self, selector: Any) -> Pipeline:
        """Put the filling of gaps, if there are any, before a selector."""
        return Pipeline([("fill", median_fill() if self._has_gaps else None), ("select", selector)])

    def reduced(self, reduction: Pipeline) -> Folds:
        """Return the folds over the dense columns that a fitted reduction gives."""
        return self.folds.over(_dense(reduction.transform(self.folds.X)))

    def pipeline(self, selector: Any, model: Any) -> Pipeline:
        """Return all that a trial fits, as one estimator."""
        rest = [("dense", FunctionTransformer(_dense)), ("model", model)]
        return Pipeline([*self.filling(selector).steps, *rest])


def _dense(X: Any) -> NDArray:
    return X.toarray() if sparse.issparse(X) else X


def median_fill() -> SimpleImputer:
    """Return the step that fills each gap with its column's median on the training rows."""
    return SimpleImputer(strategy="median", keep_empty_features=True)


@dataclass(frozen=True, eq=False)
class TrialJob:
    """A selector, or None for all features, and the model that follows it in one fold."""

    table: TableFolds
    selector: Any
    model: Any
    fold: Fold

    def __call__(self) -> Trial:
        start = time.perf_counter()
        reduction = self.table.fit_selector(self.selector, self.fold)
        seconds, fitted, search = time.perf_counter() - start, reduction["select"], None
        held_out = self.table.reduced(reduction).fit_predict(self.model, self.fold)
        if fitted is None:
            return Trial(np.ones(self.table.folds.X.shape[1], bool), seconds, held_out)
        if isinstance(fitted, SearchSelector):
            curve = fitted.history_["evaluations"], fitted.history_["best_score"]
            search = SearchRecord(fitted.objective_, *curve, fitted.n_evaluations_)
        return Trial(fitted.get_support(), seconds, held_out, search)

    def score(self, trial: Trial) -> float:
        """Return this job's held-out accuracy, or R squared."""
        return replace(self.table.folds, folds=[self.fold]).gather([trial.held_out]).score


def run_trials(
    folder: StudyFolder,
    jobs: Sequence[TrialJob],
    title: str,
    n_jobs: int | None = None,
    forks: int = 1,
) -> list[Trial]:
    """Run the trials that the folder doesn't hold yet."""
    names = [identity(job.table.key, job.selector, job.model, job.fold) for job in jobs]
    return folder.finish(Trial, list(zip(names, jobs, strict=True)), title, n_jobs, forks)


def _as_table(given: AnyTable, task: str) -> Table:
    if isinstance(given, Table):
        return given if task == "auto" else replace(given, task=task)  # type: ignore[arg-type]
    if not isinstance(given, tuple | list) or len(given) not in (2, 3) or np.ndim(given[0]) != 2:
        raise InputError(
            f"The table is a {type(given).__name__}; give what load_table returns, (X, y) or "
            "(X, y, groups), where X has a row for each sample."
        )
    X, y, *rest = given
    names = getattr(X, "columns", [f"x{column}" for column in range(np.shape(X)[1])])
    target = np.asarray(pd.Series(column_or_1d(y)).infer_objects())
    groups = np.asarray(rest[0]) if rest and rest[0] is not None else None
    return Table(
        X, target, groups, np.array(list(map(str, names)), object), [], decide_task(y, task)
    )
