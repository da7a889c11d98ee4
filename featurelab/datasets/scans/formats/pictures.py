"""JPEG, PNG, TIFF, BMP and WebP."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from featurelab.datasets.scans.formats.common import MAX_PIXELS, Header, check_size

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_ORIENTATION, _PNG_DEPTH = 274, 24
_START_OF_SCAN, _APP1 = b"\xff\xda", b"\xff\xe1"
# EXIF orientation -> whether to transpose, then the step along rows and along columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def describe(path: Path) -> Header:
    """Count the pages of a TIFF. Other pictures have one, so they stay unopened."""
    if not is_tiff(path):
        return Header(path, "pictures")
    from tifffile import TiffFile

    with TiffFile(path) as file:
        return Header(path, "pictures", slices=len(_pages(file)))


def decode(path: Path) -> np.ndarray:
    """Return the picture upright, with anything transparent laid over black."""
    pages = [0]
    if is_tiff(path):
        from tifffile import TiffFile

        with TiffFile(path) as file:
            pages = _pages(file)
            first = file.pages.first
            # Pillow cuts deep colour to its top byte, and opens few floating-point types.
            if first.bitspersample > 8 or first.sampleformat != 1:
                return np.stack([_deep_page(file.pages[page]) for page in pages])
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a turned one.
    with path.open("rb") as stream:
        try:
            picture = Image.open(stream, formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError("it is empty, damaged or not a picture") from None
        except Image.DecompressionBombError:  # Pillow's own limit is higher, and not ours to quote.
            raise ValueError(f"it has more pixels than the limit of {MAX_PIXELS:,}") from None
        check_size(len(pages), picture.height, picture.width)
        has_channels = picture.mode in ("LA", "RGB", "RGBA")
        if picture.format == "PNG" and has_channels and _png_depth(stream) == 16:
            from imagecodecs import png_decode

            values = _over_black(png_decode(path.read_bytes()))
            return _upright(values, picture.getexif().get(_ORIENTATION, 1))[None]
        return np.stack([_plain_page(picture, page) for page in pages])


def plain_jpeg(content: bytes) -> np.ndarray | None:
    """Decode an intact grey or colour JPEG that says nothing of turning. None means any other.

    It gives `decode`'s pixels, but hardly holds the interpreter's lock.
    """
    from simplejpeg import decode_jpeg

    if not (shape := plain_jpeg_shape(content)):
        return None
    try:
        return decode_jpeg(content, "GRAY")[..., 0] if len(shape) == 2 else decode_jpeg(content)
    except ValueError:
        return None


def plain_jpeg_shape(content: bytes) -> tuple[int, ...] | None:
    """Return the shape that `plain_jpeg` would give, by the header alone."""
    from simplejpeg import decode_jpeg_header

    if not _lacks_metadata(content):
        return None
    try:
        height, width, space, _ = decode_jpeg_header(content)
    except (ValueError, KeyError):  # The latter, for an unusual sampling of the colours.
        return None
    shapes = {"Gray": (height, width), "YCbCr": (height, width, 3)}
    return shapes.get(space) if height * width <= MAX_PIXELS else None


def _lacks_metadata(jpeg: bytes) -> bool:
    """Tell whether the pixels begin before any segment of the kind that holds EXIF and XMP."""
    at = 2
    while (marker := jpeg[at : at + 2]) and marker not in (_START_OF_SCAN, _APP1):
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4])
    return marker == _START_OF_SCAN


def is_tiff(path: Path) -> bool:
    """Tell whether a picture is named as a TIFF, the one kind that has pages."""
    return path.suffix.lower() in (".tif", ".tiff")


def _png_depth(stream: BinaryIO) -> int:
    """Return the bits of a sample, which every PNG gives at one place. Pillow keeps only eight."""
    stream.seek(_PNG_DEPTH)
    return stream.read(1)[0]


def _pages(file: Any) -> list[int]:
    """List the pages that have the first one's shape; the rest are previews."""
    count = len(file.pages)
    if not count or not _chain_ends(file):
        raise ValueError("it is cut short or damaged, so pages are missing")
    check_size(count, 1, 1)
    first = file.pages.first
    if first.size > 4 * first.imagelength * first.imagewidth:
        raise ValueError("its pixels are neither grey nor colour")
    pages = [page.index for page in file.pages if page.shape == first.shape]
    check_size(len(pages), first.imagelength, first.imagewidth)
    return pages


def _chain_ends(file: Any) -> bool:
    """Tell whether the last page found points to no other. tifffile only logs a broken chain."""
    file.filehandle.seek(file.pages.next_page_offset)
    return file.filehandle.read(file.tiff.offsetsize) == bytes(file.tiff.offsetsize)


def _plain_page(picture: Image.Image, page: int) -> np.ndarray:
    picture.seek(page)
    ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in ("L", "RGB", "I", "F") or picture.mode.startswith("I;16"):
        return np.asarray(picture)
    mode = "L" if picture.mode in ("1", "LA") else "RGB"
    if picture.has_transparency_data:
        return _over_black(np.asarray(picture.convert(f"{mode}A")))
    return np.asarray(picture.convert(mode))


def _deep_page(page: Any) -> np.ndarray:
    values = page.asarray()
    if page.axes.startswith("S"):
        values = np.moveaxis(values, 0, -1)
    if page.photometric == 0:  # White is zero.
        values = -values.astype(np.float32)
    return _upright(_over_black(values), page.tags.valueof(_ORIENTATION, 1))


def _over_black(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 or values.shape[2] not in (2, 4):
        return values
    opaque = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    colour = values[..., :-1] * (values[..., -1:] / np.float32(opaque))
    colour = colour[..., 0] if values.shape[2] == 2 else colour
    return np.rint(colour).astype(np.uint8) if values.dtype == np.uint8 else colour


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    transpose, rows, columns = _TURNS.get(orientation, (False, 1, 1))
    return (values.swapaxes(0, 1) if transpose else values)[::rows, ::columns]
