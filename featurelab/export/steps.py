"""Reading a fitted pipeline as CNN extractors, one affine map and a classifier."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.decomposition import PCA, IncrementalPCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils.validation import check_is_fitted

from featurelab.base.errors import InputError
from featurelab.base.pipelines import Extractor, pipeline_steps
from featurelab.export.affine import Affine
from featurelab.selectors.fusion import SerialFusion


def refusal(name: str, step: Any, reason: str) -> InputError:
    """Return the error for a step that can't be exported."""
    return InputError(f"The step {name!r} ({type(step).__name__}) can't be exported: {reason}.")


class ParsedPipeline:
    """What a pipeline computes.

    Attributes
    ----------
    extractors : list of (extractor, range)
        Each with the raw columns that it gives. Empty for a pipeline that takes a table.
    n_features, feature_names : int, and list of str or None
        The columns of that table.
    features : Affine
        From the raw columns to the classifier's input.
    name, classifier : str and estimator
    """

    def __init__(self, model: Any) -> None:
        self.extractors: list[tuple[Any, range]] = []
        self.n_features = 0
        self.feature_names: list[str] | None = None
        *transformers, (self.name, classifier) = pipeline_steps(model)
        features = None
        for name, step in transformers:
            features = self._apply(name, step, features)
        if not is_classifier(classifier):
            raise refusal(self.name, classifier, "the last step must be a classifier")
        self.classifier = _fitted(self.name, classifier)
        if isinstance(classifier, Extractor):  # A fine-tuned network is its own extractor.
            features = self._apply(self.name, classifier, features)
        self.features = features or self._table(self.name, classifier)

    def _table(self, name: str, step: Any) -> Affine:
        """Take the table's columns from the first step that saw them."""
        if self.extractors or not hasattr(step, "n_features_in_"):
            raise refusal(name, step, "start with a CNNExtractor, or with a step fitted to a table")
        self.n_features = step.n_features_in_
        if hasattr(step, "feature_names_in_"):
            self.feature_names = list(step.feature_names_in_)
        return Affine.of_columns(0, self.n_features)

    def _apply(self, name: str, step: Any, features: Affine | None) -> Affine | None:
        """Follow `features`, which is None for the pipeline's own input, with one step."""
        if type(step) is FunctionTransformer and step.func is None:
            return features
        _fitted(name, step)
        if features is None and isinstance(step, Extractor):
            start = self.extractors[-1][1].stop if self.extractors else 0
            width = len(step.get_feature_names_out())
            self.extractors.append((step, range(start, start + width)))
            return Affine.of_columns(start, width)
        if isinstance(step, FeatureUnion):
            return self._join(name, step, features)
        return _follow(name, step, features or self._table(name, step))

    def _join(self, name: str, union: Any, features: Affine | None) -> Affine:
        parts = []
        for label, transformer in union.transformer_list:
            if transformer == "drop":
                continue
            part = features
            for inner, step in pipeline_steps(transformer, f"{name}__{label}"):
                part = self._apply(inner, step, part)
            weight = (union.transformer_weights or {}).get(label, 1.0)
            parts.append((part or self._table(name, union)).rescale(0.0, weight))
        joined = Affine.side_by_side(parts)
        return joined.take(union.keep_) if isinstance(union, SerialFusion) else joined


def _fitted(name: str, step: Any) -> Any:
    try:
        check_is_fitted(step)
    except NotFittedError:
        raise refusal(name, step, "it isn't fitted; fit the pipeline first") from None
    return step


def _follow(name: str, step: Any, features: Affine) -> Affine:
    kind = type(step)  # Not isinstance: a subclass may compute something else.
    if isinstance(step, SelectorMixin):
        return features.take(step.get_support())
    if getattr(step, "clip", False) or getattr(step, "add_indicator", False):
        raise refusal(name, step, "turn off clip and add_indicator")
    if kind is SimpleImputer:
        if step.missing_values == step.missing_values:
            raise refusal(name, step, "missing_values must be NaN")
        values = step.statistics_.astype(np.float64)
        return features.impute(values).take(~np.isnan(values))  # It drops empty columns.
    if kind is StandardScaler:
        centre = step.mean_ if step.with_mean else 0.0
        return features.rescale(centre, 1 / step.scale_ if step.with_std else 1.0)
    if kind is RobustScaler:
        centre = step.center_ if step.with_centering else 0.0
        return features.rescale(centre, 1 / step.scale_ if step.with_scaling else 1.0)
    if kind is MinMaxScaler:
        return features.rescale(-step.min_ / step.scale_, step.scale_)
    if kind is MaxAbsScaler:
        return features.rescale(0.0, 1 / step.scale_)
    if kind is TruncatedSVD:
        return features.project(step.components_.T)
    if kind in (PCA, IncrementalPCA):
        projected = features.rescale(step.mean_, 1.0).project(step.components_.T)
        deviation = np.sqrt(step.explained_variance_)
        floored = np.maximum(deviation, np.finfo(deviation.dtype).eps)
        return projected.rescale(0.0, 1 / floored) if step.whiten else projected
    raise refusal(name, step, "use selectors, SerialFusion, SimpleImputer, scalers and PCA")
