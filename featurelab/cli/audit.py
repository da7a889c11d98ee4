"""`featurelab audit`: what in a data set would inflate a score."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from featurelab.cli import options
from featurelab.datasets.scans.options import ScanOptions

_EXAMPLES = 5
_TITLES = {
    "test_in_train": "Test images that occur in training",
    "validation_in_train": "Validation images that occur in training",
    "conflicts": "Copies with conflicting labels",
    "copies": "Sets of copies",
    "similar_ids": "Ids that differ by a suffix",
    "moved": "Images moved to another fold",
}


@options.scan_options()
def audit(
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every file named.")] = False,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Blind set to check against the first folder.")
    ] = None,
    test_labels: options.TestLabels = None,
    store: options.Store = None,
    *,
    scans: ScanOptions,
) -> None:
    """Find copies, leaks between given splits, class imbalance and shortcuts."""
    from featurelab import evaluation
    from featurelab.base.cache.locations import default_store
    from featurelab.datasets.tables.columns import some

    store, verbose = store or default_store(), sys.stderr.isatty()
    found, blind = options.load(data, scans, store, verbose), None
    if test:
        unlabelled = replace(scans.for_blind_set(test, test_labels), classes="none")
        blind = options.load(test, unlabelled, store, verbose)
    result = evaluation.audit(found, blind, verbose=verbose)
    if as_json:
        echo(json.dumps({**result.as_dict(), "details": result.details}, indent=2))
        return

    counts = ", ".join(f"{name} {count:,}" for name, count in result.class_counts.items())
    echo(f"Images: {result.n_images:,} ({result.n_distinct:,} distinct)")
    echo(f"Patients: {result.n_patients or 'unknown'}")
    echo(f"Groups: {result.n_groups:,} ({result.group_source})\nClasses: {counts or 'none'}\n")
    for finding in result.findings or ["Found no copies, leaks, imbalance or shortcuts."]:
        echo(f"- {finding}")
    for key, title in _TITLES.items():
        if listed := result.details[key]:
            rest = "; --json lists all" if len(listed) > _EXAMPLES else ""
            echo(f"\n{title} ({len(listed):,}{rest}):")
            for item in listed[:_EXAMPLES]:
                echo(f"  {some(item if isinstance(item, list) else [item])}")
