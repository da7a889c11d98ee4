"""One selector, fitted on one fold's training rows and judged on the rest."""

import inspect
import time
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_X_y

from featurelab.base.cache.keys import hash_values
from featurelab.base.groups.fitting import fit
from featurelab.base.groups.splits import Split, group_codes, is_regression, make_splits
from featurelab.classifiers import make_classifier
from featurelab.evaluation.validation import check_splits, find_classes
from featurelab.selectors.problem import as_target


@dataclass(frozen=True, eq=False)
class Sample:
    """A checked table, in which identical rows share a group. `classes` is None for a quantity."""

    X: Any
    y: NDArray
    groups: NDArray[np.intp]
    classes: NDArray | None
    n_copies: int
    has_gaps: bool
    fingerprint: str

    @classmethod
    def of(cls, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Check a table, which may have missing values."""
        target = as_target(y)
        classes = None if is_regression(target) else find_classes(target)
        matrix, target = check_X_y(
            X, target, "csr", dtype=[np.float32, np.float64], ensure_all_finite="allow-nan"
        )
        hashes = _row_hashes(matrix)
        n_rows, copies = len(target), pd.factorize(np.array(hashes))[0]
        # Rows link groups to sets of copies, and whatever is linked must stay together.
        links = sparse.coo_array(
            (np.ones(n_rows), (group_codes(groups, n_rows), n_rows + copies)), (2 * n_rows,) * 2
        )
        joined = pd.factorize(connected_components(links, directed=False)[1][n_rows + copies])[0]
        fingerprint = hash_values(hashes, target.astype(str).tolist(), joined)
        n_copies, has_gaps = n_rows - copies.max() - 1, bool(np.isnan(_cells(matrix)).any())
        return cls(matrix, target, joined, classes, n_copies, has_gaps, fingerprint)

    @property
    def metric(self) -> str:
        return "r2" if self.classes is None else "accuracy"

    def splits(self, cv: Any, seed: int) -> list[Split]:
        """Return folds that keep groups and copies whole."""
        splits = make_splits(cv, self.y, self.groups, seed)
        check_splits(splits, self.y, self.classes)
        return splits

    def filled(self, train: NDArray[np.intp]) -> Any:
        """Return X with each gap filled by the median of its column's training rows."""
        if not self.has_gaps:
            return self.X
        X = self.X.copy()
        gaps = np.isnan(_cells(X))
        columns = X.indices[gaps] if sparse.issparse(X) else np.nonzero(gaps)[1]
        holed, place = np.unique(columns, return_inverse=True)
        medians = pd.DataFrame(_dense(X[:, holed][train])).median().fillna(0).to_numpy()
        _cells(X)[gaps] = medians[place]
        return X


def final_model(sample: Sample, classifier: Any) -> Any:
    """Resolve the model that follows selection: by default a cubic SVM, or ridge regression."""
    if hasattr(classifier, "fit"):
        return classifier
    if classifier is None and sample.classes is None:
        return make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 5, 8)))
    return make_classifier(classifier or "cubic_svm")


def for_fold(selector: Any, fold: int) -> Any:
    """Return a copy with a seed of this fold's own. Shared draws would pass for stability."""
    selector = clone(selector)
    if isinstance(seed := selector.get_params().get("random_state"), Integral):
        drawn = np.random.default_rng([int(seed), fold]).integers(2**31)
        selector.set_params(random_state=int(drawn))
    return selector


def run_trial(selector: Any, model: Any, sample: Sample, split: Split) -> dict[str, Any]:
    """Fit the selector and then the model on the training rows, and predict the others.

    A selector of None keeps every feature. Returns the `support`, the `predictions`, their
    `score`, and the `seconds` that the selector took.
    """
    train, test = split
    X, y, groups = sample.filled(train), sample.y[train], sample.groups[train]
    support, start = np.ones(X.shape[1], bool), time.perf_counter()
    if selector is not None:
        support = fit(clone(selector), X[train], y, groups).get_support()
        X = X[:, support]
    seconds = time.perf_counter() - start
    predictions = fit(clone(model), _dense(X[train]), y, groups).predict(_dense(X[test]))
    score = (r2_score if sample.classes is None else accuracy_score)(sample.y[test], predictions)
    return {"support": support, "predictions": predictions, "score": score, "seconds": seconds}


def identity(estimator: Any) -> str:
    """Hash an estimator's parameters, with the code of any search or function among them.

    A researcher who edits their algorithm and runs a study again must not get the old results.
    """
    sources = []
    for value in (estimator, *estimator.get_params().values()):
        with suppress(TypeError, OSError):  # A built-in type, or typed at a prompt.
            if not type(value).__module__.startswith(("featurelab", "sklearn", "numpy")):
                sources.append(
                    inspect.getsource(value if inspect.isroutine(value) else type(value))
                )
    return hash_values(_settings(estimator), sources)


def _settings(value: Any) -> Any:
    """Spell a parameter out, in a form that is the same in every process."""
    if isinstance(value, np.ndarray):
        return _settings(value.tolist())
    if isinstance(value, list | tuple):
        return [_settings(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _settings(item) for key, item in value.items()}
    if inspect.isroutine(value) or not hasattr(value, "__dict__"):
        return getattr(value, "__qualname__", repr(value))
    own = value.get_params(deep=False) if hasattr(value, "get_params") else vars(value)
    return [type(value).__qualname__, _settings(dict(own))]


def _cells(X: Any) -> NDArray:
    return X.data if sparse.issparse(X) else X


def _dense(X: Any) -> NDArray:
    return X.toarray() if sparse.issparse(X) else X


def _row_hashes(X: Any) -> list[str]:
    if sparse.issparse(X):
        X = X.sorted_indices()
        rows = map(slice, X.indptr[:-1], X.indptr[1:])
        return [hash_values(X.indices[row], X.data[row]) for row in rows]
    return [hash_values(row + 0.0) for row in X]  # Adding zero makes -0.0 equal to 0.0.
