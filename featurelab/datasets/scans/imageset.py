"""Images with their labels and groups."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from featurelab.datasets.scans.layout import ScanLayout
from featurelab.datasets.scans.masks import Masks

if TYPE_CHECKING:
    from featurelab.base.tasks import Task


@dataclass(frozen=True, eq=False, repr=False)
class ImageSet:
    """Images with their labels and groups. Every array has one value an image.

    Attributes
    ----------
    images : ndarray of ImageRef
    target : ndarray of str or float
        Classes, or numbers for a regression. Empty strings where no labels were asked for.
    groups : ndarray of str
        The patient where known, and otherwise a group inferred from the images. Those that share a
        picture are joined.
    files : ndarray of str
        The images' names.
    folds : ndarray or None
        The sheet's `fold` column, with each group kept in one fold.
    moved : ndarray of bool, or None
        The images that left the sheet's fold for that of their group.
    patients : ndarray of str, or None
        Empty strings for any images whose patient is unknown.
    split : ndarray of str, or None
        "train", "validation" or "test", as the folders or the sheet give it. It may divide groups.
    unreadable : list of str
        The files that `skip_unreadable` left out.
    notes : list of str
        What was skipped, unmatched or joined, in sentences for the user.
    signatures, surveyed : ndarray
        What the load saw of each image's pixels and header, which `audit` reuses.
    task : {"classification", "regression"}
    layout : ScanLayout or None
        How the scans were chosen, cut into slices and scaled.
    masks : object or None
        What `mask` finds the masks with.
    group_source : str
        What gave the patients: "sheet", "headers", "pattern" or "folders"; "paths" if they were
        guessed from names; "inferred" if any image has none, and was grouped by its pixels.
    """

    images: np.ndarray
    target: np.ndarray
    groups: np.ndarray
    files: np.ndarray
    folds: np.ndarray | None = None
    moved: np.ndarray | None = None
    patients: np.ndarray | None = None
    split: np.ndarray | None = None
    unreadable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    signatures: np.ndarray | None = None
    surveyed: np.ndarray | None = None
    task: "Task" = "classification"
    layout: ScanLayout | None = None
    masks: Masks | None = None
    group_source: str = ""

    def mask(self, row: int) -> np.ndarray | None:
        """Return the mask of an image's lesion, or None if it has none.

        Parameters
        ----------
        row : int
            The image's place in `images`.

        Returns
        -------
        mask : bool ndarray with the height and width of `read_pixels(images[row])`, or None
        """
        if self.masks is None or self.surveyed is None:
            return None
        return self.masks.of_slice(self.surveyed[row])

    def with_masks(self, folder: str | Path | None) -> Self:
        """Return the same images, with their masks taken from a folder.

        Parameters
        ----------
        folder : str, Path or None
            As `masks` of `load_images`. None changes nothing.
        """
        if folder is None or self.masks is None:
            return self
        return replace(self, masks=self.masks.in_folder(folder))

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        classes = sorted(set(self.target.tolist()) - {""})
        target = "regression" if self.task == "regression" else f"classes={classes}"
        return f"ImageSet({len(self)} images, {len(set(self.groups))} groups, {target})"
