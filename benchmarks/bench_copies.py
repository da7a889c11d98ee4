"""The audit: precision and recall on planted copies, its time on Br35H, and its scale."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from benchmarks.harness import DATA, measure_process, print_table
from featurelab import load_images
from featurelab.datasets import read_pixels
from featurelab.evaluation import audit

PLANTED = 600
SCALE = 114_587
AUDIT = """
import sys
from featurelab import evaluation, load_images
print(evaluation.audit(load_images(sys.argv[1])))
"""


def plant(picture, path, rng):
    """Save a copy that is resized and compressed, and perhaps mirrored or brightened."""
    side = int(rng.choice([128, 224, 256, 400, 512]))
    picture = picture.resize((side, side), int(rng.integers(4)))
    if rng.random() < 0.5:
        picture = ImageOps.mirror(picture)
    if rng.random() < 0.5:
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.7, 1.3))
    picture.save(path, quality=int(rng.integers(40, 96)))


def score(images):
    """Plant copies among loose pictures. With no ids, neighbouring slices are hard negatives."""
    rng = np.random.default_rng(2)
    planted = set(rng.choice(len(images), min(PLANTED, len(images) // 2), replace=False).tolist())
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for row, image in enumerate(images):
            if image.index is None:
                (folder / f"{row}_original{image.path.suffix}").symlink_to(image.path)
            else:
                Image.fromarray(read_pixels(image)).save(folder / f"{row}_original.png")
            if row in planted:
                plant(Image.fromarray(read_pixels(image)), folder / f"{row}_copy.jpg", rng)
        copies = audit(load_images(folder, classes="none")).details["copies"]
    joined = sum(len(names) * (len(names) - 1) // 2 for names in copies)
    right = sum(len(names) - len({name.split("_")[0] for name in names}) for names in copies)
    return len(images), len(planted), f"{right / joined:.3f}", f"{right / len(planted):.3f}"


def accuracy():
    sources = {"Figshare": load_images(DATA / "figshare").images}
    brats = load_images(DATA / "brats").images
    for gap in (5, 3, 2, 1):
        sources[f"BraTS, {gap} mm apart"] = [image for image in brats if image.index % gap == 0]
    header = ["Pictures", "Originals", "Planted", "Precision", "Recall"]
    print_table(header, ((name, *score(images)) for name, images in sources.items()))


def speed():
    costs = measure_process(sys.executable, "-c", AUDIT, DATA / "br35h")
    print_table(["Load and audit", "Seconds", "Peak MB"], [("Br35H", *costs)])


def scale():
    """Blend shifted slices into look-alike heads of 64 pixels. The last hundred are copies."""
    rng = np.random.default_rng(0)
    paths = sorted((DATA / "figshare").glob("*/*.jpg"))
    halves = [np.asarray(Image.fromarray(read_pixels(p)).resize((64, 64))) // 2 for p in paths]
    with tempfile.TemporaryDirectory() as temporary:
        files = [Path(temporary, "ab"[row % 2], f"{row}.jpg") for row in range(SCALE)]
        for path in files[:2]:
            path.parent.mkdir()
        for path in files[:-100]:
            first, second = rng.integers(len(halves), size=2)
            shifted = np.roll(halves[second], rng.integers(-4, 5, 2), axis=(0, 1))
            Image.fromarray(halves[first] + shifted).save(path, quality=90)
        for source, path in zip(files[:100], files[-100:], strict=True):
            Image.fromarray(read_pixels(source)[:, ::-1]).save(path, quality=90)
        costs = measure_process(sys.executable, "-c", AUDIT, temporary)
    print_table(["Load and audit", "Seconds", "Peak MB"], [(f"{SCALE:,} files", *costs)])


def main(parts=("accuracy", "speed", "scale")):
    for part in parts:
        {"accuracy": accuracy, "speed": speed, "scale": scale}[part]()


if __name__ == "__main__":
    main(sys.argv[1:]) if sys.argv[1:] else main()
