"""Attention against averaging, by patient. Arguments: `speed`, or any of the data sets' names."""

import resource
import sys
import time

import pandas as pd
from sklearn.pipeline import make_pipeline

from benchmarks.harness import DATA, print_table, seconds
from featurelab import evaluate, load_images
from featurelab.base.cache.locations import default_store
from featurelab.classifiers import make_classifier
from featurelab.extractors import AttentionExtractor

STORE = default_store()
SETS = ("published", "figshare", "lgg", "br35h")


def load(name):
    """Return images, labels, groups and folds."""
    folder = "figshare" if name == "published" else name
    options = {"classes": "tumour"} if name == "lgg" else {}
    data = load_images(DATA / folder, store=STORE, **options)
    if name != "published":
        return data.images, data.target, data.groups, 5 if data.folds is None else data.folds
    sheet = pd.read_csv(DATA / "figshare_published_folds.csv", index_col="file").loc[data.files]
    return data.images, data.target, sheet["patient"].to_numpy(), sheet["fold"].to_numpy()


def accuracy(name):
    attention, data = AttentionExtractor(store=STORE), load(name)
    averaged = make_pipeline(attention.averaging(), make_classifier("cubic_svm"))
    return name, *(100 * evaluate(model, *data).accuracy for model in (averaged, attention))


def speed():
    """Fit and predict Figshare's first fold from stored maps."""
    images, target, _, folds = load("figshare")
    model, test = AttentionExtractor(store=STORE), folds == folds.min()
    model.prepare(images)
    start = time.process_time()
    fitting = seconds(lambda: model.fit(images[~test], target[~test]))
    yield f"Fit on {(~test).sum():,} images, seconds", fitting
    yield "The same, processor seconds", time.process_time() - start
    yield f"Features of {len(images):,} images, seconds", seconds(lambda: model.transform(images))
    yield "Peak memory, MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    names = sys.argv[1:] or ["speed", *SETS]
    if "speed" in names:
        print_table(["From stored maps", "Measured"], speed())
    if sets := [name for name in SETS if name in names]:
        print_table(["Data", "Averages, cubic SVM", "Attention's head"], map(accuracy, sets))
