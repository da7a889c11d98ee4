"""Choosing a network's depth and input size by accuracy and measured latency."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.base.pipelines import Extractor
from featurelab.evaluation.folds import Folds
from featurelab.evaluation.timing import measure_latency


@dataclass(frozen=True)
class Candidate:
    """A depth and size, its milliseconds an image, and its score (NaN if too slow to try)."""

    size: int
    depth: int
    latency_ms: float
    score: float


class LatencySearch(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Sweep a pipeline's CNN over depths and input sizes, and keep the best that is fast enough.

    A candidate of depth d pools stages 1 to d, whatever the extractor's own `layers` and `size`.
    It is timed from file to label on this machine, and scored by cross-validation on the rows
    given to `fit`, with groups kept whole. Each size is extracted only once.

    Parameters
    ----------
    estimator : Pipeline
        A `CNNExtractor`, any other steps, and a classifier.
    sizes : sequence of int, default=(96, 128, 160, 224)
        The sides of the input to try, in pixels.
    depths : sequence of int, default=None
        The last stages to try, from 1; by default, every stage.
    budget_ms : float, default=None
        The most milliseconds an image; by default, no limit.
    tolerance : float, default=0.0
        Keep the fastest candidate within the budget that scores this close to the best one.
    batch_size : int, default=1
        The images in each timed call: 1 for the wait for one answer, more for throughput.
    cv : int, splitter or (train, test) pairs, default=5
        The folds that score a candidate.
    scoring : str or callable, default=None
        A scikit-learn scorer; by default, accuracy.

    Attributes
    ----------
    best_estimator_ : Pipeline
        Fitted to all the rows.
    best_ : Candidate
        Its `size`, `depth`, `latency_ms` and `score`.
    candidates_ : list of Candidate
        All that were timed.

    See Also
    --------
    time_prediction : Time each step of one model.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from featurelab.classifiers import make_classifier
    >>> from featurelab.datasets import load_images, make_phantoms
    >>> from featurelab.evaluation import LatencySearch
    >>> from featurelab.extractors import CNNExtractor
    >>> data = load_images(make_phantoms("phantoms", n_patients=9, slices=2, size=48))
    >>> model = make_pipeline(CNNExtractor(), make_classifier("logistic"))
    >>> search = LatencySearch(model, sizes=[32], depths=[1, 2], cv=2)
    >>> search.fit(data.images, data.target).best_.size
    32
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        estimator: Any,
        *,
        sizes: Sequence[int] = (96, 128, 160, 224),
        depths: Sequence[int] | None = None,
        budget_ms: float | None = None,
        tolerance: float = 0.0,
        batch_size: int = 1,
        cv: Any = 5,
        scoring: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sizes = sizes
        self.depths = depths
        self.budget_ms = budget_ms
        self.tolerance = tolerance
        self.batch_size = batch_size
        self.cv = cv
        self.scoring = scoring

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose, then refit. By default `groups` are those that the image references carry."""
        self._check_parameters()
        folds = Folds.make(X, y, groups, self.cv, task="classification")
        trials = [trial for size in self.sizes for trial in self._sweep(size, folds)]
        self.candidates_ = [candidate for candidate, _ in trials]
        self.best_ = self._choose(self.candidates_)

        features = trials[self.candidates_.index(self.best_)][1]
        rest = folds.over(features).fit(self.estimator[1:])
        extractor = self._extractor(self.best_.size, range(1, self.best_.depth + 1)).fit(folds.X)
        self.best_estimator_ = Pipeline([(self.estimator.steps[0][0], extractor), *rest.steps])
        self.classes_ = self.best_estimator_.classes_
        return self

    def predict(self, X: Any) -> NDArray:
        """Predict with the chosen pipeline."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)

    def predict_proba(self, X: Any) -> NDArray:
        """Return the chosen pipeline's probabilities."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict_proba(X)

    def _check_parameters(self) -> None:
        steps = getattr(self.estimator, "steps", [])
        if len(steps) < 2 or not isinstance(steps[0][1], Extractor) or steps[0][1].learns:
            raise InputError(
                "estimator must be a Pipeline whose first step is a CNNExtractor, not fine-tuned."
            )
        if not len(self.sizes) or (self.depths is not None and min(self.depths, default=0) < 1):
            raise InputError(
                f"sizes is {self.sizes} and depths is {self.depths}; "
                "give at least one of each, counting stages from 1."
            )
        if not (self.tolerance >= 0 and self._budget > 0):
            raise InputError(
                f"tolerance is {self.tolerance} and budget_ms is {self.budget_ms}; "
                "give a tolerance of at least 0 and a budget above 0."
            )

    @property
    def _budget(self) -> float:
        return np.inf if self.budget_ms is None else self.budget_ms

    def _extractor(self, size: int, layers: Any) -> Any:
        layers = layers if isinstance(layers, str) else list(layers)
        return clone(self.estimator[0]).set_params(size=size, layers=layers).fit()

    def _sweep(self, size: int, folds: Folds) -> Iterator[tuple[Candidate, NDArray | None]]:
        """Yield each depth's candidate and features, up to the first that is over the budget."""
        full = self._extractor(size, range(1, max(self.depths) + 1) if self.depths else "all")
        everything = None
        for depth in sorted(set(self.depths or range(1, full.n_stages_ + 1))):
            extractor = self._extractor(size, range(1, depth + 1))
            network_ms = self._milliseconds(extractor, folds.X)
            if network_ms > self._budget:
                yield Candidate(size, depth, network_ms, np.nan), None
                return
            everything = full.transform(folds.X) if everything is None else everything
            features = everything[:, : len(extractor.get_feature_names_out())]
            scored = folds.over(features).scores(self.estimator[1:], self.scoring)
            fitted, scores = zip(*scored, strict=True)
            latency_ms = network_ms + self._milliseconds(fitted[-1], features)
            yield Candidate(size, depth, latency_ms, float(np.mean(scores))), features

    def _milliseconds(self, model: Any, X: Any) -> float:
        repeats = max(3, 24 // max(self.batch_size, 1))
        return measure_latency(model, X, self.batch_size, repeats=repeats).total.median / 1000

    def _choose(self, candidates: list[Candidate]) -> Candidate:
        allowed = [c for c in candidates if c.latency_ms <= self._budget]
        if not allowed:
            fastest = min(candidates, key=lambda c: c.latency_ms)
            raise InputError(
                f"Nothing meets budget_ms={self.budget_ms}: depth {fastest.depth} at "
                f"{fastest.size} px takes {fastest.latency_ms:.2f} ms or more. "
                "Raise the budget, or add smaller sizes and depths."
            )
        scored = [c for c in allowed if not np.isnan(c.score)]
        if not scored:
            raise InputError(
                f"scoring={self.scoring!r} is undefined on some fold; use fewer folds."
            )
        floor = max(c.score for c in scored) - self.tolerance
        return min((c for c in scored if c.score >= floor), key=lambda c: c.latency_ms)
