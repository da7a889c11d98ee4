"""A cohort recipe's settings as scikit-learn steps, from a frame of scans and covariates."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from featurelab import extractors
from featurelab.base.errors import InputError
from featurelab.base.pipelines import Steps
from featurelab.base.tasks import Task
from featurelab.classifiers import make_classifier
from featurelab.datasets.cohorts.cohort import SCANS
from featurelab.datasets.cohorts.layout import CohortLayout
from featurelab.export.metadata import SITE
from featurelab.studies.cohorts.harmonising import SiteHarmoniser
from featurelab.studies.cohorts.steps import BlockScaler
from featurelab.studies.recipes.pipelines import NetworkOptions, Settings, make_selection
from featurelab.studies.recipes.schema import L2_LOGISTIC, as_list

# A ColumnTransformer's name, step and columns.
_Block = tuple[str, Any, list[str]]


def make_extractors(settings: Settings, layout: CohortLayout, options: NetworkOptions) -> Steps:
    """Return the "network" and "texture" extractors that the recipe has for such a cohort."""
    steps: Steps = []
    if (table := "lesion" if layout.masked else "attention") in settings:
        parameters = {**settings[table], **settings.get("network", {}), **options}
        if "backbone" in parameters:
            parameters["backbone"] = as_list(parameters["backbone"])[0]
        if layout.masked:
            steps.append(("network", extractors.LesionExtractor(**parameters)))
        else:
            parameters["random_state"] = settings["evaluation"]["seed"]
            steps.append(("network", extractors.PatientAttentionExtractor(**parameters)))
    texture: dict[str, Any] = dict(settings.get("texture", {}))
    if (texture.pop("without_masks", False) or layout.masked) and "texture" in settings:
        texture |= {key: value for key, value in options.items() if key != "weights"}
        steps.append(("texture", extractors.TextureExtractor(**texture)))
    if not steps:
        masks = "with" if layout.masked else "without"
        raise InputError(f"The recipe has no features for a cohort {masks} masks; add [{table}].")
    return steps


def assemble(
    settings: Settings, sources: Steps, layout: CohortLayout | None, task: Task
) -> Pipeline:
    """Join the features of `sources` and the covariates of `layout`, and add the model.

    With no sources it takes covariates alone, and with no layout images alone.
    """
    images = [_image_block(settings["cohort"], name, source) for name, source in sources]
    covariates = _covariate_blocks(settings["cohort"], layout) if layout else []
    selection: Steps = []
    if images and "selection" in settings:
        selection = [("selection", make_selection(settings)), ("scale", BlockScaler())]
        if covariates and settings["selection"].get("keep_covariates"):
            selected = Pipeline([("features", _side_by_side(images)), *selection])
            images, selection = [("images", selected, images[0][2])], []
    features = _side_by_side(images + covariates)
    if layout and layout.categorical:
        # The two columns of an even split have a variance of a half between them.
        weight = _covariate_weight(settings["cohort"], layout) * 2**0.5
        features.transformer_weights = {"categories": weight}
    return Pipeline([("features", features), *selection, ("classifier", _model(settings, task))])


def _side_by_side(blocks: list[_Block]) -> ColumnTransformer:
    return ColumnTransformer(blocks, sparse_threshold=0)


def _image_block(options: Settings, name: str, source: Any) -> _Block:
    scale = ("scale", BlockScaler(options[f"{name}_weight"]))
    if not options["harmonise"]:
        return name, Pipeline([("extract", source), scale]), [SCANS]
    numbered = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
    )
    with_site = _side_by_side([("extract", source, [SCANS]), ("site", numbered, [SITE])])
    steps = [("with_site", with_site), ("harmonise", SiteHarmoniser()), scale]
    return name, Pipeline(steps), [SCANS, SITE]


def _covariate_weight(options: Settings, layout: CohortLayout) -> float:
    """Return one covariate's weight."""
    return options["covariate_weight"] / len(layout.covariates) ** 0.5


def _covariate_blocks(options: Settings, layout: CohortLayout) -> list[_Block]:
    blocks: list[_Block] = []
    if layout.numeric:
        weight = _covariate_weight(options, layout) * len(layout.numeric) ** 0.5
        blocks.append(("numbers", BlockScaler(weight), list(layout.numeric)))
    if layout.categorical:
        # Not standardised, which would let a rare category outweigh all the rest.
        encoder = make_pipeline(
            SimpleImputer(strategy="most_frequent", keep_empty_features=True),
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        )
        blocks.append(("categories", encoder, list(layout.categorical)))
    return blocks


def _model(settings: Settings, task: Task) -> Any:
    options = settings["cohort"]
    if task == "regression":
        return RidgeCV(tuple(np.logspace(-1, 3, 9).round(2).tolist()))
    if options["classifier"] == L2_LOGISTIC:
        return LogisticRegression(C=options["C"], max_iter=1000)
    seed = settings["evaluation"]["seed"]
    return make_classifier(options["classifier"], random_state=seed, scaling="shared")
