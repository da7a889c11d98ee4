"""Each last step as nodes from its features to probabilities, or to a regression's value."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn import linear_model
from sklearn.base import is_regressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import FeatureUnion
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.dense import Layers
from featurelab.base.pipelines import Extractor
from featurelab.classifiers.discriminant import Discriminant
from featurelab.classifiers.mix import RankedMix
from featurelab.classifiers.networks import DenseLayers
from featurelab.classifiers.training import StandardizedMember
from featurelab.export.conversion import stock
from featurelab.export.conversion.curves import interpolate
from featurelab.export.conversion.features import PendingFeatures
from featurelab.export.conversion.stock import Output, refusal

_LOGISTIC = linear_model.LogisticRegression, linear_model.LogisticRegressionCV
_SOFTMAX_OF_LINEAR = (*_LOGISTIC, LinearDiscriminantAnalysis)
_LINEAR = {
    *_SOFTMAX_OF_LINEAR,
    *(linear_model.LinearRegression, linear_model.Ridge, linear_model.RidgeCV),
    *(linear_model.Lasso, linear_model.LassoCV, linear_model.ElasticNet, linear_model.ElasticNetCV),
    *(linear_model.RidgeClassifier, linear_model.RidgeClassifierCV, LinearSVC),
}


@runtime_checkable
class WritesOnnx(Protocol):
    """A last step that adds its own nodes, and so needs no line in this module."""

    def onnx_output(self, features: PendingFeatures) -> str:
        """Return the tensor of the probabilities, or of a regression's one column."""


def add_head(name: str, model: Any, features: PendingFeatures) -> Output:
    """Add a fitted classifier or regressor. Any that isn't known here goes to skl2onnx."""
    graph, kind = features.graph, type(model)  # Not isinstance: a subclass may differ.
    if isinstance(model, StandardizedMember):
        features = features.rescale(model.mean_, 1 / model.scale_)
    if isinstance(model, WritesOnnx):
        return Output(model.onnx_output(features))
    if isinstance(model, DenseLayers | Extractor | FeatureUnion):
        x = _dense(_layers(model), features)
        return Output(x if is_regressor(model) else graph.add("Softmax", x))
    if kind in _HEADS:
        return Output(_HEADS[kind](model, features))
    if is_regressor(model):
        if kind in _LINEAR and np.atleast_2d(model.coef_).shape[0] == 1:
            return Output(_linear(model, features))
        return stock.regression(name, model, features)
    # An SVM's class comes from votes, which its probabilities and margins can contradict.
    decision = stock.decision(name, model, features) if kind in (SVC, NuSVC) else None
    if hasattr(model, "predict_proba") and kind not in _SOFTMAX_OF_LINEAR:
        return Output(stock.probabilities(name, model, features), decision)
    if not hasattr(model, "decision_function"):
        return Output(stock.decision(name, model, features))
    scores = add_margins(name, model, features)
    if len(model.classes_) == 2:  # A sigmoid is a softmax whose first score is zero.
        scores = graph.add("Mul", scores, graph.constant([0, 1]))
    return Output(graph.add("Softmax", scores), decision)


def add_margins(name: str, model: Any, features: PendingFeatures) -> str:
    """Add a classifier's `decision_function`: one column a class, or one for two classes."""
    if type(model) in _LINEAR:
        return _linear(model, features)
    if getattr(model, "decision_function_shape", "") == "ovo" and len(model.classes_) > 2:
        raise refusal(name, model, "its scores are for pairs; use decision_function_shape='ovr'")
    return stock.margins(name, model, features)


def _linear(model: Any, features: PendingFeatures) -> str:
    weights = np.atleast_2d(model.coef_).T
    return features.dense(weights, model.intercept_ + np.zeros(weights.shape[1]))


def _layers(model: Any) -> Layers:
    return model.layers_ if isinstance(model, DenseLayers) else model.head_


def _dense(layers: Layers, features: PendingFeatures) -> str:
    graph, x = features.graph, features.dense(*layers[0])
    for weights, bias in layers[1:]:
        x = graph.dense(graph.add("Relu", x), weights, bias)
    return x


def _discriminants(model: Discriminant, features: PendingFeatures) -> str:
    graph, n_classes = features.graph, len(model.classes_)
    shape = graph.constant([0, len(model.bias_) // n_classes, n_classes], np.int64)
    scores = graph.add("Reshape", features.dense(model.weights_, model.bias_), shape)
    return graph.add("ReduceMean", graph.add("Softmax", scores), axes=[1], keepdims=0)


def _mix(model: RankedMix, features: PendingFeatures) -> str:
    ranks = interpolate(features, model.curves_)
    outputs = [add_head("member", member, ranks).values for member in model.estimators_]
    return features.graph.add("Mean", *outputs)


def _trees(model: Any, features: PendingFeatures) -> str:
    converted = stock.convert(model, features.width, zipmap=False)
    return features.graph.embed(converted, features.values())


_HEADS: dict[type, Callable[[Any, PendingFeatures], str]] = {
    Discriminant: _discriminants,
    RankedMix: _mix,
    **dict.fromkeys([DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier], _trees),
}
