"""`featurelab explain`: a run's model and some scans to heat maps."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from featurelab.cli import options


def explain(
    model: Annotated[Path, Argument(metavar="RUN_DIR", help="A run's folder, or a model.onnx.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Scans, or folders of them.")],
    out: Annotated[Path, Option(help="Folder for the overlays and explanations.csv.")],
    method: Annotated[
        str, Option(help="gradcam, occlusion, or auto: Grad-CAM where there is a gradient.")
    ] = "auto",
    label: Annotated[
        str | None, Option("--class", help="Class to explain. Default: the predicted one.")
    ] = None,
    masks: Annotated[
        Path | None,
        Option(help="Folder of tumour masks named like the scans. Default: in or beside each."),
    ] = None,
    series: options.Series = None,
    slices: options.Slices = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: Annotated[int | None, Option(help="Threads. Default: one a core.")] = None,
) -> None:
    """Draw where in each scan the model finds its evidence."""
    from featurelab.datasets.scans.images import find_images
    from featurelab.explain import Explainer, write_explanations

    explainer = Explainer(model, method, jobs)
    found = find_images(paths, series=series, slices=slices, skip_unreadable=skip_unreadable)
    for note in found.notes:
        echo(note, err=True)
    if method == "auto" and explainer.method == "occlusion":
        echo("This model has no gradient for Grad-CAM, so the maps come from occlusion.", err=True)
    summary = write_explanations(
        explainer, found, out, label=label, masks=masks, verbose=sys.stderr.isatty()
    )
    echo("\n".join(summary.sentences()))
