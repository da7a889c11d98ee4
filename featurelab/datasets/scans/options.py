"""How to read a folder of scans, as one value. Commands import this for `--help`: keep it light."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from featurelab.base.checks import check_choice

CLASS_SOURCES = ("auto", "folders", "sequence", "tumour", "none")


@dataclass(frozen=True)
class ScanOptions:
    """The arguments of `load_images` that decide its result. Their meanings are given there."""

    labels: str | Path | None = None
    sheet: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    patient_column: str | None = None
    patients: str = "auto"
    classes: str = "auto"
    series: str | None = None
    slices: str | slice | None = None
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        check_choice("classes option", self.classes, CLASS_SOURCES)

    @property
    def names_columns(self) -> bool:
        """Whether any option describes a label sheet."""
        return bool(self.sheet or self.id_column or self.label_column or self.patient_column)

    def sheet_for(self, root: Path) -> Path | None:
        """Return the label sheet that was named, or else the labels.csv in `root`, if any."""
        if self.labels:
            return Path(self.labels).expanduser()
        return next((path for path in root.glob("*") if path.name.lower() == "labels.csv"), None)

    def for_blind_set(self, root: Path, labels: Path | None) -> Self:
        """Return the options that read another folder alike, with its own sheet if it has one."""
        blind = replace(self, labels=labels)
        if (path := blind.sheet_for(root.expanduser())) is None:
            return replace(
                blind, sheet=None, id_column=None, label_column=None, patient_column=None
            )
        return replace(blind, sheet=None) if path.suffix.lower() in (".csv", ".tsv") else blind
