"""The little that is kept of each image, by which its copies and relatives are found."""

import numpy as np
from PIL import Image

_THUMBNAIL = 32
SIGNATURE = np.dtype([("thumbnail", "u1", (_THUMBNAIL, _THUMBNAIL))])
# Raise this whenever `signature` changes, so that no cache serves the old ones.
SIGNATURE_VERSION = 1


def signature(pixels: np.ndarray) -> np.void:
    """Return the `SIGNATURE` record of grey or colour uint8 pixels."""
    grey = Image.fromarray(pixels).convert("L")
    thumbnail = grey.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR)
    return np.array([(np.asarray(thumbnail),)], SIGNATURE)[0]
