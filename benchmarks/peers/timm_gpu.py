"""timm's best images a second on a GPU, with PyTorch's default TensorFloat-32, and in float16.

Arguments: checkpoint, workers, repeats, numbers of passes with commas between, files.
"""

import json
import sys

import timm
import torch
from timm_speed import Scans, loader_of, speed

SIZE = 224


def main(checkpoint, workers, repeats, passes, *paths):
    options = {"img_size": SIZE} if checkpoint.startswith("vit") else {}
    model = timm.create_model(checkpoint, num_classes=0, **options).eval()  # Random weights.
    model = model.to("cuda", memory_format=torch.channels_last)
    rates = {"float32": [], "float16": []}
    for count in map(int, passes.split(",")):
        found = {precision: [] for precision in rates}
        for batch in 64, 128:
            loader = loader_of(Scans(paths * count, SIZE), batch, int(workers), pin_memory=True)
            for precision in rates:
                with torch.autocast("cuda", torch.float16, enabled=precision == "float16"):
                    found[precision].append(speed(model, loader, int(repeats) if count == 1 else 1))
        for precision in rates:
            rates[precision].append(max(found[precision]))
    print(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
