"""The files of a run's folder."""

from pathlib import Path

import numpy as np

from featurelab.extractors import FeatureStore
from featurelab.studies.recipes.pipelines import Steps
from featurelab.studies.report.pages import write_frame
from featurelab.studies.run.outcome import Outcome


def write_outputs(
    folder: Path, outcome: Outcome, extractors: Steps, features: np.ndarray | None
) -> None:
    """Write all but the report. `features` come from the frozen `extractors`."""
    write_frame(folder / "results.csv", outcome.results)
    write_frame(folder / "predictions.csv", outcome.predictions())
    if (tested := outcome.test_predictions()) is not None:
        write_frame(folder / "test_predictions.csv", tested)
    outcome.deployed.model.tofile(folder / "model.onnx")
    (folder / "recipe.toml").write_text(outcome.recipe_toml, encoding="utf-8")
    if features is not None:
        data, about = (
            outcome.data,
            {name: network.provenance() for name, network in extractors},
        )
        FeatureStore(folder / "features.h5").write(
            features,
            np.concatenate([network.get_feature_names_out() for _, network in extractors]),
            data.files,
            data.target,
            data.groups,
            folds=data.folds,
            unreadable=data.unreadable,
            provenance=about if len(about) > 1 else about.popitem()[1],
        )
