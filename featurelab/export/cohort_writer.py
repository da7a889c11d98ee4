"""What a model for patients holds besides its graph: its extractors, and their networks."""

from base64 import b64encode
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from featurelab.base.errors import InputError
from featurelab.export.conversion.inputs import ModelInputs
from featurelab.export.metadata import CohortFacts, Metadata, network_key


def with_cohort(
    metadata: Metadata, inputs: ModelInputs, last: Any, data: Any
) -> tuple[Metadata, dict[str, str]]:
    """Return the metadata of a model whose last step is `last`, and the networks by their keys.

    The graph's input is the covariates in use, and then each extractor's columns in use.
    """
    if data is not None and not hasattr(data, "sites"):
        raise InputError(f"data is a {type(data).__name__}; give the Cohort that was fitted to.")
    used = inputs.used
    covariates = used[used < inputs.n_features].tolist()
    names = [(inputs.feature_names or [""] * inputs.n_features)[column] for column in covariates]
    if not all(names):
        raise InputError("The covariates have no names; fit the pipeline to Cohort.X, a DataFrame.")
    saved: list[dict[str, Any]] = []
    networks, features = {}, []
    for extractor, span in inputs.patient_extractors:
        if len(columns := used[(used >= span.start) & (used < span.stop)] - span.start):
            settings, network = extractor.saved()
            if network:
                networks[network_key(len(saved))] = b64encode(network).decode()
            saved.append({"settings": settings, "columns": columns.tolist()})
            features += np.asarray(extractor.get_feature_names_out())[columns].tolist()
    layout = inputs.patient_extractors[0][0].cohort_layout_.as_dict()
    rule = _threshold(metadata.classes, last, data and data.positive)
    place = {column: number for number, column in enumerate(used.tolist())}
    changed = replace(
        metadata,
        n_features=len(used),
        columns=list(range(len(used))),
        column_names=names + features,
        imputed=[place[column] for column in inputs.imputed.tolist()],
        texts={place[column]: v for column, v in inputs.texts.items() if column in place},
        allowed={place[column]: v for column, v in inputs.allowed.items() if column in place},
        cohort=CohortFacts(layout, names, saved, *rule),
    )
    return changed, networks


def _threshold(classes: list[Any], last: Any, positive: Any) -> tuple[Any, float | None]:
    """Return the class that is looked for, and the pipeline's probability from which it is said."""
    if len(classes) != 2:
        return None, None
    if isinstance(last, TunedThresholdClassifierCV):
        threshold, positive = last.best_threshold_, last._curve_scorer._get_pos_label()
    elif isinstance(last, FixedThresholdClassifier):
        threshold, positive = last.threshold, last.pos_label
    else:
        return positive if positive in classes else classes[1], 0.5
    if last.response_method == "decision_function" or not hasattr(last, "predict_proba"):
        return None, None
    found = classes[1 if positive is None else classes.index(positive)]
    return found, 0.5 if threshold == "auto" else float(threshold)
