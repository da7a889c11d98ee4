"""What can be said of images apart from their anatomy, for an audit."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from featurelab.base.progress import progress_bar
from featurelab.base.threads import thread_count
from featurelab.datasets.scans.formats import describe
from featurelab.datasets.scans.names import sequence_of
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.references import ImageRef
from featurelab.datasets.scans.survey import THUMBNAIL, make_thumbnail

_CHUNK = 1024


class Traits(NamedTuple):
    """One image's size and origin. `volume` names its series or file, and is "" for a picture."""

    height: int
    width: int
    file_type: str
    scanner: str
    sequence: str
    volume: str


def read_traits(images: np.ndarray, verbose: bool = False) -> tuple[list[Traits], np.ndarray]:
    """Return the traits and the thumbnail of each image reference."""
    traits: list[Traits] = []
    thumbnails = np.empty((len(images), THUMBNAIL, THUMBNAIL), dtype=np.uint8)
    with (
        warnings.catch_warnings(action="ignore"),  # Decoders warn of every quirk in every file.
        ThreadPoolExecutor(thread_count()) as pool,
        progress_bar("Auditing images", len(images), verbose) as advance,
    ):
        for start in range(0, len(images), _CHUNK):
            for own, thumbnail in pool.map(_read, images[start : start + _CHUNK]):
                thumbnails[len(traits)] = thumbnail
                traits.append(own)
                advance(1)
    return traits, thumbnails


def _read(image: ImageRef) -> tuple[Traits, np.ndarray]:
    pixels, header = read_pixels(image), describe(image.path)
    header.name = image.name.removesuffix(f"#{image.index}")
    kind = image.path.suffix.lower() if header.format == "pictures" else header.format
    series = header.series and f"{header.patient} {header.series} {image.path.parent}"
    traits = Traits(
        height=pixels.shape[0],
        width=pixels.shape[1],
        file_type=f"{kind} {'grey' if pixels.ndim == 2 else 'colour'}",
        scanner=header.scanner,
        sequence=sequence_of(header) or header.description,
        volume=series if image.index is None else str(image.path),
    )
    return traits, make_thumbnail(pixels)
