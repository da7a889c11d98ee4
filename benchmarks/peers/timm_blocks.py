"""timm's best images a second for a transformer's first blocks, in float32.

Arguments: checkpoint, size, threads, counts of blocks with commas between, files.
"""

import json
import sys
import time

import numpy as np
import timm
import torch
from PIL import Image


@torch.inference_mode()
def speed(model, size, paths, batch):
    mean, std = (255 * torch.tensor(model.pretrained_cfg[name]) for name in ("mean", "std"))

    def decode(path):
        picture = Image.open(path).resize((size, size), Image.Resampling.BICUBIC)
        return np.array(picture.convert("RGB"))

    def run(chosen):
        # Decoding is a fiftieth of the work, so a loader's workers would only take a core away.
        pixels = torch.from_numpy(np.stack([decode(path) for path in chosen]))
        return model(((pixels - mean) / std).permute(0, 3, 1, 2))[0].mean((2, 3))

    run(paths[:batch])
    start = time.perf_counter()
    for first in range(0, len(paths), batch):
        run(paths[first : first + batch])
    return len(paths) / (time.perf_counter() - start)


def main(checkpoint, size, threads, depths, *paths):
    torch.set_num_threads(int(threads))
    results = {}
    for depth in depths.split(","):
        # With features_only, timm drops the blocks after the last that is asked for.
        options = {"img_size": int(size), "features_only": True, "out_indices": [int(depth) - 1]}
        model = timm.create_model(checkpoint, pretrained=True, **options).eval()
        batch = max((1, 4, 16), key=lambda batch: speed(model, int(size), paths[:16], batch))
        rate = max(speed(model, int(size), paths, batch) for _ in range(2))
        results[depth] = {"rate": rate, "batch": batch}
    print(json.dumps(results))


main(*sys.argv[1:])
