"""Paths of single slices, read as the scans that a model was trained on were."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import format_of, reading
from featurelab.datasets.scans.images import find_images
from featurelab.datasets.scans.layout import ScanLayout


def read_as(
    layout: ScanLayout | None, images: Sequence[Any] | np.ndarray
) -> Sequence[Any] | np.ndarray:
    """Return the images with references in place of scans' paths, and refuse any that don't suit.

    Read alone, a slice would be scaled by its own brightness and not by its series'.
    """
    if layout is None:
        return images
    layout.check(images)
    paths = {row: Path(image) for row, image in enumerate(images) if isinstance(image, str | Path)}
    scans = {row: path for row, path in paths.items() if _depends_on(layout, path)}
    if not scans:
        return images
    # The caller has chosen the slices. All at once, so that a series is read only once.
    found = find_images(scans.values(), layout=replace(layout, slices=""))
    slices = defaultdict(list)
    for reference in found.images:
        slices[reference.path].append(reference)
    images = list(images)
    for row, path in scans.items():
        if len(inside := slices[path.absolute()]) != 1:
            advice = "list them with find_images(paths, layout=...) and its layout first."
            count = f"{path} holds {len(inside)} slices for this model; {advice}"
            raise InputError(" ".join([count, *found.notes]))
        images[row] = inside[0]
    return images


def _depends_on(layout: ScanLayout, path: Path) -> bool:
    with reading(path):
        kind = format_of(path)
    return layout.picture_stacks if kind == "pictures" else kind not in (None, "figshare")
