"""Each classifier as nodes from its features to probabilities."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.dense import Layers
from featurelab.base.graph import OPSETS
from featurelab.base.pipelines import Extractor
from featurelab.classifiers.discriminant import Discriminant
from featurelab.classifiers.neighbors import NearestNeighbors
from featurelab.classifiers.networks import DenseLayers, as_layers
from featurelab.classifiers.svm import KernelSVM, duels
from featurelab.classifiers.training import Member, StandardizedMember
from featurelab.classifiers.trees import BaggedTrees, BoostedTrees, Tree
from featurelab.export.features import PendingFeatures
from featurelab.export.steps import refusal


@runtime_checkable
class WritesOnnx(Protocol):
    """A classifier that adds its own nodes, and so needs no line in this module."""

    def onnx_output(self, features: PendingFeatures) -> str:
        """Return the tensor of the probabilities."""


def add_classifier(name: str, model: Any, features: PendingFeatures) -> str:
    """Add a fitted classifier to the graph, and return the tensor of its probabilities."""
    if isinstance(model, StandardizedMember):
        features.affine = features.affine.rescale(model.mean_, 1 / model.scale_)
    if isinstance(model, WritesOnnx):
        return model.onnx_output(features)
    if isinstance(model, DenseLayers):
        return _dense(model.layers_, features)
    if isinstance(model, Extractor):
        return _dense(model.head_, features)
    if type(model) not in _HEADS:
        raise refusal(name, model, "use a classifier from make_classifier")
    return _HEADS[type(model)](model, features)


def _linear(model: LogisticRegression, features: PendingFeatures) -> str:
    return _dense(as_layers([model.coef_.T], [model.intercept_]), features)


def _dense(layers: Layers, features: PendingFeatures) -> str:
    graph, x = features.graph, features.dense(*layers[0])
    for weights, bias in layers[1:]:
        x = graph.dense(graph.add("Relu", x), weights, bias)
    return graph.add("Softmax", x)


def _discriminants(model: Discriminant, features: PendingFeatures) -> str:
    graph, n_classes = features.graph, len(model.classes_)
    shape = graph.constant([0, len(model.bias_) // n_classes, n_classes], np.int64)
    scores = graph.add("Reshape", features.dense(model.weights_, model.bias_), shape)
    return graph.add("ReduceMean", graph.add("Softmax", scores), axes=[1], keepdims=0)


def _svm(model: KernelSVM, features: PendingFeatures) -> str:
    graph, (pairs, signs) = features.graph, duels(len(model.classes_))
    if model.kernel == "linear":
        margins = features.dense(model.coef_, model.intercept_)
    else:
        margins = graph.dense(_kernel(model, features), model.dual_coef_, model.intercept_)
    by_class = graph.add("Gather", margins, graph.constant(pairs, np.int64), axis=1)
    signed = graph.add("Mul", by_class, graph.constant(signs / model.temperature_))
    return graph.add("Softmax", graph.add("ReduceMin", signed, axes=[2], keepdims=0))


def _kernel(model: KernelSVM, features: PendingFeatures) -> str:
    graph, vectors, gamma = features.graph, model.support_vectors_, model.gamma_
    if model.kernel == "poly":
        kernel = base = features.dense(gamma * vectors.T, np.ones(len(vectors)))
        for _ in range(model.degree - 1):
            kernel = graph.add("Mul", kernel, base)
        return kernel
    z = features.values()
    products = graph.dense(z, 2 * gamma * vectors.T, -gamma * np.square(vectors).sum(axis=1))
    norms = graph.add("Mul", graph.add("ReduceSumSquare", z, axes=[1]), graph.constant(gamma))
    return graph.add("Exp", graph.add("Sub", products, norms))


def _neighbors(model: NearestNeighbors, features: PendingFeatures) -> str:
    graph, nearness = features.graph, features.dense(model.rows_.T, model.bias_)
    count = graph.constant([model.n_neighbors], np.int64)
    nearest = graph.add("TopK", nearness, count, n_outputs=2)
    votes = graph.constant(np.eye(len(model.classes_))[model.codes_])
    return graph.add("ReduceMean", graph.add("Gather", votes, nearest), axes=[1], keepdims=0)


def _trees(model: Any, features: PendingFeatures) -> str:
    from skl2onnx import to_onnx

    trees = model.estimator_ if isinstance(model, Member) else model
    example = np.zeros((1, features.affine.width), np.float32)
    converted = to_onnx(trees, example, options={"zipmap": False}, target_opset=dict(OPSETS))
    if isinstance(model, BoostedTrees):  # Its thresholds lie between bin numbers.
        ensemble = next(node for node in converted.graph.node if node.domain == "ai.onnx.ml")
        lists = {attribute.name: attribute for attribute in ensemble.attribute}
        thresholds, columns = lists["nodes_values"].floats, lists["nodes_featureids"].ints
        thresholds[:] = model.edges_[np.array(thresholds).astype(int), np.array(columns)].tolist()
    return features.graph.embed(converted, features.values())


_HEADS: dict[type, Callable[[Any, PendingFeatures], str]] = {
    Discriminant: _discriminants,
    KernelSVM: _svm,
    NearestNeighbors: _neighbors,
    **dict.fromkeys([LogisticRegression, LinearDiscriminantAnalysis], _linear),
    **dict.fromkeys([Tree, BaggedTrees, BoostedTrees], _trees),
    **dict.fromkeys([DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier], _trees),
}
