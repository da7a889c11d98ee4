"""A whole model: its transformers, and a last step that may hold further models."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion

from featurelab.base.pipelines import Extractor, pipeline_steps
from featurelab.export.conversion import heads
from featurelab.export.conversion.curves import interpolate
from featurelab.export.conversion.features import PendingFeatures, gather
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.conversion.steps import check_fitted, follow
from featurelab.export.conversion.stock import Output, refusal


def add_model(
    model: Any, inputs: ModelInputs, features: PendingFeatures | None = None, name: str = ""
) -> Output:
    """Add a fitted model after `features`, which is None for the pipeline's own input."""
    name, last, features = _last_step(model, inputs, features, name)
    kind = type(last)
    if kind is CalibratedClassifierCV:
        parts = [_calibrated(part, inputs, features, name) for part in last.calibrated_classifiers_]
        return Output(inputs.graph.add("Mean", *parts))
    if kind in (FixedThresholdClassifier, TunedThresholdClassifierCV):
        return _thresholded(last, inputs, features, name)
    if kind is VotingRegressor or (kind is VotingClassifier and last.voting == "soft"):
        return _averaged(last, inputs, features, name)
    return heads.add_head(name, last, features or inputs.table(name, last))


def _last_step(
    model: Any, inputs: ModelInputs, features: PendingFeatures | None, name: str
) -> tuple[str, Any, PendingFeatures | None]:
    """Return the last step's name, the step, and what it takes."""
    *transformers, (name, last) = pipeline_steps(model, name)
    features = follow(transformers, features, inputs)
    if not is_classifier(last) and not is_regressor(last):
        raise refusal(name, last, "the last step must be a classifier or a regressor")
    check_fitted(name, last)
    if isinstance(last, Extractor | FeatureUnion):  # Its head reads its own features.
        features = follow([(name, last)], features, inputs)
    return name, last, features


def _margins(model: Any, inputs: ModelInputs, features: PendingFeatures | None, name: str) -> str:
    name, last, features = _last_step(model, inputs, features, name)
    return heads.add_margins(name, last, features or inputs.table(name, last))


def _averaged(model: Any, inputs: ModelInputs, features: Any, name: str) -> Output:
    graph, weights = inputs.graph, model.weights or np.ones(len(model.estimators))
    members = zip(model.named_estimators_.items(), weights, strict=True)
    kept = [(label, member, weight) for (label, member), weight in members if member != "drop"]
    total, terms = sum(weight for *_, weight in kept), []
    for label, member, weight in kept:
        output = add_model(member, inputs, features, f"{name}__{label}")
        terms.append(graph.add("Mul", output.values, graph.constant(weight / total)))
    return Output(graph.add("Sum", *terms))


def _thresholded(model: Any, inputs: ModelInputs, features: Any, name: str) -> Output:
    graph, inner = inputs.graph, getattr(model, "estimator_", model.estimator)
    by_margin = model.response_method == "decision_function" or not hasattr(inner, "predict_proba")
    if isinstance(model, TunedThresholdClassifierCV):
        # Its positive class is its scorer's, which it offers in no public attribute.
        threshold, label = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, label = model.threshold, model.pos_label
    if threshold == "auto":
        threshold = 0.0 if by_margin else 0.5
    positive = 1 if label is None else list(model.classes_).index(label)
    probabilities = add_model(inner, inputs, features, name).values
    if by_margin:
        sign = graph.constant(1 if positive else -1)
        score = graph.add("Mul", _margins(inner, inputs, features, name), sign)
    else:
        score = gather(graph, probabilities, [positive], 2)
    # A forest's probability is often the threshold itself, and must not be rounded to below it.
    under = graph.add("Less", score, graph.constant(threshold - 1e-6 * abs(threshold)))
    classes = [graph.constant(np.eye(2)[code]) for code in (1 - positive, positive)]
    return Output(probabilities, graph.add("Where", under, *classes))


def _calibrated(part: Any, inputs: ModelInputs, features: Any, name: str) -> str:
    """Add one of a `CalibratedClassifierCV`'s pairs of a classifier and its calibrators."""
    graph, model, n_classes = inputs.graph, part.estimator, len(part.classes)
    if len(model.classes_) < n_classes:
        raise refusal(name, model, "one of its folds lacked a class; use ensemble=False")
    if by_margin := hasattr(model, "decision_function"):
        x = _margins(model, inputs, features, name)
    else:
        x = add_model(model, inputs, features, name).values
    if part.method == "temperature":
        if not by_margin:
            x = graph.add("Log", graph.add("Add", x, graph.constant(1e-12)))
        elif n_classes == 2:
            x = graph.add("Mul", x, graph.constant([-1, 1]))
        return graph.add("Softmax", graph.add("Mul", x, graph.constant(part.calibrators[0].beta_)))
    if n_classes == 2 and not by_margin:
        x = gather(graph, x, [1], 2)
    if part.method == "sigmoid":
        slopes, offsets = np.transpose([(-c.a_, -c.b_) for c in part.calibrators])
        x = graph.add("Sigmoid", graph.dense(x, np.diag(slopes), offsets))
    else:
        curves = [(c.X_thresholds_, c.y_thresholds_) for c in part.calibrators]
        x = interpolate(PendingFeatures.of_tensor(graph, x, len(curves)), curves).values()
    if n_classes == 2:
        return graph.dense(x, np.array([[-1, 1]]), np.array([1, 0]))
    x = graph.add("Add", x, graph.constant(1e-30))  # Where all are zero, all are equally likely.
    return graph.add("Div", x, graph.add("ReduceL1", x, axes=[1]))
