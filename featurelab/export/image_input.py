"""A caller's images, read as a model's training scans were."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import format_of, reading
from featurelab.datasets.scans.images import find_images
from featurelab.datasets.scans.layout import ScanLayout


def in_layout(X: Any, layout: ScanLayout | None) -> list[Any]:
    """Return the images, with references in place of the paths of scans.

    Read alone, a slice would be scaled by its own brightness and not by its series'.
    """
    shape: tuple[int, ...] = getattr(X, "shape", ())
    # A table, or one grey or colour picture, rather than a stack of pictures.
    is_matrix = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if isinstance(X, str) or not hasattr(X, "__len__") or is_matrix:
        raise InputError(
            "This model takes a sequence of images: references, paths or pixel arrays. "
            "Put a single image in a list."
        )
    images = list(X)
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
    for row, path in scans.items():
        if len(inside := slices[path.absolute()]) != 1:
            advice = "list them with find_images(paths, layout=model.layout) first."
            count = f"{path} holds {len(inside)} slices for this model; {advice}"
            raise InputError(" ".join([count, *found.notes]))
        images[row] = inside[0]
    return images


def _depends_on(layout: ScanLayout, path: Path) -> bool:
    with reading(path):
        kind = format_of(path)
    return layout.picture_stacks if kind == "pictures" else kind not in (None, "figshare")
