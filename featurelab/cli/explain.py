"""`featurelab explain`: a run's model and some scans to heat maps."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from featurelab.cli import options
from featurelab.datasets.scans.options import ScanOptions


@options.scan_options(*options.READING, "masks")
def explain(
    model: Annotated[Path, Argument(metavar="RUN_DIR", help="A run's folder, or a model.onnx.")],
    paths: options.Scans,
    out: Annotated[Path, Option(help="Folder for the overlays and explanations.csv.")],
    method: Annotated[
        str, Option(help="attention, gradcam, occlusion, or auto: the first that works.")
    ] = "auto",
    label: Annotated[
        str | None, Option("--class", help="Class to explain. Default: the predicted one.")
    ] = None,
    jobs: options.Jobs = None,
    *,
    scans: ScanOptions,
) -> None:
    """Draw where in each scan the model finds its evidence."""
    from featurelab.explain import Explainer, write_explanations

    explainer = Explainer(model, method, jobs)
    found = options.find(paths, scans, explainer.predictor.layout)
    if method == "auto" and explainer.method == "occlusion":
        echo("This model has no gradient for Grad-CAM, so the maps come from occlusion.", err=True)
    summary = write_explanations(explainer, found, out, label=label, verbose=sys.stderr.isatty())
    echo("\n".join(summary.sentences()))
