"""Tumour masks, and how much of a map's heat falls inside them."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from featurelab.base.errors import InputError
from featurelab.datasets.scans.discovery import walk
from featurelab.datasets.scans.formats import decode, describe, reading
from featurelab.datasets.scans.formats.common import Header, Volume, check_size, square_shape
from featurelab.datasets.scans.names import case_of, is_mask
from featurelab.datasets.scans.references import ImageRef
from featurelab.datasets.tables.matlab import matlab_array, open_matlab


class Overlap(NamedTuple):
    """Shares that fall inside a mask: of a map's heat, of a centred blob's, and of the pixels."""

    heat: float
    blob: float
    area: float


def heat_in_mask(heat: ArrayLike, mask: ArrayLike) -> Overlap | None:
    """Measure a map against a mask, beside a control that knows nothing of the image.

    The control has the map's own values, moved so that the hottest are nearest the centre. It is
    exactly as concentrated as the map, so only pointing the right way can beat it.

    Parameters
    ----------
    heat : array-like of shape (height, width)
        A map with no negative value, such as `Explanation.heat`.
    mask : array-like of shape (height, width)
        Above zero inside the lesion.

    Returns
    -------
    Overlap, or None if the map is flat or the mask is empty.
    """
    values, inside = np.asarray(heat, dtype=np.float64), np.asarray(mask) > 0
    if values.ndim != 2 or values.shape != inside.shape:
        raise InputError(
            f"The map has shape {values.shape} and the mask {inside.shape}; "
            "give both the image's height and width."
        )
    if not values.any() or not inside.any():
        return None
    rows, columns = (np.arange(side) - (side - 1) / 2 for side in values.shape)
    outside_first = np.argsort(-np.hypot(rows[:, None], columns), axis=None, kind="stable")
    blob = np.sort(values, axis=None)[inside.ravel()[outside_first]]
    shares = values[inside].sum() / values.sum(), blob.sum() / values.sum(), inside.mean()
    return Overlap(*map(float, shares))


class Masks:
    """Finds each image's mask: in `folder`, or else inside the file or beside it."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._listing = lru_cache(maxsize=None)(self._list)
        self._volume = lru_cache(maxsize=1)(_read_mask)

    def find(self, image: ImageRef, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
        """Return the mask of an image that reads with this `shape`, or None if it has none."""
        path = self._file_of(image)
        volume = self._volume(path) if path else None
        if volume is None:
            return None
        count, height, width = volume.values.shape
        found = (count, *square_shape(height, width, volume.aspect))
        scan = (describe(image.path).slices, *shape[:2])
        if found != scan:
            raise InputError(
                f"The mask {path} has {found} slices, rows and columns, and {image.name} has "
                f"{scan}; resample the mask to the scan."
            )
        plane = Image.fromarray(volume.values[image.index or 0])
        return np.asarray(plane.resize((shape[1], shape[0]), Image.Resampling.NEAREST))

    def _file_of(self, image: ImageRef) -> Path | None:
        if not self._folder and image.path.suffix.lower() == ".mat":
            return image.path
        listing = self._listing(self._folder or image.path.parent)
        found = [path for path in listing[case_of(_named(image.path))] if path != image.path]
        if len(found) > 1:  # Masks may be kept in the same class or patient folders as the scans.
            found = [path for path in found if path.parent.name == image.path.parent.name] or found
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} both fit {image.name}; keep one mask.")
        return found[0] if found else None

    def _list(self, folder: Path) -> dict[str, list[Path]]:
        if self._folder:
            files = [path for path, _ in walk(folder)]
        else:
            files = [path for path in sorted(folder.glob("[!.]*.*")) if is_mask(_named(path))]
        cases = defaultdict(list)
        for path in files:
            if path.is_file() and not describe(path).skipped_as:
                cases[case_of(_named(path))].append(path)
        return cases


def _named(path: Path) -> Header:
    return Header(path, "", name=path.name)


def _read_mask(path: Path) -> Volume | None:
    if path.suffix.lower() == ".mat":
        with reading(path), open_matlab(path, "cjdata") as fields:
            if "tumorMask" not in fields:
                return None
            check_size(1, *fields["tumorMask"].shape)
            return Volume(matlab_array(fields["tumorMask"])[None] > 0)
    values, aspect = decode(path)
    values = values.max(axis=3) if values.ndim == 4 else values
    lossy = path.suffix.lower() in (".jpg", ".jpeg")  # JPEG leaves faint ripples around an edge.
    return Volume(values > (values.max() / 2 if lossy else 0), aspect)
