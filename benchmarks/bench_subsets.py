"""Held-out accuracy of the searches' subsets beside their controls and rivals, with a cubic SVM.

`python -m benchmarks subsets [eight|tables|baselines|peers|figshare|ablation|noise]`. Finished
scores are kept in the cache folder under a hash of the selectors' code, so a stopped run resumes.
"""

import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from joblib import Memory
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

from benchmarks.harness import DATA, ROOT, figshare, print_table, run_peer
from featurelab import evaluate
from featurelab.base.cache.keys import hash_file, hash_values
from featurelab.base.cache.locations import cache_folder
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import make_classifier
from featurelab.datasets import load_table
from featurelab.selectors import SELECTORS, feature_frequencies, search_controls
from featurelab.selectors.baselines import BASELINES, BaselineSelector

SIX = ["COIL20", "madelon", "PCMAC", "colon", "Prostate-GE", "warpPIE10P"]
METHODS = ("qga", "de", "pso")
PEERS = ("abess", "ReliefF", "Boruta")
CODE = hash_values([hash_file(p) for p in sorted(ROOT.glob("featurelab/selectors/**/*.py"))])
remembered = Memory(cache_folder() / "benchmarks", verbose=0).cache


@cache
def load(name):
    """Return X, y, the groups and five folds."""
    if name == "Figshare":
        X, y, groups, folds = figshare("all")
        return X, y, groups, make_splits(folds, y, groups)
    table = load_table(DATA / "tables" / f"{name}.mat")
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(table.X, table.target)
    return table.X, table.target, None, list(folds)


@remembered
def score(selector, name, code=CODE):
    return 100 * evaluate(make_pipeline(selector, make_classifier("cubic_svm")), *load(name)).score


@remembered
def peer_score(peer, name):
    X, y, _, splits = load(name)
    y, right = np.unique(y, return_inverse=True)[1], 0
    with TemporaryDirectory() as folder:
        trains = {f"train{fold}": train for fold, (train, _) in enumerate(splits)}
        np.savez(path := Path(folder) / "table.npz", X=X, y=y, **trains)
        subsets = run_peer("rankers", "rankers", path, peer, 32)
    for (train, test), kept in zip(splits, subsets, strict=True):
        model = make_classifier("cubic_svm").fit(X[train][:, kept], y[train])
        right += (model.predict(X[test][:, kept]) == y[test]).sum()
    return 100 * right / len(y)


def grid(names, methods, scorer=score):
    def rows():
        found = []
        for name in names:
            found.append([float(scorer(method, name)) for method in methods.values()])
            yield [name, *found[-1]]
        yield ["mean", *np.mean(found, axis=0).tolist()]

    print_table(["table", *methods], rows())


def searches(size):
    return {name: SELECTORS[name](max_features=size) for name in METHODS}


def eight():
    grid([*SIX[:3], "Figshare"], search_controls(searches(8)["qga"]) | searches(8))


def on_scans():
    baselines = ("random", "f_test", "greedy_ridge")

    def row(size):
        chosen = [*(BaselineSelector(name, size) for name in baselines), *searches(size).values()]
        return [size, *(score(selector, "Figshare") for selector in chosen)]

    print_table(["features", *baselines, *METHODS], map(row, (8, 32, 128)))


def ablation():
    names = (*METHODS, "sfe", "random_search")

    def cell(method, aids):
        options = {"max_evaluations": 3000, "aids": aids, "size_weight": 0 if aids else 0.01}
        selector = SELECTORS[method]("knn", max_features=32, **options)
        return " / ".join(f"{score(selector, name):.1f}" for name in ("Figshare", "madelon"))

    print("Figshare / madelon\n")
    choices = (False, ["steps"], ["guide", "steps"], True)
    print_table(["aids", *names], ([aids, *(cell(n, aids) for n in names)] for aids in choices))


def noise(n_tables=40):
    """Count the features that are called stable where the labels are noise."""

    def row(layout, n_shared, rows_each):
        false, groups = [], np.arange(100 * rows_each) // rows_each
        for rng in map(np.random.default_rng, range(n_tables)):
            shared = rng.normal(size=(100, 200 // n_shared)).repeat(n_shared, axis=1)
            X = shared[groups] + rng.normal(0, 0.5, (len(groups), 200))
            selector = SELECTORS["guide"]("linear", max_features=8)
            found = feature_frequencies(selector, X, groups % 2, groups, n_pairs=10)
            false.append(found.support.sum())
        return layout, found.max_false, float(np.mean(false)), max(false)

    layouts = [("independent", 1, 1), ("columns alike in tens", 10, 1), ("4 rows a patient", 1, 4)]
    print_table(["noise", "bound", "false, mean", "false, most"], (row(*each) for each in layouts))


PARTS = {
    "eight": eight,
    "tables": lambda: grid(SIX, {"guide": SELECTORS["guide"](max_features=32)} | searches(32)),
    "baselines": lambda: grid(SIX, {name: BaselineSelector(name, 32) for name in BASELINES}),
    "peers": lambda: grid(SIX, {peer: peer for peer in PEERS}, peer_score),
    "figshare": on_scans,
    "ablation": ablation,
    "noise": noise,
}
if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
