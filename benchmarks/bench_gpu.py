"""Extraction on a GPU: images a second from files beside timm, and agreement with the CPU.

Arguments: backbones, by default EfficientNet-B0 and DINOv2-small.
"""

import sys

import numpy as np

from benchmarks.harness import DATA, print_table, run_peer, seconds
from featurelab.base.threads import thread_count
from featurelab.extractors import BACKBONES, CNNExtractor
from featurelab.extractors.runtimes.cuda import has_cuda

REPEATS = 3
PASSES = 1, 4  # Over the files, in one job: the longer one hides each tool's start and finish.
CHECKED = slice(None, None, 24)


def least_cosine(a, b):
    return ((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


def rows(name, paths):
    settings = BACKBONES[name].checkpoint, thread_count(), REPEATS, ",".join(map(str, PASSES))
    timm = run_peer("timm", "timm_gpu", *settings, *paths)
    on_cpu = CNNExtractor(name, size=224, runtime="onnx").fit_transform(paths[CHECKED])
    for precision in "float32", "float16":
        extractor = CNNExtractor(name, size=224, mixed_precision=precision == "float16")
        first = seconds(lambda fitted=extractor: fitted.fit_transform(paths))
        cosine = least_cosine(extractor.transform(paths)[CHECKED], on_cpu)
        for passes, theirs in zip(PASSES, timm[precision], strict=True):
            job = paths * passes
            best = min(seconds(lambda e=extractor, x=job: e.transform(x)) for _ in range(REPEATS))
            ours = len(job) / best
            yield name, precision, len(job), ours, theirs, ours / theirs, f"{cosine:.6f}", first


if __name__ == "__main__":
    if not has_cuda():
        sys.exit("Not run: ONNX Runtime sees no GPU.")
    paths = [str(path) for path in sorted((DATA / "figshare").rglob("*.jpg"))]
    header = ["Backbone", "Precision", "Images", "Images a second", "timm", "Ratio"]
    header += ["Least cosine with the CPU", "First pass, s"]
    names = sys.argv[1:] or ["efficientnet_b0", "dinov2_small"]
    print_table(header, (row for name in names for row in rows(name, paths)))
