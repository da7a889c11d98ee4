"""Any image as 8-bit pixels, and its content key."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from featurelab.base.errors import InputError
from featurelab.base.hashing import hash_file, hash_values
from featurelab.datasets.intensity import to_uint8
from featurelab.datasets.references import ImageRef, content_key

AnyImage = ImageRef | str | Path | np.ndarray


def read_pixels(image: AnyImage) -> np.ndarray:
    """Return an image as uint8 of shape (height, width) or (height, width, 3)."""
    if isinstance(image, np.ndarray):
        return to_uint8(image)
    path = image.path if isinstance(image, ImageRef) else Path(image)
    try:
        with Image.open(path) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            plain = picture.mode in ("L", "RGB", "I;16", "I", "F")
            return to_uint8(np.asarray(picture if plain else picture.convert("RGB")))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error}. Replace or remove it.") from error


def image_key(image: AnyImage) -> str:
    """Return a hash that changes whenever the image's pixels do."""
    if isinstance(image, ImageRef):
        return image.key
    if isinstance(image, np.ndarray):
        return content_key(hash_values(image))
    return content_key(hash_file(image))
