"""Decoding, scaling and resizing on a GPU, where a host's cores would starve the network."""

import io
import math
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from featurelab.base.memory import is_out_of_memory
from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.datasets.scans.raw import RawImage
from featurelab.extractors.quiet import silenced
from featurelab.extractors.runtimes.driver import device_arrays

Squares = dict[Preprocessing, np.ndarray]

_FEWEST_ALIKE = 16  # Fewer don't repay the calls that a batch takes.
_MOST_VALUES = 64 << 20  # In a batch. As float32 they take 256 MB.
_MOST_LEVELS_APART = 2  # Two decoders of JPEG round differently.


class DevicePixels:
    """Turns batches of like images into a network's input.

    Parameters
    ----------
    arrays : module
        CuPy, or NumPy with a `decoder` on the CPU.
    decoder : nvimgcodec.Decoder or None
        Without one, JPEGs are left to the host.
    """

    def __init__(self, arrays: ModuleType, decoder: Any) -> None:
        self._arrays, self._decoder, self._decoding = arrays, decoder, threading.Lock()
        self._weights = lru_cache(maxsize=64)(self._send_weights)

    @property
    def decodes(self) -> bool:
        """Whether it takes JPEGs."""
        return self._decoder is not None

    def squares(
        self, images: Sequence[RawImage], steps: Collection[Preprocessing]
    ) -> list[Squares | None]:
        """Return what each of `steps` makes of each image, or None where the host must do that."""
        found: list[Squares | None] = [None] * len(images)
        by_kind = defaultdict(list)
        for index, image in enumerate(images):
            by_kind[image.kind].append(index)
        for alike in by_kind.values():
            size = _MOST_VALUES // math.prod(images[alike[0]].shape)
            if min(size, len(alike)) < _FEWEST_ALIKE:
                continue
            for batch in (alike[start : start + size] for start in range(0, len(alike), size)):
                made = self._batch([images[index] for index in batch], steps)
                for index, squares in zip(batch, made, strict=False):
                    found[index] = squares
        return found

    def _batch(self, images: list[RawImage], steps: Collection[Preprocessing]) -> list[Squares]:
        """Return nothing if a file can't be decoded, or memory runs out."""
        try:
            if isinstance(images[0].content, bytes):
                # `decoded` owns its memory on the device, and so is kept until all is fetched.
                if not (decoded := self._decode(images)):
                    return []
                pixels = self._arrays.stack([self._arrays.asarray(each) for each in decoded])
            else:
                values = self._arrays.asarray(np.stack([image.content for image in images]))
                pixels = to_uint8(values, images[0].window)
            pixels = pixels.reshape(*pixels.shape[:3], -1)
            resized = {each: self._resize(pixels, each) for each in steps}
        except Exception as error:
            if is_out_of_memory(error):
                return []
            raise
        return [{s: s.padded(resized[s][row]) for s in steps} for row in range(len(images))]

    def _decode(self, images: list[RawImage]) -> list[Any]:
        from nvidia.nvimgcodec import ColorSpec, DecodeParams

        colours = ColorSpec.GRAY if len(images[0].shape) == 2 else ColorSpec.SRGB
        with self._decoding:
            contents = [image.content for image in images]
            decoded = self._decoder.decode(contents, params=DecodeParams(color_spec=colours))
        return [] if any(each is None for each in decoded) else decoded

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
    """Return the most that this process's GPU can do, and gets right on a trial picture."""
    return _device_pixels(os.getpid())


@cache
def _device_pixels(process: int) -> DevicePixels | None:
    with silenced():  # nvImageCodec lists each optional codec that it lacks.
        return _tried(decoding=True) or _tried(decoding=False)


def _tried(decoding: bool) -> DevicePixels | None:
    levels = np.add.outer(3 * np.arange(48), 2 * np.arange(56)).astype(np.uint8)
    Image.fromarray(levels).save(file := io.BytesIO(), "JPEG")
    pixels, steps = np.asarray(Image.open(file)), Preprocessing(32)
    trials = [RawImage(2 * pixels.astype(np.int16), pixels.shape, (0.0, 510.0))]
    trials += [RawImage(file.getvalue(), pixels.shape)] * decoding
    try:
        if not (arrays := device_arrays()):
            return None
        device = DevicePixels(arrays, open_decoder() if decoding else None)
        made = device.squares(trials * _FEWEST_ALIKE, [steps])
    except Exception:  # A library is missing, or is for another CUDA; each has its own errors.
        return None
    expected = steps.square(pixels).astype(int)
    agree = (each and np.abs(each[steps] - expected).max() <= _MOST_LEVELS_APART for each in made)
    return device if all(agree) else None


def open_decoder() -> Any:
    """Return nvImageCodec's decoder, on the GPU alone: the host's own is as quick as its CPU's."""
    from nvidia.nvimgcodec import Backend, BackendKind, Decoder

    kinds = BackendKind.HW_GPU_ONLY, BackendKind.GPU_ONLY, BackendKind.HYBRID_CPU_GPU
    return Decoder(backends=[Backend(kind) for kind in kinds])


def _rounded(levels: Any) -> Any:
    return np.floor(levels + np.float32(0.5)).clip(0, 255)
