"""What the commands that read scans share: their options, the load, and the printing of notes."""

from collections.abc import Callable, Iterable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from featurelab.base.notes import Caution
from featurelab.datasets.scans.options import ScanOptions

if TYPE_CHECKING:
    from featurelab.datasets.scans.images import ImageSet
    from featurelab.datasets.scans.layout import ScanLayout

Command = Callable[..., None]
Data = Annotated[Path, Argument(metavar="DATA", help="Folder of scans, or a zip file of one.")]
Scans = Annotated[list[Path], Argument(metavar="PATH...", help="Scans, or folders of them.")]
Jobs = Annotated[int | None, Option(help="Threads. Default: one a core.")]
Store = Annotated[
    Path | None, Option(help="Folder that caches features. Default: in the user's cache folder.")
]
TestLabels = Annotated[Path | None, Option(help="Sheet of the blind set's labels.")]

# The type and help of each field of ScanOptions.
_FIELDS: dict[str, tuple[type, str]] = {
    "labels": (Path, "CSV or Excel sheet of labels. Default: labels.csv in the folder."),
    "sheet": (str, "Worksheet of an Excel file."),
    "id_column": (str, "Column that names a file, patient, accession number or series."),
    "label_column": (str, "Column of labels, or one 0/1 column a class, as in a,b,c."),
    "patient_column": (str, "Column of patient ids."),
    "patient_pattern": (
        str,
        "Regular expression over each path, whose first group is the patient.",
    ),
    "patients": (str, "Source of patient ids: auto (sheet, then headers), folders, or none."),
    "classes": (str, "Source of classes: auto, folders, sequence, tumour (from masks) or none."),
    "task": (str, "auto, classification or regression."),
    "masks": (Path, "Folder of lesion masks named like the scans. Default: in or beside each."),
    "series": (str, "Keep these series, by words or wildcards, as in 't1ce,*flair*'."),
    "slices": (str, "Keep these slices of each volume, as START:STOP[:STEP] from 0."),
    "plane": (str, "Plane of the slices: auto, axial, coronal, sagittal or stored."),
    "scaling": (str, "Stretch deep intensities by volume or by slice, or auto."),
    "skip_unreadable": (bool, "Leave out unreadable images, and record which."),
}
READING = ("series", "slices", "skip_unreadable")
PATIENTS = ("labels", "sheet", "id_column", "patient_column", "patient_pattern", "patients")


def scan_options(*names: str) -> Callable[[Command], Command]:
    """Give a command these options, or all of them, gathered in its keyword parameter `scans`."""
    names = names or tuple(_FIELDS)

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**values: object) -> None:
            chosen: dict = {name: values.pop(name) for name in names}
            command(**values, scans=ScanOptions(**chosen))

        others = [p for p in signature(command).parameters.values() if p.name != "scans"]
        shown = signature(command).replace(parameters=[*others, *map(_parameter, names)])
        gather.__signature__ = shown  # type: ignore[attr-defined]
        return gather

    return decorate


def _parameter(name: str) -> Parameter:
    kind, text = _FIELDS[name]
    option = Annotated[kind, Option(f"--{name.replace('_', '-')}", help=text)]  # type: ignore[valid-type]
    default = getattr(ScanOptions, name)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=option)


def load(
    root: Path,
    scans: ScanOptions,
    store: Path | None,
    verbose: bool,
    layout: "ScanLayout | None" = None,
) -> "ImageSet":
    """Load a folder with its labels and groups, and print the notes."""
    from featurelab.datasets.scans.images import load_images

    found = load_images(root, **vars(scans), layout=layout, store=store, verbose=verbose)
    print_notes(found.notes)
    return found


def find(paths: list[Path], scans: ScanOptions, layout: "ScanLayout | None" = None) -> "ImageSet":
    """List the images in files and folders, and print the notes."""
    from featurelab.datasets.scans.images import find_images

    found = find_images(
        paths, masks=scans.masks, layout=layout, **{name: getattr(scans, name) for name in READING}
    )
    print_notes(found.notes)
    return found


def print_notes(notes: Iterable[str]) -> None:
    """Print notes on standard error, but for cautions, which were given as warnings already."""
    for note in notes:
        if not isinstance(note, Caution):
            echo(note, err=True)
