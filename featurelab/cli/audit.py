"""`featurelab audit`: what in a data set would inflate a score."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from featurelab.cli import options

_EXAMPLES = 5
_TITLES = {
    "test_in_train": "Test images that occur in training",
    "validation_in_train": "Validation images that occur in training",
    "conflicts": "Copies with conflicting labels",
    "copies": "Sets of copies",
    "similar_ids": "Ids that differ by a suffix",
    "moved": "Images moved to another fold",
}


def audit(
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every file named.")] = False,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Blind set to check against the first folder.")
    ] = None,
    store: options.Store = None,
    labels: options.Labels = None,
    sheet: options.Sheet = None,
    id_column: options.IdColumn = None,
    label_column: options.LabelColumn = None,
    patient_column: options.PatientColumn = None,
    patients: options.Patients = "auto",
    classes: options.Classes = "auto",
    series: options.Series = None,
    slices: options.Slices = None,
    skip_unreadable: options.SkipUnreadable = False,
) -> None:
    """Find copies, leaks between given splits, class imbalance and shortcuts."""
    from functools import partial

    from featurelab import evaluation
    from featurelab.base.cache.locations import default_store
    from featurelab.datasets.scans.images import load_images
    from featurelab.datasets.tables.columns import some

    verbose = sys.stderr.isatty()
    load = partial(
        load_images,
        patients=patients,
        series=series,
        slices=slices,
        skip_unreadable=skip_unreadable,
        store=store or default_store(),
        verbose=verbose,
    )
    found = load(
        data,
        labels,
        sheet=sheet,
        id_column=id_column,
        label_column=label_column,
        patient_column=patient_column,
        classes=classes,
    )
    blind = None if test is None else load(test, classes="none")
    for note in found.notes + (blind.notes if blind else []):
        echo(note, err=True)
    result = evaluation.audit(found, blind, verbose=verbose)
    if as_json:
        echo(json.dumps({**result.as_dict(), "details": result.details}, indent=2))
        return

    counts = ", ".join(f"{name} {count:,}" for name, count in result.class_counts.items())
    echo(f"Images: {result.n_images:,} ({result.n_distinct:,} distinct)")
    echo(f"Patients: {result.n_patients or 'unknown'}\nClasses: {counts or 'none'}\n")
    for finding in result.findings or ["Found no copies, leaks, imbalance or shortcuts."]:
        echo(f"- {finding}")
    for key, title in _TITLES.items():
        if listed := result.details[key]:
            rest = "; --json lists all" if len(listed) > _EXAMPLES else ""
            echo(f"\n{title} ({len(listed):,}{rest}):")
            for item in listed[:_EXAMPLES]:
                echo(f"  {some(item if isinstance(item, list) else [item])}")
