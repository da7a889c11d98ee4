"""Each paper's quick recipe on real data, beside its own backbone frozen under a cubic SVM.

    python -m benchmarks recipes [CASE ...]

Networks are kept in the store, so a run that is stopped goes on from its last epoch.
"""

import sys
import time
from tempfile import TemporaryDirectory

from benchmarks.harness import DATA, print_table
from featurelab import evaluate, load_images
from featurelab.base.cache.locations import default_store
from featurelab.studies import Study, load_recipe

# Recipe, data, changes to the recipe, and slices. The weights of ResNet101 and B6 weren't to hand.
CASES = {
    "brainnet-brats": (
        "brainnet",
        "brats",
        {"network": {"backbone": "resnet18"}, "evaluation": {"split": 3}},
        "0:155:3",
    ),
    "brainnet": ("brainnet", "figshare", {"network": {"backbone": "resnet50"}}, None),
    "qga": ("efficientnet-qga", "figshare", {}, None),
    "dual": ("dual-cnn", "br35h", {}, None),
    "b4": ("efficientnet-b4", "br35h", {}, None),
    "b6": ("efficientnet-b6", "figshare", {"network": {"backbone": "efficientnet_b4"}}, None),
}
FROZEN = {
    "training": False,
    "selection": False,
    "pca": False,
    "classifiers": {"recommended": "cubic_svm", "bank": []},
    "tables": False,
}


def row(name, folder, changes, slices):
    store, start = default_store(), time.perf_counter()
    data = load_images(DATA / folder, slices=slices, store=store)
    recipe = load_recipe(name).change(changes)
    with TemporaryDirectory() as out:
        outcome = Study(data, recipe, store=store).run(out)
    minutes = (time.perf_counter() - start) / 60
    frozen = recipe.change(FROZEN).pipeline(store=store)
    control = evaluate(frozen, data.images, data.target, cv=outcome.protocol.folds.splits)
    scores = (100 * own.accuracy for own in (outcome.by_image, outcome.grouped, control))
    return name, folder, *scores, minutes


if __name__ == "__main__":
    header = ["Recipe", "Data", "By image, %", "Grouped, %", "Frozen, %", "Minutes"]
    print_table(header, (row(*CASES[case]) for case in sys.argv[1:] or CASES))
