"""Options for loading images, shared by the commands. Each is named as in `load_images`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="Folder of scans.")]
Labels = Annotated[
    Path | None,
    Option("--labels", help="CSV or Excel sheet of labels. Default: labels.csv in the folder."),
]
Sheet = Annotated[str | None, Option("--sheet", help="Worksheet of an Excel file.")]
IdColumn = Annotated[
    str | None,
    Option("--id-column", help="Column that names a file, patient, accession number or series."),
]
LabelColumn = Annotated[str | None, Option("--label-column", help="Column of class labels.")]
PatientColumn = Annotated[str | None, Option("--patient-column", help="Column of patient ids.")]
Patients = Annotated[
    str,
    Option(
        "--patients",
        help="Source of patient ids: auto (sheet, then headers), folders, or none.",
    ),
]
Classes = Annotated[
    str,
    Option(
        "--classes",
        help="Source of classes: auto, folders, sequence (T1...), tumour (from masks) or none.",
    ),
]
Series = Annotated[
    str | None,
    Option("--series", help="Keep these series, by words or wildcards, as in 't1ce,*flair*'."),
]
Slices = Annotated[
    str | None,
    Option("--slices", help="Keep these slices of each volume, as START:STOP[:STEP] from 0."),
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Leave out unreadable images, and record which.")
]
Store = Annotated[
    Path | None,
    Option("--store", help="Folder that caches features. Default: in the user's cache folder."),
]
