"""Any image as 8-bit pixels, and its content key."""

import threading
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from featurelab.base.cache.keys import hash_file, hash_values
from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import decode, reading
from featurelab.datasets.scans.formats.common import Volume, square_shape
from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.references import ImageRef, content_key, file_stamp

AnyImage = ImageRef | str | Path | np.ndarray

_volumes_lock = threading.Lock()


def read_pixels(image: AnyImage) -> np.ndarray:
    """Return an image upright, with square pixels.

    8-bit data is left as it is. Deeper data is scaled by its percentiles: a volume's as a whole,
    or a single image's.

    Parameters
    ----------
    image : ImageRef, path or ndarray
        One of `ImageSet.images`, a file that holds one picture, or its values.

    Returns
    -------
    pixels : uint8 ndarray of shape (height, width) or (height, width, 3)
    """
    if isinstance(image, np.ndarray):
        return to_uint8(_plane(image))
    if isinstance(image, ImageRef):
        volume = _volume_of(image)
        pixels = to_uint8(volume.values[image.index or 0], image.window)
    else:
        volume = decode(Path(image))
        if len(volume.values) > 1:
            raise InputError(
                f"{image} holds {len(volume.values)} slices; list them with find_images first."
            )
        pixels = to_uint8(volume.values[0])
    pixels = square_pixels(pixels, volume.aspect)
    # A view would let the caller write into the shared volume.
    return pixels.copy() if len(volume.values) > 1 else np.ascontiguousarray(pixels)


def square_pixels(pixels: np.ndarray, aspect: float) -> np.ndarray:
    """Stretch uint8 pixels whose height is `aspect` times their width until they are square."""
    height, width = square_shape(pixels.shape[0], pixels.shape[1], aspect)
    if (height, width) == pixels.shape[:2]:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))


def image_key(image: AnyImage) -> str:
    """Return a hash that changes whenever the image's pixels do.

    Parameters
    ----------
    image : ImageRef, path or ndarray
        As for `read_pixels`.

    Returns
    -------
    key : str
    """
    if isinstance(image, ImageRef):
        return image.key
    if isinstance(image, np.ndarray):
        return content_key(hash_values(_plane(image)))
    with reading(Path(image)):
        return content_key(hash_file(image))


def _plane(values: np.ndarray) -> np.ndarray:
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    shaped = values.size and values.ndim > 1 and values.shape[2:] in ((), (3,))
    if not shaped or values.dtype.kind not in "buif":
        raise InputError(
            f"An image is an array of {values.dtype} with shape {values.shape}; give numbers of "
            "shape (height, width) or (height, width, 3)."
        )
    return values


def _volume_of(image: ImageRef) -> Volume:
    with reading(image.path):
        stamp = file_stamp(image.path)
        digest = None if image.stamp in (None, stamp) else _digest(image.path, stamp)
    # Otherwise the new pixels' features would be cached under the old pixels' key.
    if digest and content_key(digest, image.index, image.window) != image.key:
        raise InputError(f"{image.path} has changed since it was loaded; load the images again.")
    if image.index is None:
        return decode(image.path)
    with _volumes_lock:
        lock, slot = _slot(image.path, stamp)
    with lock:
        if not slot:
            slot.append(decode(image.path))
    return slot[0]


@lru_cache(maxsize=16)
def _digest(path: Path, stamp: int) -> str:
    return hash_file(path)


@lru_cache(maxsize=3)
def _slot(path: Path, stamp: int) -> tuple[threading.Lock, list[Volume]]:
    """Keep a place for a recent volume, which the first thread to want it fills for the rest."""
    return threading.Lock(), []
