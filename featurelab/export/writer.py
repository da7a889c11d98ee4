"""A fitted pipeline as one ONNX file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from featurelab.base.atomic import atomic_file
from featurelab.base.errors import InputError
from featurelab.base.graph import Graph
from featurelab.export.features import PendingFeatures
from featurelab.export.heads import add_classifier
from featurelab.export.metadata import KEY, OUTPUT, TABLE_INPUT, Metadata, image_input
from featurelab.export.predictor import Predictor
from featurelab.export.steps import ParsedPipeline


def export_model(pipeline: Any, path: str | Path) -> Path:
    """Save a fitted pipeline or classifier as one ONNX file, which `load_model` opens.

    Each network is cut after the last stage in use. Selection, imputation, scaling and PCA become
    one map, which is folded into the classifier's first layer where that is cheaper.

    Parameters
    ----------
    pipeline : estimator
        From images or from a table. A fitted search exports its best estimator.
    path : str or Path
        Replaced only once the new file is complete.

    Returns
    -------
    path : Path

    Raises
    ------
    InputError
        Naming the first step that can't be exported.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from featurelab import export_model
    >>> from featurelab.classifiers import make_classifier
    >>> model = make_classifier("logistic").fit(*load_iris(return_X_y=True))
    >>> export_model(model, f"{tempfile.mkdtemp()}/model.onnx").name
    'model.onnx'
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name, such as {path / 'model.onnx'}.")
    content = model_content(pipeline)
    Predictor(content, str(path))  # A file that wouldn't load must not replace one that does.
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)
    return path


def model_content(pipeline: Any) -> bytes:
    """Return what `export_model` writes."""
    parsed, graph = ParsedPipeline(pipeline), Graph()
    classes = np.asarray(parsed.classifier.classes_).tolist()
    classes = [label.item() if isinstance(label, np.generic) else label for label in classes]
    used, order = np.unique(parsed.features.columns, return_inverse=True)
    if parsed.extractors:
        raw, preprocessing = _add_networks(graph, parsed, used)
        metadata = Metadata(classes, preprocessing)
    else:
        raw = graph.input(TABLE_INPUT, onnx.TensorProto.DOUBLE, ["rows", len(used)])
        names = parsed.feature_names and [parsed.feature_names[column] for column in used]
        imputes = not np.isnan(parsed.features.fill).any()
        metadata = Metadata(classes, [], parsed.n_features, used.tolist(), names, imputes)
    if not np.array_equal(order, np.arange(len(used))):
        raw = graph.add("Gather", raw, graph.constant(order, np.int64), axis=1)
    dtype = np.float32 if parsed.extractors else np.float64
    features = PendingFeatures(graph, raw, dtype, parsed.features)
    graph.output(OUTPUT, add_classifier(parsed.name, parsed.classifier, features), [len(classes)])
    model = graph.finish()
    onnx.helper.set_model_props(model, {KEY: metadata.to_json()})
    return model.SerializeToString()


def _add_networks(graph: Graph, parsed: ParsedPipeline, used: NDArray) -> tuple[str, list[dict]]:
    """Add each network that gives a column in use. Those that preprocess alike share an input."""
    outputs, preprocessing = [], []
    for extractor, span in parsed.extractors:
        columns = used[(used >= span.start) & (used < span.stop)] - span.start
        if not len(columns):
            continue
        steps = asdict(extractor.preprocessing_)
        if steps not in preprocessing:
            preprocessing.append(steps)
        shape = ["batch", steps["size"], steps["size"], 3]
        pixels = graph.input(image_input(preprocessing.index(steps)), onnx.TensorProto.UINT8, shape)
        outputs.append(graph.embed(extractor.onnx_graph(columns), pixels))
    return graph.add("Concat", *outputs, axis=1), preprocessing
