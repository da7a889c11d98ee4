"""timm's best images a second on a CPU.

Arguments: checkpoint, size, precision, threads, repeats, files.
"""

import json
import sys
import time

import numpy as np
import timm
import torch
from PIL import Image


class Scans(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths, self.size = paths, size

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        # Resizing before the conversion to colour, as featurelab does, is the cheaper order.
        picture = Image.open(self.paths[index])
        return np.array(picture.resize((self.size,) * 2, Image.Resampling.BICUBIC).convert("RGB"))


def loader_of(scans, batch, workers, **options):
    return torch.utils.data.DataLoader(
        scans, batch, num_workers=workers, persistent_workers=True, **options
    )


@torch.inference_mode()
def speed(model, loader, repeats):
    settings = model.pretrained_cfg
    device, dtype = (weights := next(model.parameters())).device, weights.dtype
    mean, std = (255 * torch.tensor(settings[name], device=device) for name in ("mean", "std"))

    def run(pixels):
        values = (pixels.to(device, non_blocking=True) - mean) / std
        return model(values.to(dtype).permute(0, 3, 1, 2))

    first, *_, last = loader  # The workers start, and the kernels are built, off the clock.
    run(first), run(last)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        torch.cat([run(pixels) for pixels in loader]).cpu()
        times.append(time.perf_counter() - start)
    return len(loader.dataset) / min(times)


def main(checkpoint, size, precision, threads, repeats, *paths):
    torch.set_num_threads(int(threads))
    options = {"img_size": int(size)} if checkpoint.startswith("vit") else {}
    model = timm.create_model(checkpoint, pretrained=True, num_classes=0, **options).eval()
    model = model.to(getattr(torch, precision), memory_format=torch.channels_last)

    def rate_of(files, batch, workers, repeats):
        scans = Scans(files, int(size))
        return speed(model, loader_of(scans, batch, workers), repeats)

    sample = paths[: max(64, len(paths) // 3)]
    batch = max((1, 2, 4, 8, 16, 32), key=lambda batch: rate_of(sample, batch, 1, 1))
    rate, workers = max((rate_of(paths, batch, n, int(repeats)), n) for n in {1, int(threads)})
    print(json.dumps({"rate": rate, "batch": batch, "workers": workers}))


if __name__ == "__main__":
    main(*sys.argv[1:])
