"""How to read a folder of scans, as one value. Commands import this for `--help`: keep it light."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

CLASS_SOURCES = ("auto", "folders", "sequence", "tumour", "none")
PLANES = ("auto", "axial", "coronal", "sagittal", "stored")


@dataclass(frozen=True)
class ScanOptions:
    """The arguments of `load_images` that decide its result. Their meanings are given there."""

    labels: "str | Path | DataFrame | None" = None
    sheet: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    patient_pattern: str | None = None
    patients: str = "auto"
    classes: str = "auto"
    task: str = "auto"
    masks: str | Path | None = None
    series: str | None = None
    slices: str | slice | None = None
    plane: str = "auto"
    scaling: str = "auto"
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        check_choice("classes option", self.classes, CLASS_SOURCES)
        check_choice("task", self.task, ("auto", "classification", "regression"))
        check_choice("plane", self.plane, PLANES)
        check_choice("scaling", self.scaling, ("auto", "volume", "slice"))
        parse_range(self.slices)

    @property
    def names_columns(self) -> bool:
        """Whether any option describes a label sheet."""
        return bool(self.sheet or self.id_column or self.label_column or self.patient_column)

    def sheet_for(self, root: Path) -> Path | None:
        """Return the label sheet's file: the one that was named, or else labels.csv in `root`."""
        from featurelab.datasets.scans.archives import open_folder

        if self.labels is not None and not isinstance(self.labels, str | Path):
            return None
        if self.labels:
            return Path(self.labels).expanduser()
        files = open_folder(root).glob("*")
        return next((path for path in files if path.name.lower() == "labels.csv"), None)

    def for_blind_set(self, root: Path, labels: Path | None) -> Self:
        """Return the options that read another folder alike, with its own sheet if it has one.

        Its masks lie among its scans, since its names may be those of other scans in training.
        """
        blind = replace(self, labels=labels, masks=None)
        if (path := blind.sheet_for(root.expanduser())) is None:
            return replace(
                blind, sheet=None, id_column=None, label_column=None, patient_column=None
            )
        return replace(blind, sheet=None) if path.suffix.lower() in (".csv", ".tsv") else blind


def parse_range(text: str | slice | None) -> slice:
    """Read START:STOP[:STEP], or the number of one slice."""
    if text is None or text == "":
        return slice(None)
    try:
        words = range_text(text) or ":" if isinstance(text, slice) else str(text)
        numbers = [int(part) if part.strip() else None for part in words.split(":")]
        chosen = slice(*numbers) if len(numbers) > 1 else slice(int(words), int(words) + 1 or None)
        chosen.indices(1)
    except (ValueError, TypeError):
        raise InputError(f"slices is {text!r}; give START:STOP[:STEP], such as 40:120.") from None
    return chosen


def range_text(chosen: slice) -> str:
    """Write a range as `parse_range` reads it, or return "" for all slices."""
    text = ":".join(
        "" if end is None else str(end) for end in (chosen.start, chosen.stop, chosen.step)
    )
    return "" if text == "::" else text.removesuffix(":")
