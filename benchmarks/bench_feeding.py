"""The host's serial time an image on the way to a GPU, which caps the rate on any number of cores.

The network is empty, and the two calls that release the interpreter's lock for long, the JPEG
decoder and the resize, return at once. All the processor time that is left counts as serial.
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

REPEATS = 3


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
        rows = [[n, microseconds(x, False), microseconds(x, True)] for n, x in inputs.items()]
    print_table(["Input", "µs an image", "With a store"], rows)
