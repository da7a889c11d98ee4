"""Held-out accuracy of the searches' subsets beside the baselines', with a cubic SVM.

`python -m benchmarks subsets [tables|untuned|figshare|ablation]`. Finished trials are kept in the
cache folder under a hash of the code that made them, so a stopped run resumes.
"""

import sys

import numpy as np
from featurelab.evaluation.trials import Sample, run_trial
from joblib import Memory
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from benchmarks.harness import DATA, ROOT, figshare, print_table
from featurelab.base.cache.keys import hash_file, hash_values
from featurelab.base.cache.locations import cache_folder
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import make_classifier
from featurelab.datasets import load_table
from featurelab.evaluation import BaselineSelector
from featurelab.selectors import SELECTORS
from featurelab.selectors.baselines import BASELINES

SIX = ["COIL20", "madelon", "PCMAC", "colon", "Prostate-GE", "warpPIE10P"]
UNTUNED = ["cells", "dhfr", "dna", "khan", "pd_speech", "sonar", "spam", "waveform"]
METHODS = ("qga", "de", "pso")


def code(*patterns):
    paths = sorted(path for pattern in patterns for path in (ROOT / "featurelab").glob(pattern))
    return hash_values([hash_file(path) for path in paths])


@Memory(cache_folder() / "benchmarks", verbose=0).cache(ignore=["sample"])
def trial(selector, split, name, version, sample):
    return 100 * run_trial(selector, make_classifier("cubic_svm"), sample, split)["score"]


def score(selector, name, sample, splits):
    if isinstance(selector, BaselineSelector):
        version = code("evaluation/baselines.py", "selectors/guides.py", "selectors/problem.py")
    else:
        version = code("selectors/**/*.py")
    seeded = [clone(selector).set_params(random_state=seed) for seed in range(len(splits))]
    return float(
        np.mean([trial(*pair, name, version, sample) for pair in zip(seeded, splits, strict=True)])
    )


def table(path, n_seeds=3):
    data = load_table(path)
    y = data.target
    folds = (StratifiedKFold(5, shuffle=True, random_state=seed) for seed in range(n_seeds))
    sample = Sample(data.X, y, np.arange(len(y)), np.unique(y), 0, False, path.stem)
    return path.stem, sample, [split for cv in folds for split in cv.split(y, y)]


def scans():
    X, y, groups, folds = figshare("all")
    return "figshare", Sample.of(X, y, groups), make_splits(folds, y, groups)


def selectors(size, baselines=BASELINES):
    found = {name: BaselineSelector(name, size) for name in baselines}
    return found | {name: SELECTORS[name](max_features=size) for name in METHODS}


def compare(paths, n_seeds):
    chosen, tables = selectors(32), [table(path, n_seeds) for path in paths]
    rows = [[data[0], *(score(s, *data) for s in chosen.values())] for data in tables]
    means = np.mean([row[1:] for row in rows], axis=0)
    print_table(["table", *chosen], [*rows, ["mean", *means.tolist()]])


def on_scans():
    data, baselines = scans(), ("random", "f_test", "greedy_ridge")
    rows = ([k, *(score(s, *data) for s in selectors(k, baselines).values())] for k in (8, 32, 128))
    print_table(["features", *baselines, *METHODS], rows)


def ablation():
    data = [scans(), table(DATA / "tables" / "madelon.mat", 1)]
    searches, rows = (*METHODS, "sfe", "random_search"), []

    def cell(method, **options):
        selector = SELECTORS[method]("knn", max_features=32, max_evaluations=3000, **options)
        return " / ".join(f"{score(selector, *each):.1f}" for each in data)

    for aids in (False, ["steps"], ["guide", "steps"], True):
        rows.append(
            [aids, *(cell(s, aids=aids, size_weight=0 if aids else 0.01) for s in searches)]
        )
    print("Figshare / madelon\n")
    print_table(["aids", *searches], rows)


def untuned():
    paths = [DATA / "more_tables" / f"{name}.npz" for name in UNTUNED]
    if all(path.exists() for path in paths):
        compare(paths, 2)
    else:
        print(f"Not run: {paths[0].parent} needs NAME.npz, with X and y, for each of {UNTUNED}.\n")


PARTS = {
    "tables": lambda: compare([DATA / "tables" / f"{name}.mat" for name in SIX], 3),
    "untuned": untuned,
    "figshare": on_scans,
    "ablation": ablation,
}
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
