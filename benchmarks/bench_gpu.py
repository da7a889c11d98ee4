"""Keras on a GPU: agreement with timm's features, and images a second beside timm.

KERAS_BACKEND=jax python -m benchmarks gpu [BACKBONE ...]
"""

import sys

import numpy as np

from benchmarks.harness import DATA, print_table, run_peer, seconds
from featurelab.base.threads import thread_count
from featurelab.extractors import BACKBONES, CNNExtractor
from featurelab.extractors.quiet import import_keras
from featurelab.extractors.runtimes.keras import has_gpu

REPEATS = 3


def rows(name, paths, reference):
    checkpoint = BACKBONES[name].checkpoint
    timm = run_peer("timm", "timm_speed", "cuda", checkpoint, thread_count(), REPEATS, *paths)
    for mixed in (False, True):
        extractor = CNNExtractor(name, size=224, mixed_precision=mixed)
        first = seconds(lambda own=extractor: own.fit_transform(paths))
        times = [seconds(lambda own=extractor: own.transform(paths)) for _ in range(REPEATS)]
        ours, theirs = extractor.transform(reference["images"]), reference[checkpoint]
        error = (np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(theirs, axis=1)).max()
        rate, precision = len(paths) / min(times), "float16" if mixed else "float32"
        yield name, precision, f"{error:.1e}", first, rate, timm["rate"], rate / timm["rate"]


if __name__ == "__main__":
    if not has_gpu():
        print("Not run: Keras sees no GPU.")
        sys.exit()
    paths = [str(path) for path in sorted((DATA / "figshare").rglob("*.jpg"))]
    reference = np.load(DATA.parent / "reference" / "pooled_features.npz")
    names = sys.argv[1:] or ["efficientnet_b0", "densenet121"]
    header = [import_keras().backend.backend(), "Precision", "Largest relative error"]
    header += ["First pass, s", "Images a second", "timm", "Ratio"]
    print_table(header, (row for name in names for row in rows(name, paths, reference)))
