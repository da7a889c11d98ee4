"""DINOv2-small's images a second from JPEG files, beside timm in float32 on the same threads."""

import sys
import tempfile

from benchmarks.bench_extraction import peak_operations
from benchmarks.harness import DATA, measure_process, print_table, run_peer, seconds
from featurelab.base.threads import thread_count
from featurelab.extractors import BACKBONES, CNNExtractor

NAME, IMAGES, WHOLE, DEFAULT = "dinov2_small", 48, 12, 8
FIRST_USE = f"""
import os, sys
os.environ["FEATURELAB_CACHE"] = sys.argv[1]
from featurelab.extractors import CNNExtractor
CNNExtractor("{NAME}", [{DEFAULT}], runtime="onnx").fit_transform(sys.argv[2:])
"""


def our_rate(depth, paths):
    extractor = CNNExtractor(NAME, [depth], runtime="onnx").fit()
    extractor.transform(paths[:4])
    return len(paths) / min(seconds(lambda: extractor.transform(paths)) for _ in range(2))


def limit(depth):
    """Return the images a second if the blocks' products ran at the cores' best, and no more."""
    record = BACKBONES[NAME]
    width, tokens = record.arguments[0], 1 + (record.size // record.patch) ** 2
    products = depth * tokens * (12 * width**2 + 2 * tokens * width)
    return peak_operations() / (2 * products)


if __name__ == "__main__":
    paths = [str(path) for path in sorted((DATA / "figshare").rglob("*.jpg"))[::10][:IMAGES]]
    ours = {depth: our_rate(depth, paths) for depth in (WHOLE, DEFAULT)}
    settings = BACKBONES[NAME].checkpoint, BACKBONES[NAME].size, thread_count()
    timm = run_peer("timm", "timm_blocks", *settings, f"{WHOLE},{DEFAULT}", *paths)
    rows = []
    for depth, theirs in (WHOLE, WHOLE), (DEFAULT, DEFAULT), (DEFAULT, WHOLE):
        rate, batch = timm[str(theirs)].values()
        share = f"{ours[depth] / limit(depth):.0%}"
        rows.append([depth, theirs, ours[depth], rate, batch, ours[depth] / rate, share])
    header = ["Our blocks", "timm's blocks", "Ours", "timm", "timm's batch", "x timm"]
    print_table([*header, "Our share of the arithmetic limit"], rows)
    with tempfile.TemporaryDirectory() as cache:
        elapsed, peak = measure_process(sys.executable, "-c", FIRST_USE, cache, paths[0])
    print(f"One image from an empty cache, with start-up: {elapsed:.1f} s and {peak:,.0f} MB.")
