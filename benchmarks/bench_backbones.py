"""Each architecture beside timm's with the same random weights: every value of every stage.

Arguments: backbones, by default all that have timm's weights.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table, run_peer
from featurelab.extractors import BACKBONES, build_backbone

SIZE = 108  # Even at first and odd later, so that both kinds of stride-2 padding show.
TOLERANCE = 1e-3


def compare(name, folder, images, settings):
    record = BACKBONES[name]
    ours = build_backbone(name, SIZE, folder)(images.astype(np.float32))
    with np.load(folder / f"{record.checkpoint}.npz") as theirs:
        pairs = zip(map(np.asarray, ours), theirs.values(), strict=True)
        error = max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs)
    published = settings[record.checkpoint]
    if error > TOLERANCE or published != [
        record.size,
        record.licence,
        [*record.mean],
        [*record.std],
    ]:
        sys.exit(f"{name} differs from timm: error {error:.1e}, {record} against {published}")
    return name, len(ours), f"{error:.1e}"


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name, record in BACKBONES.items() if record.checkpoint]
    images = np.random.default_rng(0).integers(0, 256, (4, SIZE, SIZE, 3), dtype=np.uint8)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        np.save(folder / "images.npy", images)
        checkpoints = [BACKBONES[name].checkpoint for name in names]
        settings = run_peer("timm", "timm_stages", folder, *checkpoints)
        rows = (compare(name, folder, images, settings) for name in names)
        print_table(["Backbone", "Stages", "Largest relative error"], rows)
