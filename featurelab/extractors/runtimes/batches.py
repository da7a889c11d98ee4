"""Passing images through a device in batches that fit its memory."""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from featurelab.base.errors import InputError
from featurelab.base.memory import is_out_of_memory

#: From one array for each of a network's inputs to one for each of its outputs.
BatchFunction = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]


class Batches:
    """Runs a network on any number of images, and halves its batch when memory runs out.

    Parameters
    ----------
    run : callable
    size : int
        The largest batch.
    lanes : int
        The number of threads that may be in `run` at once.
    """

    def __init__(self, run: BatchFunction, size: int, lanes: int = 1) -> None:
        self.run, self.size, self._lanes = run, size, threading.Semaphore(lanes)

    def __call__(self, inputs: Sequence[np.ndarray], fill_to: int = 0) -> list[np.ndarray]:
        """Return each output for all the images.

        A new shape costs a GPU far more than a batch does. So a job whose other batches hold
        `fill_to` images has its short ones filled up to that, while a short job runs as itself.
        """
        parts: list[list[np.ndarray]] = []
        done, total = 0, len(inputs[0])
        most = max(fill_to, total)
        while done < total:
            size = math.ceil(most / math.ceil(most / self.size))  # In equal parts.
            count = min(size, total - done)
            batch = [_filled(images[done : done + count], size) for images in inputs]
            try:
                with self._lanes:
                    parts.append([output[:count] for output in self.run(batch)])
                done += count
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise InputError(
                        f"One image of size {batch[0].shape[1]} doesn't fit in the device's "
                        'memory. Use a smaller size or backbone, or runtime="onnx".'
                    ) from error
                self.size = size // 2
        return parts[0] if len(parts) == 1 else list(map(np.concatenate, zip(*parts, strict=True)))


def _filled(images: np.ndarray, size: int) -> np.ndarray:
    return images if len(images) == size else images[np.arange(size) % len(images)]
