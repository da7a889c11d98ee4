"""`featurelab predict`: an exported model and scans, or a table, to CSV on standard output."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from featurelab.base.errors import InputError
from featurelab.cli import cohorts, options
from featurelab.datasets.scans.options import ScanOptions

if TYPE_CHECKING:
    from featurelab.export.predictions import CsvRows
    from featurelab.export.predictor import Predictor

_FEW_FILES = 16


@options.scan_options(*options.PATIENTS, *options.READING, "masks")
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.onnx, or a study's folder.")],
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Scans, patients, folders, or a table.")
    ],
    per_patient: Annotated[
        bool, Option("--per-patient", help="One row a patient, by the rule that the model saved.")
    ] = False,
    label_unfamiliar: Annotated[
        bool, Option("--label-unfamiliar", help="Label even images unlike those of training.")
    ] = False,
    transpose: Annotated[
        bool, Option("--transpose", help="The table has one column a sample.")
    ] = False,
    jobs: options.Jobs = None,
    *,
    scans: ScanOptions,
) -> None:
    """Label scans, patients or a table's rows. Prints CSV: name, predicted, probabilities."""
    from featurelab.base.spreadsheet import write_rows
    from featurelab.export.model_file import read_model
    from featurelab.export.predictor import Predictor

    few = len(paths) <= _FEW_FILES and all(path.is_file() for path in paths)
    predictor = Predictor(
        *read_model(model),
        jobs,
        sys.stderr.isatty(),
        refuse_unfamiliar=not label_unfamiliar,
        quick_start=few,
    )
    if predictor.cohort_layout:
        rows = _of_cohort(predictor, paths, scans, transpose)
    elif predictor.preprocessing:
        if transpose:
            raise InputError(f"--transpose is for tables, and {model} was fitted to images.")
        rows = _of_scans(predictor, paths, scans, per_patient)
    else:
        for_scans = replace(scans, sheet=None, id_column=None) != ScanOptions()
        if per_patient or for_scans or len(paths) > 1 or paths[0].is_dir():
            raise InputError(
                f"{model} was fitted to a table, not to images. Give it one table as PATH; "
                "its options are --id-column, --sheet and --transpose."
            )
        rows = _of_table(predictor, paths[0], scans, transpose)
    # Whatever the locale, which may lack the letters of a file's name.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    write_rows(sys.stdout, *rows)
    sys.stdout.flush()  # A full disk or a closed pipe would otherwise show only as Python exits.


def _of_scans(
    predictor: "Predictor", paths: list[Path], scans: ScanOptions, per_patient: bool
) -> "CsvRows":
    from featurelab.export.predictions import answer_rows, patient_rows

    if per_patient and len(paths) == 1 and paths[0].is_dir():
        unlabelled = replace(scans, classes="none")
        found = options.load(paths[0], unlabelled, None, predictor.verbose, predictor.layout)
    elif any(getattr(scans, name) != getattr(ScanOptions, name) for name in options.PATIENTS):
        raise InputError("Options for patient ids need --per-patient, and one folder as PATH.")
    else:
        found = options.find(paths, scans, predictor.layout)
    answers = predictor.answer(found.images)
    if refused := int((~answers.accepted).sum()):
        echo(
            f"{refused:,} of {len(found):,} image(s) are blank or unlike the training images, and "
            "get no label. To label them all the same, add --label-unfamiliar.",
            err=True,
        )
    if per_patient:
        return patient_rows(predictor, found, answers)
    return answer_rows(predictor, "file", found.files.tolist(), answers)


def _of_cohort(
    predictor: "Predictor", paths: list[Path], scans: ScanOptions, transpose: bool
) -> "CsvRows":
    from featurelab.datasets import find_patients
    from featurelab.export.cohort_answers import cohort_rows

    unwanted = {name: getattr(scans, name) for name in ("patient_column", "series", "slices")}
    unwanted |= {"patients": scans.patients != "auto", "transpose": transpose}
    cohorts.refuse(unwanted, "doesn't apply to a model for patients; leave it out")
    assert predictor.cohort_layout
    sheet = scans.labels
    if sheet is None and len(paths) == 1 and paths[0].is_dir():
        sheet = scans.sheet_for(paths[0])
    reading = ("id_column", "patient_pattern", "masks", "skip_unreadable")
    cohort = find_patients(
        paths,
        predictor.cohort_layout,
        sheet,
        worksheet=scans.sheet,
        **{name: getattr(scans, name) for name in reading},
    )
    options.print_notes(cohort.notes)
    table = predictor.predict_cohort(cohort)
    if refused := int(table["predicted"].isna().sum()):
        echo(f"{refused:,} patient(s) have no usable scan or mask, and get no answer.", err=True)
    return cohort_rows(table)


def _of_table(predictor: "Predictor", path: Path, scans: ScanOptions, transpose: bool) -> "CsvRows":
    from featurelab.export.predictions import answer_rows
    from featurelab.export.table_input import read_rows

    reading = {"id_column": scans.id_column, "sheet": scans.sheet, "transpose": transpose}
    rows = read_rows(path, predictor.metadata, **reading)
    options.print_notes(rows.notes)
    return answer_rows(predictor, "id", rows.ids.tolist(), predictor.answer(rows))
