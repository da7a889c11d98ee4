"""`mixed_precision` on a CPU: images a second from JPEG files, beside float32 and timm's bfloat16.

Arguments: backbones, by default four.
"""

import sys

from benchmarks.bench_extraction import REPEATS, best_seconds
from benchmarks.bench_gpu import least_cosine
from benchmarks.harness import DATA, print_table, run_peer
from featurelab.base.threads import thread_count
from featurelab.extractors import BACKBONES, CNNExtractor
from featurelab.extractors.runtimes.bfloat16 import has_bfloat16

IMAGES = {"efficientnet_b0": 512, "resnet50": 128, "densenet121": 128, "dinov2_small": 64}


def compare(name):
    paths = [str(path) for path in sorted((DATA / "figshare").rglob("*.jpg"))[::5][: IMAGES[name]]]
    rates, features = [], []
    for mixed in False, True:
        extractor = CNNExtractor(name, runtime="onnx", mixed_precision=mixed)
        features.append(extractor.fit_transform(paths))
        rates.append(len(paths) / best_seconds(lambda fitted=extractor: fitted.transform(paths)))
    record = BACKBONES[name]
    settings = record.checkpoint, record.size, "bfloat16", thread_count(), REPEATS
    timm, (full, narrow) = run_peer("timm", "timm_speed", *settings, *paths)["rate"], rates
    return name, full, narrow, narrow / full, timm, narrow / timm, f"{least_cosine(*features):.4f}"


if __name__ == "__main__":
    if not has_bfloat16():
        sys.exit("Not run: this processor has no bfloat16.")
    header = ["Backbone", "float32", "bfloat16", "Ratio", "timm, bfloat16", "x timm"]
    print_table([*header, "Least cosine with float32"], map(compare, sys.argv[1:] or IMAGES))
