"""A fitted pipeline as one ONNX file."""

import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from sklearn.base import is_classifier

from featurelab.base.atomic import atomic_file
from featurelab.base.errors import FeaturelabWarning, InputError
from featurelab.base.graph import Graph
from featurelab.base.pipelines import pipeline_steps
from featurelab.export.cohort_writer import with_cohort
from featurelab.export.contract.assessment import assess_validation
from featurelab.export.contract.familiarity import add_novelty
from featurelab.export.contract.patients import PatientRule, members
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.conversion.models import add_model
from featurelab.export.metadata import DECISION, KEY, NOVELTY, Familiarity, Metadata
from featurelab.export.predictor import Predictor

if TYPE_CHECKING:
    from featurelab.datasets import Cohort, ImageSet, Table
    from featurelab.evaluation import Evaluation


def export_model(
    pipeline: Any,
    path: str | Path,
    validation: "Evaluation | None" = None,
    data: "ImageSet | Table | Cohort | None" = None,
    *,
    refuse_unfamiliar: bool = True,
) -> Path:
    """Save a fitted pipeline, classifier or regressor as one ONNX file, which `load_model` opens.

    Each network is cut after the last stage in use. Selection, imputation, scaling and PCA become
    one map, which is folded into the classifier's first layer where that is cheaper.

    Parameters
    ----------
    pipeline : estimator
        From images, a cohort or a table. A fitted search exports its best estimator.
    path : str or Path
        Replaced only once the new file is complete.
    validation : Evaluation, optional
        What `evaluate` returned for this pipeline. The model's probabilities are calibrated on it,
        which changes no label, and the rule for a patient's answer is chosen on it. By default
        the probabilities are the pipeline's own.
    data : ImageSet, Table or Cohort, optional
        What the pipeline was fitted to. An ImageSet tells the patients. A Table tells the columns'
        names, text categories and missing-value codes, which `featurelab predict` needs. A Cohort
        tells the positive class.
    refuse_unfamiliar : bool, default=True
        Learn what the training images look like, so that the model gives no label to others. That
        reads up to 600 of them again: from `data`, or else those that the extractor remembers.

    Returns
    -------
    path : Path

    Raises
    ------
    InputError
        Naming the first step that can't be exported.

    See Also
    --------
    assess_validation : How well the calibration and the patient rule do.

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
    content = model_content(pipeline, validation, data, refuse_unfamiliar=refuse_unfamiliar)
    Predictor(content, str(path))  # A file that wouldn't load must not replace one that does.
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)
    return path


def model_content(
    pipeline: Any,
    validation: "Evaluation | None" = None,
    data: "ImageSet | Table | Cohort | None" = None,
    *,
    refuse_unfamiliar: bool = True,
) -> bytes:
    """Return what `export_model` writes, given the same parameters."""
    graph = Graph()
    inputs = ModelInputs(graph)
    output, last = add_model(pipeline, inputs), pipeline_steps(pipeline)[-1][1]
    classes = np.asarray(last.classes_).tolist() if is_classifier(last) else []
    classes = [label.item() if isinstance(label, np.generic) else label for label in classes]
    metadata = Metadata(classes, decides=output.decision is not None)
    if data is not None and hasattr(data, "images") != bool(inputs.extractors):
        wanted = "ImageSet" if inputs.extractors else "Table"
        raise InputError(f"data is a {type(data).__name__}; give the {wanted} that was fitted to.")
    metadata = _with_validation(metadata, validation, data)
    novelty, networks = None, dict[str, str]()
    if inputs.patient_extractors:
        metadata, networks = with_cohort(metadata, inputs, last, data)
    elif not inputs.extractors:
        metadata = _with_table(metadata, inputs, data)
    elif refuse_unfamiliar:
        novelty, familiarity = _learn_images(inputs, data)
        metadata = replace(metadata, familiarity=familiarity)
    inputs.finish()
    if inputs.extractors:
        metadata = _with_networks(metadata, inputs, data)
    tensors = {metadata.output: output.values, DECISION: output.decision, NOVELTY: novelty}
    for name, tensor in tensors.items():
        if tensor:
            graph.output(name, tensor, metadata.shapes()[name])
    model = graph.finish()
    onnx.helper.set_model_props(model, {KEY: metadata.to_json(), **networks})
    return model.SerializeToString()


def _with_validation(metadata: Metadata, validation: "Evaluation | None", data: Any) -> Metadata:
    classes = metadata.classes
    if validation is None:
        labels = []
        if classes and hasattr(data, "images") and np.isin(data.target, classes).all():
            codes = (data.target[:, None] == np.array(classes)).argmax(axis=1)
            labels = [codes[rows] for rows in members(data.groups).values()]
        rule = PatientRule.for_labels(
            classes, labels, guessed=bool(labels) and data.patients is None
        )
        return replace(metadata, patient_rule=replace(rule, votes=metadata.decides))
    found = assess_validation(validation, data)
    evaluated = [] if validation.classes is None else validation.classes.tolist()
    if evaluated != classes:
        raise InputError(
            f"validation has the classes {evaluated}, and the pipeline {classes}; "
            "give what evaluate returned for this pipeline and this target."
        )
    return replace(metadata, calibration=found.calibration, patient_rule=found.rule)


def _with_table(metadata: Metadata, inputs: ModelInputs, table: Any) -> Metadata:
    names, used = inputs.feature_names, inputs.used.tolist()
    if hasattr(table, "feature_names"):  # A model of a cohort's covariates alone needs no more.
        given = list(map(str, table.feature_names))
        if len(given) != inputs.n_features or given != (names or given):
            raise InputError(
                f"data's {len(given)} features aren't the {inputs.n_features} that the pipeline "
                "was fitted to; give the Table that it was fitted to."
            )
        names = given
        encoding = table.encoding.only(given[column] for column in used).to_dict()
        metadata = replace(metadata, encoding=encoding)
    return replace(
        metadata,
        n_features=inputs.n_features,
        columns=used,
        column_names=names and [names[column] for column in used],
        imputed=inputs.imputed.tolist(),
        texts={column: inputs.texts[column] for column in used if column in inputs.texts},
        allowed={column: inputs.allowed[column] for column in used if column in inputs.allowed},
    )


def _with_networks(metadata: Metadata, inputs: ModelInputs, data: Any) -> Metadata:
    extractors = [extractor for extractor, _ in inputs.networks_in_use()]
    layout = extractors[0].scan_layout_ or (data.layout if data is not None else None)
    return replace(
        metadata,
        preprocessing=list(map(asdict, inputs.preprocessing)),
        layout=layout and layout.as_dict(),
        extractors=[extractor.provenance() for extractor in extractors],
    )


def _learn_images(inputs: ModelInputs, data: Any) -> tuple[str | None, Familiarity]:
    if data is not None:
        return add_novelty(inputs, data.images)
    if inputs.examples and all(map(_exists, inputs.examples)):
        return add_novelty(inputs, inputs.examples)
    warnings.warn(
        "The training images aren't at hand, so this model will label any image but a blank one, "
        "however unlike them. Give export_model data=load_images(...).",
        FeaturelabWarning,
        stacklevel=4,
    )
    return None, Familiarity()


def _exists(image: Any) -> bool:
    return isinstance(image, np.ndarray) or Path(getattr(image, "path", image)).exists()
