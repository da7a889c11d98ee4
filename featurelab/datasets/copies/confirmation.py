"""A closer look at pictures whose thumbnails agree.

Thumbnails can't tell a copy from the next thin slice, or from the same slice after contrast agent.
Both belong in one group, but an audit mustn't count them as copies.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from featurelab.base.threads import worker_threads
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.copies.thumbnails import FLIPS
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.references import ImageRef

_SIDE = 128
_SMOOTH = Image.Resampling.BILINEAR
_CONFIRM = 0.96
_BLOCK = 256


def confirm_copies(images: np.ndarray, look_alikes: list[list[int]], sets: DisjointSets) -> None:
    """Within each list of rows, merge the sets of those whose fine detail agrees."""
    # Blocks that overlap keep the work linear where one picture has thousands of copies.
    blocks = [
        np.array(rows[start : start + _BLOCK])
        for rows in look_alikes
        for start in range(0, max(1, len(rows) - _BLOCK // 2), _BLOCK // 2)
    ]
    with worker_threads() as pool:
        found = pool.map(_agreeing, (images[rows] for rows in blocks))
        for rows, (first, second) in zip(blocks, found, strict=True):
            sets.join(rows[first], rows[second])


def _agreeing(images: np.ndarray) -> tuple[np.ndarray, ...]:
    greys = [_shrunk(image) for image in images]
    # A small copy has lost the finest detail, so all are compared at its size.
    size = min(grey.width for grey in greys), min(grey.height for grey in greys)
    details = np.stack([_fine_detail(grey.resize(size, _SMOOTH)) for grey in greys])
    flat = details.reshape(len(details), -1)
    cosines = [flat @ details[:, ::down, ::across].reshape(flat.shape).T for down, across in FLIPS]
    return np.nonzero(np.max(cosines, axis=0) > _CONFIRM)


def _shrunk(image: ImageRef) -> Image.Image:
    grey = Image.fromarray(read_pixels(image)).convert("L")
    return grey.resize((min(grey.width, _SIDE), min(grey.height, _SIDE)), _SMOOTH)


def _fine_detail(grey: Image.Image) -> np.ndarray:
    """Return the band of detail that resizing and compression spare, at unit length."""
    values = np.asarray(grey, dtype=np.float32)
    band = gaussian_filter(values, 1) - gaussian_filter(values, 2)
    strength = np.abs(band)
    # Damp the strongest edges, or the skull alone would decide.
    band /= strength + 5 * strength[values >= np.floor(values.mean())].mean() + 1e-6
    return band / (np.linalg.norm(band) + 1e-6)
