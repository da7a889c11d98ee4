"""One chunk's images on their way from files to squares, in a pool and perhaps on a device."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.pixels import jpeg_name, read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.datasets.scans.raw import RawImage, read_raw
from featurelab.extractors.runtimes.device_pixels import DevicePixels

#: For each extraction that needs an image: its preprocessing, and what makes the row on a CPU.
Needs = dict[int, tuple[Preprocessing, Callable[[np.ndarray], np.ndarray] | None]]
#: What each of them gets of the image, or the reason why it can't be read.
Decoded = dict[int, np.ndarray] | str
_Job = tuple[Any, Needs]


class Decoding:
    """Making one sets the pool on the jobs, `share` at a time.

    With a `device`, the pool only reads the images that the device can take.
    """

    def __init__(
        self, jobs: Sequence[_Job], pool: Executor, share: int, device: DevicePixels | None
    ) -> None:
        self._jobs, self._pool, self._share, self._device = jobs, pool, share, device
        self._parts = self._start(jobs, bool(device), bool(device and device.decodes))

    def results(self, advance: Callable[[int], None]) -> list[Decoded]:
        """Wait for the pool, run the device, and return each job's result."""
        found: list[Any] = []
        for part in self._parts:
            found += part.result()
            advance(len(part.result()))
        raw = [index for index, each in enumerate(found) if isinstance(each, RawImage)]
        if not (raw and self._device):
            return found
        wanted = {steps for index in raw for steps, _ in self._jobs[index][1].values()}
        made, declined = self._device.squares([found[index] for index in raw], wanted), {}
        for index, squares in zip(raw, made, strict=True):
            image, needs = self._jobs[index]
            if squares:
                found[index] = _served(needs, squares)
            else:  # A slice's values are in hand, and its volume may have left the cache.
                is_jpeg = isinstance(found[index].content, bytes)
                declined[index] = image if is_jpeg else found[index], needs
        parts = self._start(list(declined.values()), False, False)
        again = (each for part in parts for each in part.result())
        for index, each in zip(declined, again, strict=True):
            found[index] = each
        return found

    def _start(self, jobs: Sequence[_Job], raw_slices: bool, raw_jpegs: bool) -> list[Future]:
        parts = (jobs[start : start + self._share] for start in range(0, len(jobs), self._share))
        return [self._pool.submit(_decode, part, raw_slices, raw_jpegs) for part in parts]


def _decode(jobs: Sequence[_Job], raw_slices: bool, raw_jpegs: bool) -> list[Decoded | RawImage]:
    """Preprocess some images, and on a CPU run the networks on them as well."""
    results: list[Decoded | RawImage] = []
    for image, needs in jobs:
        is_jpeg = raw_slices and not isinstance(image, np.ndarray) and jpeg_name(image)
        try:
            if (raw_jpegs if is_jpeg else raw_slices) and (raw := read_raw(image)):
                results.append(raw)
                continue
            is_read = isinstance(image, RawImage)
            pixels = to_uint8(image.content, image.window) if is_read else read_pixels(image)
        except InputError as error:
            results.append(str(error))
            continue
        wanted = {steps for steps, _ in needs.values()}
        results.append(_served(needs, {steps: steps.square(pixels) for steps in wanted}))
    return results


def _served(needs: Needs, squares: dict[Preprocessing, np.ndarray]) -> dict[int, np.ndarray]:
    return {
        which: run(squares[steps]) if run else squares[steps]
        for which, (steps, run) in needs.items()
    }
