"""Each transformer, as what it does to the columns before it."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA, IncrementalPCA, TruncatedSVD
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from featurelab.base.pipelines import Extractor, Steps, pipeline_steps
from featurelab.export.conversion import stock
from featurelab.export.conversion.categories import as_number, encoded
from featurelab.export.conversion.curves import interpolate, quantiles
from featurelab.export.conversion.features import PendingFeatures, cast
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.conversion.stock import refusal
from featurelab.selectors.fusion import SerialFusion

_ENCODERS = (preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder)


@runtime_checkable
class WritesFeatures(Protocol):
    """A transformer that adds its own nodes, and so needs no line in this module."""

    def onnx_features(self, features: PendingFeatures) -> PendingFeatures:
        """Return what it makes of the columns before it."""


def follow(
    steps: Steps, features: PendingFeatures | None, inputs: ModelInputs
) -> PendingFeatures | None:
    """Follow `features`, which is None for the pipeline's own input, with fitted transformers."""
    for name, step in steps:
        if type(step) is preprocessing.FunctionTransformer and step.func is None:
            continue
        check_fitted(name, step)
        if isinstance(step, Extractor) and getattr(step, "cohort_layout_", None):
            features = inputs.of_patients(step)
        elif isinstance(step, Extractor):
            if not hasattr(step, "onnx_graph"):
                raise refusal(name, step, "it exports only when it is fitted to a cohort")
            if features:
                raise refusal(name, step, "an extractor must take the pipeline's own input")
            features = inputs.extracted(step)
        elif isinstance(step, FeatureUnion):
            features = _union(name, step, features, inputs)
        else:
            features = _transform(name, step, features or inputs.table(name, step), inputs)
    return features


def check_fitted(name: str, step: Any) -> None:
    """Refuse a step that isn't fitted."""
    try:
        check_is_fitted(step)
    except NotFittedError:
        raise refusal(name, step, "it isn't fitted; fit the pipeline first") from None


def _transform(
    name: str, step: Any, features: PendingFeatures, inputs: ModelInputs
) -> PendingFeatures:
    if isinstance(step, SelectorMixin):
        return features.take(step.get_support())
    if isinstance(step, WritesFeatures):
        return step.onnx_features(features)
    kind = type(step)  # Not isinstance: a subclass may compute something else.
    if kind is ColumnTransformer:
        return _by_column(name, step, features, inputs)
    if kind is SimpleImputer:
        return _imputed(name, step, features, inputs)
    if kind in _ENCODERS:
        return encoded(name, step, features, inputs)
    if kind in _TRANSFORMERS:
        return _TRANSFORMERS[kind](step, features)
    return stock.transformed(name, step, features)


def _union(
    name: str, union: FeatureUnion, features: PendingFeatures | None, inputs: ModelInputs
) -> PendingFeatures:
    parts = []
    for label, transformer in union.transformer_list:
        if transformer != "drop":
            part = follow(pipeline_steps(transformer, f"{name}__{label}"), features, inputs)
            parts.append(_weighted(part or inputs.table(name, union), union, label))
    joined = PendingFeatures.side_by_side(parts)
    return joined.take(union.keep_) if isinstance(union, SerialFusion) else joined


def _by_column(
    name: str, step: ColumnTransformer, features: PendingFeatures, inputs: ModelInputs
) -> PendingFeatures:
    names = getattr(step, "feature_names_in_", None)
    positions, parts = pd.DataFrame([range(features.width)], columns=names), []
    for label, transformer, chosen in step.transformers_:
        place = step.output_indices_[label]
        if place.stop > place.start:
            part = features.take(np.ravel(_safe_indexing(positions, chosen, axis=1)))
            steps = pipeline_steps(transformer, f"{name}__{label}")
            parts.append(_weighted(follow(steps, part, inputs) or part, step, label))
    return PendingFeatures.side_by_side(parts)


def _weighted(part: PendingFeatures, union: Any, label: str) -> PendingFeatures:
    return part.rescale(0.0, (union.transformer_weights or {}).get(label, 1.0))


def _imputed(
    name: str, step: SimpleImputer, features: PendingFeatures, inputs: ModelInputs
) -> PendingFeatures:
    graph, code = features.graph, step.missing_values
    if isinstance(code, str):
        raise refusal(name, step, "missing_values must be NaN or a number")
    values = enumerate(step.statistics_)
    fills = np.array([as_number(name, step, value, inputs, features, i) for i, value in values])

    def blank(x: str, _: NDArray) -> str:
        coded = graph.add("Equal", x, graph.constant(code, float))
        return graph.add("Where", coded, graph.constant(np.nan, float), x)

    def missing(x: str, _: NDArray) -> str:
        return cast(graph, graph.add("IsNaN", x), np.float64)

    if not pd.isna(code):
        features = features.each(blank)
    parts = [features.impute(fills).take(~np.isnan(fills))]  # It drops empty columns.
    if step.add_indicator:
        parts.append(features.take(step.indicator_.features_).each(missing, reads_gaps=True))
    return PendingFeatures.side_by_side(parts)


def _standardized(step: Any, features: PendingFeatures) -> PendingFeatures:
    centre = step.mean_ if step.with_mean else 0.0
    return features.rescale(centre, 1 / step.scale_ if step.with_std else 1.0)


def _robust(step: Any, features: PendingFeatures) -> PendingFeatures:
    centre = step.center_ if step.with_centering else 0.0
    return features.rescale(centre, 1 / step.scale_ if step.with_scaling else 1.0)


def _min_max(step: Any, features: PendingFeatures) -> PendingFeatures:
    scaled = features.rescale(-step.min_ / step.scale_, step.scale_)
    return _clipped(scaled, *step.feature_range) if step.clip else scaled


def _max_abs(step: Any, features: PendingFeatures) -> PendingFeatures:
    scaled = features.rescale(0.0, 1 / step.scale_)
    return _clipped(scaled, -1, 1) if step.clip else scaled


def _clipped(features: PendingFeatures, low: float, high: float) -> PendingFeatures:
    ends = np.array([low, high], dtype=float)
    return interpolate(features, [(ends, ends)] * features.width)


def _principal(step: Any, features: PendingFeatures) -> PendingFeatures:
    projected = features.rescale(step.mean_, 1.0).project(step.components_.T)
    deviation = np.sqrt(step.explained_variance_)
    floored = np.maximum(deviation, np.finfo(deviation.dtype).eps)
    return projected.rescale(0.0, 1 / floored) if step.whiten else projected


_TRANSFORMERS: dict[type, Callable[[Any, PendingFeatures], PendingFeatures]] = {
    preprocessing.StandardScaler: _standardized,
    preprocessing.RobustScaler: _robust,
    preprocessing.MinMaxScaler: _min_max,
    preprocessing.MaxAbsScaler: _max_abs,
    preprocessing.QuantileTransformer: quantiles,
    PCA: _principal,
    IncrementalPCA: _principal,
    TruncatedSVD: lambda step, features: features.project(step.components_.T),
}
