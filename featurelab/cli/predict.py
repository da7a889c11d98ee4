"""`featurelab predict`: an exported model and some scans to CSV on standard output."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from featurelab.base.errors import InputError
from featurelab.cli import options
from featurelab.datasets.scans.options import ScanOptions


@options.scan_options(*options.PATIENTS, *options.READING)
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.onnx, or a run's folder.")],
    paths: options.Scans,
    per_patient: Annotated[
        bool, Option("--per-patient", help="One row a patient: the mean of their images.")
    ] = False,
    jobs: options.Jobs = None,
    *,
    scans: ScanOptions,
) -> None:
    """Label scans. Prints CSV: file, predicted, then each class's probability."""
    from featurelab.base.spreadsheet import write_rows
    from featurelab.export.predictions import image_rows, patient_rows
    from featurelab.export.predictor import load_model

    by_folder = per_patient and len(paths) == 1 and paths[0].is_dir()
    if not by_folder and (scans.labels or scans.names_columns or scans.patients != "auto"):
        raise InputError("Options for patient ids need --per-patient, and one folder as PATH.")
    verbose = sys.stderr.isatty()
    predictor = load_model(model, jobs, verbose)
    if not predictor.preprocessing:
        raise InputError(
            f"{model} was fitted to a table, not to images. In Python, give the table to "
            "featurelab.load_model(path).predict."
        )
    if by_folder:
        found = options.load(paths[0], replace(scans, classes="none"), None, verbose)
    else:
        found = options.find(paths, scans)
    table = patient_rows if per_patient else image_rows
    # Whatever the locale, which may lack the letters of a file's name.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    write_rows(sys.stdout, *table(found, predictor.classes_, predictor.predict_proba(found.images)))
    sys.stdout.flush()  # A full disk or a closed pipe would otherwise show only as Python exits.
