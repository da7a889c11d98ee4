"""Estimators that skl2onnx converts. Each conversion is tried before it is trusted."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from featurelab.base.errors import InputError
from featurelab.base.graph import OPSETS, Graph
from featurelab.export.conversion.features import PendingFeatures, cast
from featurelab.extractors.runtimes.onnx import open_session

_TRIAL_ROWS = 50
_AGREEING = 0.9  # A few rows may fall on a split or a tie, where rounding decides.


class Output(NamedTuple):
    """What a model answers.

    Attributes
    ----------
    values : str
        The tensor of the probabilities, or of a regression's one column.
    decision : str or None
        Where the predicted class needn't be the most probable, a tensor like it with a 1 there.
    """

    values: str
    decision: str | None = None


def refusal(name: str, step: Any, reason: str) -> InputError:
    """Return the error for a step that can't be exported."""
    return InputError(f"The step {name!r} ({type(step).__name__}) can't be exported: {reason}.")


def convert(estimator: Any, width: int, **options: bool) -> onnx.ModelProto:
    """Return skl2onnx's graph of an estimator, with those of the options that it takes."""
    from skl2onnx import to_onnx

    example = np.zeros((1, width), np.float32)
    chosen = {id(estimator): options} if options else None
    return to_onnx(estimator, example, options=chosen, target_opset=dict(OPSETS))


def transformed(name: str, step: Any, features: PendingFeatures) -> PendingFeatures:
    """Follow with any fitted transformer."""
    x, width = _add(name, step, "transform", _last_output, features)
    return PendingFeatures.of_tensor(features.graph, x, width)


def regression(name: str, model: Any, features: PendingFeatures) -> Output:
    """Add any fitted regressor."""
    x, width = _add(name, model, "predict", _last_output, features)
    if width != 1:
        raise refusal(name, model, f"it predicts {width} targets; fit one model for each")
    return Output(x)


def margins(name: str, model: Any, features: PendingFeatures) -> str:
    """Add any fitted classifier's `decision_function`: one column a class, or one for two."""
    return _add(name, model, "decision_function", _margins, features)[0]


def probabilities(name: str, model: Any, features: PendingFeatures) -> str:
    """Add any fitted classifier's `predict_proba`."""
    return _add(name, model, "predict_proba", _probabilities, features)[0]


def decision(name: str, model: Any, features: PendingFeatures) -> str:
    """Add any fitted classifier's `predict`, as a 1 in the column of the class."""
    return _add(name, model, "predict", _decision, features)[0]


def _last_output(step: Any, graph: Graph, x: str, width: int) -> str:
    return cast(graph, graph.embed(convert(step, width), x), np.float32)


def _probabilities(model: Any, graph: Graph, x: str, width: int) -> str:
    return graph.embed(_classifier(model, width), x)


def _margins(model: Any, graph: Graph, x: str, width: int) -> str:
    scores = graph.embed(_classifier(model, width, raw_scores=True), x)
    if len(model.classes_) > 2:
        return scores
    return graph.add("Gather", scores, graph.constant([1], np.int64), axis=1)


def _decision(model: Any, graph: Graph, x: str, width: int) -> str:
    converted, classes = _classifier(model, width), model.classes_
    graph.embed(converted, x)
    label, positions = converted.graph.output[0], list(range(len(classes)))
    keys: dict[str, Any] = {"keys_strings": list(map(str, classes))}
    if label.type.tensor_type.elem_type != onnx.TensorProto.STRING:
        keys = {"keys_int64s": list(map(int, classes))}
    code = graph.add(
        "LabelEncoder", label.name, domain="ai.onnx.ml", values_int64s=positions, **keys
    )
    return graph.add("Gather", graph.constant(np.eye(len(classes))), code)


def _classifier(model: Any, width: int, **options: bool) -> onnx.ModelProto:
    # Only a classifier with probabilities has them zipped with its classes, and may refuse that.
    try:
        return convert(model, width, zipmap=False, **options)
    except NameError:
        return convert(model, width, **options)


def _add(
    name: str,
    step: Any,
    method: str,
    add: Callable[[Any, Graph, str, int], str],
    features: PendingFeatures,
) -> tuple[str, int]:
    """Add a method's nodes, and return their tensor and its width.

    skl2onnx passes over some parameters in silence, so the nodes first run on made-up rows.
    """
    import skl2onnx  # noqa: F401  Its absence is not the step's fault.

    rows = np.random.default_rng(0).lognormal(-0.5, size=(_TRIAL_ROWS, features.width))
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = _answer(step, method, rows, add is _decision)
            trial = Graph()
            x = trial.input("rows", onnx.TensorProto.FLOAT, ["rows", features.width])
            trial.output("answer", add(step, trial, x, features.width), expected.shape[1:])
            session = open_session(trial.finish().SerializeToString())
            answer = session.run(None, {x: rows.astype(np.float32)})[0].reshape(expected.shape)
        except Exception as error:  # Converters and the runtime raise every kind.
            cause = str(error).partition("\n")[0].partition(". ")[0][:200]
            remedy = "use a step that docs/deployment.md lists, or register a converter for it"
            raise refusal(name, step, f"skl2onnx can't convert it ({cause}); {remedy}") from error
        close = np.isclose(answer, expected, rtol=1e-3, atol=1e-3 * np.abs(expected).mean())
        if close.all(axis=1).mean() < _AGREEING:
            reason = (
                "skl2onnx's version of it gives other answers; change its settings, or the step"
            )
            raise refusal(name, step, reason)
        return add(step, features.graph, features.values(), features.width), expected.shape[1]


def _answer(step: Any, method: str, rows: NDArray, as_classes: bool) -> NDArray:
    answer = getattr(step, method)(rows)
    if as_classes:
        answer = answer[:, None] == step.classes_
    answer = answer.toarray() if hasattr(answer, "toarray") else answer
    return np.asarray(answer, dtype=float).reshape(len(rows), -1)
