"""A caller's images, read as a model's training scans were."""

from typing import Any

from featurelab.base.errors import InputError
from featurelab.datasets.scans.bare_paths import read_as
from featurelab.datasets.scans.layout import ScanLayout


def in_layout(X: Any, layout: ScanLayout | None) -> list[Any]:
    """Return a model's input as a list of images, with references in place of scans' paths."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    # A table, or one grey or colour picture, rather than a stack of pictures.
    is_matrix = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
    if isinstance(X, str) or not hasattr(X, "__len__") or is_matrix:
        raise InputError(
            "This model takes a sequence of images: references, paths or pixel arrays. "
            "Put a single image in a list."
        )
    return list(read_as(layout, list(X)))
