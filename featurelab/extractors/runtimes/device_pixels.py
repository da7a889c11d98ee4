"""Decoding, scaling and resizing on a GPU, where a host's cores would starve the network."""

import io
import math
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.datasets.scans.raw import RawImage
from featurelab.extractors.quiet import silenced
from featurelab.extractors.runtimes.driver import device_arrays

Squares = dict[Preprocessing, np.ndarray]

_FEWEST_ALIKE = 16  # Fewer don't repay the calls that a batch takes.
_MOST_VALUES = 32 << 20  # In a batch. As float32 they take 128 MB.
_MOST_LEVELS_APART = 2  # Two decoders of JPEG round differently.


class DevicePixels:
    """Turns batches of like images into a network's input.

    Parameters
    ----------
    arrays : module
        CuPy, or NumPy with a `decoder` on the CPU.
    decoder : nvimgcodec.Decoder or None
        Without one, JPEGs are left to the host.

    Attributes
    ----------
    decodes, decodes_colour : bool
        Whether it takes grey JPEGs, and whether colour ones too.
    """

    def __init__(self, arrays: ModuleType, decoder: Any) -> None:
        self._arrays, self._decoder = arrays, decoder
        self.decodes = self.decodes_colour = decoder is not None
        # A batch at a time, since CuPy keeps from the network all the memory that it has ever used.
        self._working = threading.Lock()
        self._weights = lru_cache(maxsize=64)(self._send_weights)

    def squares(
        self, images: Sequence[RawImage], steps: Collection[Preprocessing]
    ) -> list[Squares | None]:
        """Return what each of `steps` makes of each image, or None where the host must do that."""
        found: list[Squares | None] = [None] * len(images)
        by_kind = defaultdict(list)
        for index, image in enumerate(images):
            by_kind[image.kind].append(index)
        for alike in by_kind.values():
            first = images[alike[0]]
            size = _MOST_VALUES // math.prod(first.shape)
            decodes = self.decodes if len(first.shape) == 2 else self.decodes_colour
            is_able = decodes or not isinstance(first.content, bytes)
            if not is_able or min(size, len(alike)) < _FEWEST_ALIKE:
                continue
            for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
                # A damaged file or a full device costs only speed: the host reports any real fault.
                with self._working, suppress(Exception):
                    resized = self._batch([images[index] for index in batch], steps)
                    for row, index in enumerate(batch):
                        found[index] = {each: each.padded(resized[each][row]) for each in steps}
        return found

    def _batch(self, images: list[RawImage], steps: Collection[Preprocessing]) -> Squares:
        """Return, for each of `steps`, all the images resized."""
        if isinstance(images[0].content, bytes):
            # These own their memory on the device, and so are kept until all is fetched.
            decoded = self._decode(images)
            pixels = self._arrays.stack([self._arrays.asarray(each) for each in decoded])
        else:
            values = self._arrays.asarray(np.stack([image.content for image in images]))
            pixels = to_uint8(values, images[0].window)
        pixels = pixels.reshape(*pixels.shape[:3], -1)
        return {each: self._resize(pixels, each) for each in steps}

    def _decode(self, images: list[RawImage]) -> list[Any]:
        from nvidia.nvimgcodec import ColorSpec, DecodeParams

        colours = ColorSpec.GRAY if len(images[0].shape) == 2 else ColorSpec.SRGB
        contents = [image.content for image in images]
        decoded = self._decoder.decode(contents, params=DecodeParams(color_spec=colours))
        if any(each is None for each in decoded):
            raise ValueError("A JPEG can't be decoded.")
        return decoded

    def _resize(self, pixels: Any, steps: Preprocessing) -> np.ndarray:
        """Apply Pillow's weights as two products, and round after each as it does."""
        (rows, columns), (height, width) = pixels.shape[1:3], steps.fitted(pixels.shape[1:3])
        planes = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        lines = _rounded(planes.reshape(-1, columns) @ self._weights(columns, width).T)
        planes = _rounded(self._weights(rows, height) @ lines.reshape(len(pixels), -1, rows, width))
        resized = planes.transpose(0, 2, 3, 1).astype(np.uint8, order="C")
        return resized if isinstance(resized, np.ndarray) else resized.get()

    def _send_weights(self, old: int, new: int) -> Any:
        from featurelab.datasets.scans.resizing import weight_matrix

        return self._arrays.asarray(weight_matrix(old, new))


def device_pixels() -> DevicePixels | None:
    """Return the most that this process's GPU can do, and gets right on trial pictures."""
    return _device_pixels(os.getpid())


@cache
def _device_pixels(process: int) -> DevicePixels | None:
    arrays = decoder = None
    # Each library has its own errors, and nvImageCodec lists every optional codec that it lacks.
    with silenced():
        with suppress(Exception):
            arrays = device_arrays()
            decoder = arrays and open_decoder()
        if not arrays:
            return None
        device = DevicePixels(arrays, decoder)
        grey = np.add.outer(3 * np.arange(48), 2 * np.arange(56)).astype(np.uint8)
        if not _agrees(device, RawImage(2 * grey.astype(np.int16), grey.shape, (0.0, 510.0)), grey):
            return None
        # Decoders differ most in how they enlarge the colours, which sharp edges show.
        colour = np.dstack([grey, 255 * (grey // 20 % 2), grey[::-1]])
        device.decodes = _agrees(device, *_as_jpeg(grey))
        device.decodes_colour = device.decodes and _agrees(device, *_as_jpeg(colour))
    return device


def _agrees(device: DevicePixels, image: RawImage, pixels: np.ndarray) -> bool:
    """Tell whether the device makes of an image what the host makes of its `pixels`."""
    steps = Preprocessing(32)
    expected = steps.square(pixels).astype(int)
    made = device.squares([image] * _FEWEST_ALIKE, [steps])
    return all(each and np.abs(each[steps] - expected).max() <= _MOST_LEVELS_APART for each in made)


def _as_jpeg(pixels: np.ndarray) -> tuple[RawImage, np.ndarray]:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return RawImage(file.getvalue(), pixels.shape), np.asarray(Image.open(file))


def open_decoder() -> Any:
    """Return nvImageCodec's decoder, on the GPU alone: the host's own is as quick as its CPU's."""
    from nvidia.nvimgcodec import Backend, BackendKind, Decoder

    kinds = BackendKind.HW_GPU_ONLY, BackendKind.GPU_ONLY, BackendKind.HYBRID_CPU_GPU
    return Decoder(backends=[Backend(kind) for kind in kinds], options=":fancy_upsampling=1")


def _rounded(levels: Any) -> Any:
    return np.floor(levels + np.float32(0.5)).clip(0, 255)
