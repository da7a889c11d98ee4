"""Each architecture beside timm's with the same random weights: every value of every stage.

Arguments: backbones, by default all that have timm's weights.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table, run_peer
from featurelab.extractors import BACKBONES
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.runtimes.onnx import open_session

SIZE = 108  # Even at first and odd later, so that both kinds of stride-2 padding show.
TOLERANCE = 1e-3


def images_for(record):
    size = record.fitted_size(SIZE)
    return np.random.default_rng(0).integers(0, 256, (4, size, size, 3)).astype(np.float32)


def compare(name, folder, settings):
    record, network = BACKBONES[name], SizedBackbone.resolve(name, SIZE, folder)
    images = images_for(record)
    planes = open_session(network.graph()).run(None, {"planes": images.transpose(0, 3, 1, 2)})
    errors = []
    for ours in network.keras_model()(images), [x.transpose(0, 2, 3, 1) for x in planes]:
        with np.load(folder / f"{record.checkpoint}.npz") as theirs:
            pairs = zip(map(np.asarray, ours), theirs.values(), strict=True)
            errors.append(max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs))
    size, *published = settings[record.checkpoint]
    same_size = size == record.size or record.patch > 1  # DINOv2's 518 is too dear a default.
    same = same_size and published == [record.licence, [*record.mean], [*record.std]]
    if max(errors) > TOLERANCE or not same:
        sys.exit(f"{name} differs from timm: errors {errors}, {record} against {size}, {published}")
    return name, len(planes), *(f"{error:.1e}" for error in errors)


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name, record in BACKBONES.items() if record.checkpoint]
    with tempfile.TemporaryDirectory() as temporary:
        folder, records = Path(temporary), [BACKBONES[name] for name in names]
        os.environ["FEATURELAB_CACHE"] = temporary  # Graphs of random weights aren't worth keeping.
        for record in records:
            np.save(folder / f"{record.checkpoint}.npy", images_for(record))
        settings = run_peer("timm", "timm_stages", folder, *(r.checkpoint for r in records))
        rows = (compare(name, folder, settings) for name in names)
        print_table(["Backbone", "Stages", "Largest relative error, Keras", "ONNX"], rows)
