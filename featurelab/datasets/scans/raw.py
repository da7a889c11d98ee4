"""Images as their files hold them, for a device that decodes, scales and resizes many at once."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from featurelab.datasets.scans.formats.pictures import plain_jpeg_shape
from featurelab.datasets.scans.pixels import AnyImage, jpeg_content
from featurelab.datasets.scans.references import ImageRef, Window

_END_OF_JPEG = b"\xff\xd9"
_SQUARE = 1e-5  # An aspect this near to one stretches no side by half a pixel.


class RawImage(NamedTuple):
    """A JPEG's bytes, or a slice's values at their own depth with its volume's `window`."""

    content: bytes | np.ndarray
    shape: tuple[int, ...]
    window: Window | None = None

    @property
    def kind(self) -> Hashable:
        """What images must share to travel as one array."""
        return self.shape, self.window, getattr(self.content, "dtype", np.dtype(bytes)).str


def read_raw(image: AnyImage) -> RawImage | None:
    """Read an image that needs only decoding or a known window. None means any other."""
    if isinstance(image, np.ndarray) or getattr(image, "channel", None) is not None:
        return None
    if isinstance(image, ImageRef) and image.source:
        assembly, place = image.source
        if image.window is None or abs(assembly.aspect - 1) > _SQUARE:
            return None
        values = assembly.values()[place].copy()  # A view would keep the whole volume in memory.
        return RawImage(values, values.shape, image.window)
    content = jpeg_content(image)
    # A device's decoder may fill in what a cut file lacks, where the host's reports it.
    if content and content.endswith(_END_OF_JPEG) and (shape := plain_jpeg_shape(content)):
        return RawImage(content, shape)
    return None
