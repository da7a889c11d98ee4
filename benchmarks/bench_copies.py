"""Finding copies: precision and recall, scale, and the cost of loading again."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.harness import DATA, measure_process, print_table
from featurelab import load_images
from featurelab.datasets import read_pixels
from featurelab.datasets.copies import Sets, join_copies
from featurelab.datasets.survey import make_thumbnail

PLANTED = 600
SCALE = 114_587


def plant(picture, path, rng):
    """Save a copy that is resized and compressed, and perhaps mirrored or brightened."""
    side = int(rng.choice([128, 224, 256, 400, 512]))
    picture = picture.resize((side, side), int(rng.integers(4)))
    if rng.random() < 0.5:
        picture = ImageOps.mirror(picture)
    if rng.random() < 0.5:
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.7, 1.3))
    picture.save(path, quality=int(rng.integers(40, 96)))


def pairs(*keys):
    """Count the pairs of rows that agree on every key."""
    counts = np.unique(np.rec.fromarrays(keys), return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())


def accuracy(folder, figshare):
    """With patient ids withheld, a slice's neighbours are its hardest negatives."""
    rng = np.random.default_rng(1)
    (folder / "originals").symlink_to(DATA / "figshare")
    (folder / "planted").mkdir()
    source = {f"originals/{name}": row for row, name in enumerate(figshare.files)}
    for row in rng.choice(len(figshare), PLANTED, replace=False):
        source[name := f"planted/{row}.jpg"] = row
        plant(Image.fromarray(read_pixels(figshare.images[row])), folder / name, rng)
    data = load_images(folder)
    rows = np.array([source[name] for name in data.files])
    joined, right = pairs(data.groups), pairs(data.groups, rows)
    yield "Pairs joined", joined
    yield "Precision", f"{right / joined:.3f}"
    yield "Recall", f"{right / PLANTED:.3f}"
    yield "Pairs joined across patients", joined - pairs(data.groups, figshare.patients[rows])
    yield "Pairs joined across folds", joined - pairs(data.groups, figshare.folds[rows])


def look_alikes(figshare):
    """Blend shifted slices into many distinct heads. The last hundred copy the first."""
    rng = np.random.default_rng(0)
    real = np.stack([make_thumbnail(read_pixels(image)) for image in figshare.images])
    blends = np.empty((SCALE, *real.shape[1:]), dtype=np.uint8)
    for blend, (a, b) in zip(blends, rng.integers(len(real), size=(SCALE, 2)), strict=True):
        blend[:] = real[a] // 2 + np.roll(real[b], rng.integers(-2, 3, 2), axis=(0, 1)) // 2
    blends[-100:] = blends[:100, :, ::-1]
    return blends


def search(path):
    sets = Sets(SCALE)
    join_copies(np.load(path), sets)
    found = sets.find(np.arange(SCALE))
    print(f"Found {(found[:100] == found[-100:]).sum()} of 100 copies among {SCALE:,}.\n")


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        code = "import sys, featurelab; featurelab.load_images(sys.argv[1], store=sys.argv[2])"
        load = (sys.executable, "-c", code, DATA / "figshare", folder / ".store")
        costs = [
            (f"{turn} load of Figshare", *measure_process(*load)) for turn in ("First", "Second")
        ]
        figshare = load_images(DATA / "figshare", store=folder / ".store")
        print_table(["Planted copies among Figshare", "Result"], accuracy(folder, figshare))

        sets = {name: load_images(DATA / name) for name in ("figshare", "brats", "br35h")}
        rows = [(name, len(data), len(set(data.groups))) for name, data in sets.items()]
        print_table(["Data", "Images", "Groups"], rows)

        np.save(folder / "many.npy", look_alikes(figshare))
        command = (sys.executable, "-m", __spec__.name, folder / "many.npy")
        costs.append((f"Search of {SCALE:,} thumbnails", *measure_process(*command)))
        print_table(["Whole process", "Seconds", "Peak MB"], costs)


if __name__ == "__main__":
    search(sys.argv[1]) if sys.argv[1:] else main()
