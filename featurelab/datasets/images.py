"""Folders of scans as image references, labels and groups."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.pixels import image_key
from featurelab.datasets.references import ImageRef, reference_array


@dataclass(frozen=True)
class ImageSet:
    """Images with their labels and groups."""

    images: np.ndarray
    target: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    folds: np.ndarray | None = None
    patients: np.ndarray | None = None
    split: np.ndarray | None = None
    unreadable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _pictures(root: Path) -> list[Path]:
    if not root.exists():
        raise InputError(f"{root} does not exist; check the path.")
    paths = sorted(root.rglob("*")) if root.is_dir() else [root]
    return [path for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".png")]


def load_images(
    root: str | Path,
    labels: str | Path | None = None,
    *,
    sheet: str | None = None,
    id_column: str | None = None,
    label_column: str | None = None,
    patient_column: str | None = None,
    patients: str = "auto",
    classes: str = "auto",
    series: str | None = None,
    slices: str | None = None,
    skip_unreadable: bool = False,
    store: str | Path | None = None,
    verbose: bool = False,
) -> ImageSet:
    """Load class folders, with patients and folds from `labels.csv`."""
    root = Path(root).absolute()
    names = [path.relative_to(root).as_posix() for path in _pictures(root)]
    table = Path(labels) if labels else root / "labels.csv"
    rows = [{"file": name, "label": name.split("/")[0]} for name in names]
    if labels or table.exists():
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = sorted(csv.DictReader(file), key=lambda row: row["file"])
    if len({row["label"] for row in rows}) < 2:
        raise InputError(f"{root} has fewer than two classes; put each class in its own folder.")
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    groups = columns.get("patient", columns["file"])
    images = [
        ImageRef(root / name, name, image_key(root / name), group)
        for name, group in zip(columns["file"].tolist(), groups.tolist(), strict=True)
    ]
    folds = columns["fold"].astype(int) if "fold" in columns else None
    return ImageSet(
        reference_array(images),
        columns["label"],
        groups,
        columns["file"],
        folds,
        columns.get("patient"),
    )


def find_images(
    paths: Iterable[str | Path],
    *,
    series: str | None = None,
    slices: str | None = None,
    skip_unreadable: bool = False,
) -> ImageSet:
    """List the images in files and folders, with no labels."""
    found = [path for root in paths for path in _pictures(Path(root))]
    images = [ImageRef(path, str(path), image_key(path), str(path)) for path in found]
    names = np.array([image.name for image in images])
    return ImageSet(reference_array(images), np.full(len(names), ""), names, names)
