"""`featurelab predict`: an exported model and some scans to CSV on standard output."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from featurelab.base.errors import InputError
from featurelab.cli import options


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.onnx, or a run's folder.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Scans, or folders of them.")],
    per_patient: Annotated[
        bool, Option("--per-patient", help="One row a patient: the mean of their images.")
    ] = False,
    labels: Annotated[
        Path | None,
        Option(help="Sheet of patient ids, for --per-patient. Default: labels.csv in the folder."),
    ] = None,
    sheet: options.Sheet = None,
    id_column: options.IdColumn = None,
    patient_column: options.PatientColumn = None,
    patients: options.Patients = "auto",
    series: options.Series = None,
    slices: options.Slices = None,
    skip_unreadable: options.SkipUnreadable = False,
    jobs: Annotated[int | None, Option(help="Threads. Default: one a core.")] = None,
) -> None:
    """Label scans. Prints CSV: file, predicted, then each class's probability."""
    from featurelab.base.spreadsheet import write_rows
    from featurelab.datasets.scans.images import find_images, load_images
    from featurelab.export.predictions import image_rows, patient_rows
    from featurelab.export.predictor import load_model

    by_folder = per_patient and len(paths) == 1 and paths[0].is_dir()
    if not by_folder and (labels or sheet or id_column or patient_column or patients != "auto"):
        raise InputError("Options for patient ids need --per-patient, and one folder as PATH.")
    verbose = sys.stderr.isatty()
    predictor = load_model(model, jobs, verbose)
    if not predictor.preprocessing:
        raise InputError(
            f"{model} was fitted to a table, not to images. In Python, give the table to "
            "featurelab.load_model(path).predict."
        )
    if by_folder:
        found = load_images(
            paths[0],
            labels,
            sheet=sheet,
            id_column=id_column,
            patient_column=patient_column,
            patients=patients,
            classes="none",
            series=series,
            slices=slices,
            skip_unreadable=skip_unreadable,
            verbose=verbose,
        )
    else:
        found = find_images(paths, series=series, slices=slices, skip_unreadable=skip_unreadable)
    for note in found.notes:
        echo(note, err=True)
    table = patient_rows if per_patient else image_rows
    # Whatever the locale, which may lack the letters of a file's name.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    write_rows(sys.stdout, *table(found, predictor.classes_, predictor.predict_proba(found.images)))
    sys.stdout.flush()  # A full disk or a closed pipe would otherwise show only as Python exits.
