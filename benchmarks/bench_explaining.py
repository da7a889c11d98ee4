"""How often the hottest point lies inside the tumour, on patients that the model never saw.

    python -m benchmarks explaining [figshare] [lgg]

Each fold fits the default recipe. Maps are for the true class. Grad-CAM through the attention head
takes half a second a slice, so it gets every twentieth, as does attention in the row beside it.
Grad-CAM on averaged maps gets every third.
"""

import sys
from collections import defaultdict

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline

from benchmarks.harness import DATA, print_table
from featurelab import fit, load_images
from featurelab.base.cache.locations import default_store
from featurelab.classifiers import make_classifier
from featurelab.explain import explain_images, heat_in_mask
from featurelab.extractors import AttentionExtractor
from featurelab.studies import load_recipe

SAMPLED = 20
OPTIONS = {"figshare": {"masks": DATA / "figshare_masks"}, "lgg": {"classes": "tumour"}}


def folds(data):
    if data.folds is None:
        return StratifiedGroupKFold(5).split(data.target, data.target, data.groups)
    held_out = (np.asarray(data.folds) == fold for fold in np.unique(data.folds))
    return ((np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out)


def measure(explanation, mask):
    """Return whether the peak and the centre hit, and the shares of heat. A flat map misses."""
    centre = mask[tuple(np.array(mask.shape) // 2)]
    if explanation.flat:
        return [False, centre, 0, 0, mask.mean(), True]
    return [mask[explanation.peak], centre, *heat_in_mask(explanation.heat, mask), False]


def rows(name):
    store, results = default_store(), defaultdict(list)
    data = load_images(DATA / name, store=store, **OPTIONS[name])
    for train, test in folds(data):
        masks = {row: mask for row in test if (mask := data.mask(row)) is not None and mask.any()}
        marked = np.array(list(masks))
        averaging = AttentionExtractor(store=store, pooling="avg"), make_classifier("cubic_svm")
        default, averaged = (
            fit(model, data.images[train], data.target[train], data.groups[train])
            for model in (load_recipe("default").pipeline(store=store), make_pipeline(*averaging))
        )
        trials = {
            "attention": (default, "attention", marked),
            "Grad-CAM, averaged maps and a cubic SVM": (averaged, "gradcam", marked[::3]),
            "attention, sampled": (default, "attention", marked[::SAMPLED]),
            "Grad-CAM, same model and sample": (default, "gradcam", marked[::SAMPLED]),
        }
        for title, (model, method, chosen) in trials.items():
            maps = explain_images(model, data.images[chosen], data.target[chosen], method)
            results[title] += map(measure, maps, map(masks.get, chosen))
    for title, measured in results.items():
        yield name, title, len(measured), *100 * np.mean(measured, axis=0)


if __name__ == "__main__":
    shares = "peak in mask", "centre in mask", "heat in mask", "centred blob's", "mask area", "flat"
    header = ["data", "method", "slices", *(f"{share}, %" for share in shares)]
    print_table(header, (row for name in sys.argv[1:] or OPTIONS for row in rows(name)))
