"""Any image as 8-bit pixels, and its content key."""

import io
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from featurelab.base.cache.keys import hash_content, hash_file, hash_values
from featurelab.base.errors import InputError
from featurelab.datasets.scans.assembly import Assembly, File, changed_error, file_stamp, stamp_of
from featurelab.datasets.scans.formats import decode, describe, format_of, reading
from featurelab.datasets.scans.formats.common import square_shape
from featurelab.datasets.scans.formats.pictures import is_tiff, plain_jpeg
from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.references import ImageRef, content_key
from featurelab.datasets.scans.stacks import make_stacks

AnyImage = ImageRef | str | Path | np.ndarray

_MAX_JPEG_BYTES = 32 << 20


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
    if isinstance(image, ImageRef) and image.channel is not None:
        pixels = read_pixels(replace(image, channel=None))
        return pixels if pixels.ndim == 2 else pixels[..., image.channel].copy()
    if (content := jpeg_content(image)) and (plain := plain_jpeg(content)) is not None:
        return plain
    reference = image if isinstance(image, ImageRef) else None
    path, window = (
        (image.path, image.window) if isinstance(image, ImageRef) else (Path(image), None)
    )
    if reference and not reference.source:
        _check_unchanged(reference)
    source = reference.source if reference and reference.source else _source(path, reference)
    if source is None:
        return np.ascontiguousarray(to_uint8(decode(path)[0], window))
    assembly, place = source
    pixels = to_uint8(assembly.values()[place], window)
    # A view would let the caller write into the shared volume.
    return square_pixels(pixels, assembly.aspect).copy()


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
        return image.pixels_key
    if isinstance(image, np.ndarray):
        return content_key(hash_values(_plane(image)))
    if content := jpeg_content(image):
        return content_key(hash_content(content))
    source = None if is_tiff(path := Path(image)) else _source(path, None)
    return content_key(source[0].digest if source else File.at(path).digest)


def jpeg_name(image: ImageRef | str | Path) -> str | None:
    """Return the path of an image that is named as a JPEG, and is to be read just as it is."""
    if isinstance(image, ImageRef) and (image.source or image.window):
        return None
    name = os.fspath(image.path if isinstance(image, ImageRef) else image)
    return name if name.lower().endswith((".jpg", ".jpeg")) else None


def jpeg_content(image: ImageRef | str | Path) -> bytes | None:
    """Read the commonest kind of file in the fewest calls, so that many threads can feed a GPU."""
    if not (name := jpeg_name(image)):
        return None
    try:
        with io.FileIO(name) as file:
            status = os.fstat(file.fileno())
            changed = isinstance(image, ImageRef) and image.stamp not in (None, stamp_of(status))
            if changed or status.st_size > _MAX_JPEG_BYTES:
                return None
            return file.read(status.st_size)
    except (OSError, ValueError):  # The general way reports it.
        return None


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


def _source(path: Path, reference: ImageRef | None) -> tuple[Assembly, int] | None:
    """Lay a file out by itself and find the image in it. A plain picture needs no assembly."""
    with reading(path):
        if format_of(path) in (None, "pictures", "figshare") and not is_tiff(path):
            return None
    header = describe(path)
    if header.skipped_as:
        raise InputError(f"{path} is one of the {header.skipped_as}, and no scan; give a scan.")
    files, stacks = {path: File.at(path)}, make_stacks([header])
    with reading(path):
        stacks[0].check_size()
    slices = {found[1]: found[2:] for s in stacks for found in s.slices(files)}
    if (source := slices.get(reference.index if reference else None)) is None:
        raise InputError(f"{path} holds {len(slices)} slices; list them with find_images first.")
    return source


def _check_unchanged(image: ImageRef) -> None:
    with reading(image.path):
        same = image.stamp in (None, file_stamp(image.path))
        same = same or content_key(hash_file(image.path), image.index, image.window) == image.key
    if not same:
        raise changed_error(image.path)
