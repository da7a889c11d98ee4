"""Groups inferred with no patient ids: the accuracy that they leave, and the time that they take.

`accuracy` hides the ids, renames the files, and compares three splits of the same features.
`attention` does so with the default recipe's head, and takes longer.
"""

import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, print_table
from featurelab import FeaturelabWarning, load_images
from featurelab.base.cache.locations import default_store
from featurelab.base.groups.splits import GroupedFolds
from featurelab.classifiers import make_classifier
from featurelab.datasets import read_pixels
from featurelab.datasets.copies.links import find_links
from featurelab.datasets.copies.relatives import join_relatives
from featurelab.datasets.copies.search import find_look_alikes
from featurelab.datasets.copies.sets import DisjointSets
from featurelab.datasets.copies.signatures import signature
from featurelab.extractors import AttentionExtractor, CNNExtractor

REPEATS = 3
SCALE = 30_000
HEADER = ["Data", "Images", "Patients", "Groups", "Largest", "By image", "Inferred", "True"]


def sources():
    yield "Figshare", load_images(DATA / "figshare", store=default_store())
    yield "LGG, tumour presence", load_images(DATA / "lgg", classes="tumour", store=default_store())


def inferred(images):
    """Group the files under shuffled, meaningless names, with no labels."""
    names = [f"{n}{image.path.suffix}" for n, image in zip(shuffled(images), images, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        for name, image in zip(names, images, strict=True):
            Path(folder, name).symlink_to(image.path)
        data = load_images(folder, classes="none", store=default_store())
    groups = dict(zip(data.files, data.groups, strict=True))
    return np.array([groups[name] for name in names])


def shuffled(items):
    return np.random.default_rng(0).permutation(len(items))


def held_out_half(patients):
    """Mark the patients on whom no setting was chosen."""
    names = np.unique(patients)
    np.random.default_rng(0).shuffle(names)
    return np.isin(patients, names[1::2])


def compare(name, images, y, patients, predict, repeats):
    groups, scores = inferred(images), []
    for split in (np.arange(len(y)), groups, patients):
        folds = (GroupedFolds(5, random_state=seed).split(y, y, split) for seed in range(repeats))
        right = [predict(train, test) == y[test] for repeat in folds for train, test in repeat]
        scores.append(100 * np.concatenate(right).mean())
    sizes = np.unique(groups, return_counts=True)[1]
    return name, len(y), len(set(patients)), len(sizes), sizes.max(), *scores


def accuracy():
    def rows():
        for name, data in sources():
            network = CNNExtractor("efficientnet_b0", layers="all", store=default_store())
            features = np.array(network.fit_transform(data.images))
            order = shuffled(data)
            subsets = {
                name: np.arange(len(data)),
                "The half not developed on": np.flatnonzero(held_out_half(data.groups)),
                "One slice a patient": order[np.unique(data.groups[order], return_index=True)[1]],
            }
            for title, chosen in subsets.items():
                X, y = features[chosen], data.target[chosen]

                def predict(train, test, X=X, y=y):
                    return make_classifier("cubic_svm").fit(X[train], y[train]).predict(X[test])

                yield compare(title, data.images[chosen], y, data.groups[chosen], predict, REPEATS)

    print_table(HEADER, rows())


def attention():
    def rows():
        for name, data in sources():
            # Bare paths carry no groups, so the split by image isn't refused.
            X, y = np.array([image.path for image in data.images]), data.target

            def predict(train, test, X=X, y=y):
                head = AttentionExtractor(store=default_store(), random_state=0)
                return head.fit(X[train], y[train], np.arange(len(train))).predict(X[test])

            yield compare(name, data.images, y, data.groups, predict, 1)

    print_table(HEADER, rows())


def speed():
    """Time all that follows decoding, on Figshare's slices in ten random positions each."""
    rng, data = np.random.default_rng(0), load_images(DATA / "figshare", store=default_store())
    small = [Image.fromarray(read_pixels(image)).resize((96, 96)) for image in data.images]
    moves = zip(rng.uniform(-20, 20, SCALE), rng.integers(-5, 6, (SCALE, 2)).tolist(), strict=True)
    pictures = (
        small[row % len(small)].rotate(angle, Image.Resampling.BILINEAR, translate=shift)
        for row, (angle, shift) in enumerate(moves)
    )
    thumbnails = np.stack([signature(np.asarray(picture))["thumbnail"] for picture in pictures])

    def measure(count):
        rows, some = np.arange(count), thumbnails[:count]
        tracemalloc.start()
        start, cpu = time.perf_counter(), time.process_time()
        sets = DisjointSets.linking(find_look_alikes(map(str, rows), some, rows), count)
        copies = sets.labels()
        join_relatives(sets, find_links(some, copies, rows), copies, 0 * rows)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        # Each picture's first copy is the row of its source.
        together = sets.labels() == sets.find(rows % len(small))
        found = f"{together[len(small) :].mean():.1%}" if count > len(small) else ""
        return f"{count:,}", seconds, cpu, peak, found

    header = ["Images", "Seconds", "CPU seconds", "Peak MB", "Copies with their source"]
    print_table(header, map(measure, (SCALE // 10, SCALE)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", FeaturelabWarning)
    for part in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "attention": attention, "speed": speed}[part]()
