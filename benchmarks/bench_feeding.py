"""The host's serial time an image on the way to a GPU, which caps the rate on any number of cores.

The network is empty, and the two calls that release the interpreter's lock for long, the JPEG
decoder and the resize, return at once. All the processor time that is left counts as serial.
Where the device decodes, its work is left out too, and so is the cost of calling CuPy.
"""

import tempfile
import time
from unittest.mock import patch

import numpy as np

from benchmarks.harness import DATA, print_table
from featurelab import load_images
from featurelab.base.cache.locations import default_store
from featurelab.extractors import CNNExtractor
from featurelab.extractors.runtimes.batches import Batches
from featurelab.extractors.runtimes.device_pixels import DevicePixels

REPEATS = 3


class EmptyDevice(DevicePixels):
    def _decode(self, images):
        return [np.zeros((1, 1, 1), np.uint8)] * len(images)

    def _resize(self, pixels, steps):
        return np.zeros((len(pixels), steps.size, steps.size, 1), np.uint8)


def microseconds(images, stored):
    times = []
    for _ in range(REPEATS + 1):
        with tempfile.TemporaryDirectory() as store:
            extractor = CNNExtractor(store=store if stored else None, n_jobs=1).fit()
            start = time.process_time()
            extractor.transform(images)
            times.append(time.process_time() - start)
    return 1e6 * min(times) / len(images)


if __name__ == "__main__":
    references = load_images(DATA / "figshare", store=default_store()).images
    inputs = {"Paths": [str(image.path) for image in references], "References": references}
    empty = Batches(lambda batch: [np.zeros((len(batch[0]), 1280), np.float32)], 256)
    decoded = np.zeros((512, 512, 1), np.uint8)
    with (
        patch("featurelab.extractors.runtimes.cuda.has_cuda", lambda: True),
        patch("featurelab.extractors.extraction._runner", lambda extraction: empty),
        patch("simplejpeg.decode_jpeg", lambda *arguments: decoded),
        patch("featurelab.datasets.scans.resizing._resize", lambda *arguments: None),
    ):
        rows = []
        for decoder, device in ("Threads", None), ("The device", EmptyDevice(np, object())):
            with patch("featurelab.extractors.streaming.device_pixels", lambda d=device: d):
                for name, images in inputs.items():
                    times = (microseconds(images, stored) for stored in (False, True))
                    rows.append([decoder, name, *times])
    print_table(["Decoded by", "Input", "µs an image", "With a store"], rows)
