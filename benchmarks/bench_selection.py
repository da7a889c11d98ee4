"""Masks a second beside the peers, and the time to reach one held-out accuracy.

`python -m benchmarks selection [rate|accuracy]`
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import figshare, print_table, run_peer, seconds
from featurelab.classifiers import make_classifier
from featurelab.evaluation import BaselineSelector
from featurelab.selectors import SELECTORS

METHODS = ("qga", "de", "pso")
PATIENCE = 20

X, y, groups, folds = figshare()
train = folds != np.unique(folds)[0]
X, y = StandardScaler().fit(X[train]).transform(X), np.unique(y, return_inverse=True)[1]


def run_peers(limit, sizes):
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "table.npz", X=X[train], y=y[train])
        return run_peer("selection", "selection_speed", path, limit, *sizes)


def timed_fit(selector):
    return seconds(partial(selector.fit, X[train], y[train], groups[train]))


def rate():
    half, rows = X.shape[1] // 2, []
    for options in ({}, {"max_features": 32}, {"aids": False}):
        timed_fit(SELECTORS["qga"]("knn", max_evaluations=60, **options))  # Loads the kernels.
        for method in METHODS:
            selector = SELECTORS[method]("knn", max_evaluations=10_000, **options)
            took = timed_fit(selector)
            size = int(selector.support_.sum()) if options.get("aids", True) else half
            label = ", ".join(f"{key}={value}" for key, value in options.items()) or "defaults"
            rows.append((method, label, size, took, selector.n_evaluations_ / took))
    sizes = sorted({half, *(row[2] for row in rows)})
    peers = run_peers(2.5, sizes)
    rates = [[found[str(size)]["rate"] for size in sizes] for found in peers.values()]
    print_table(
        ["masks a second, at size", *map(str, sizes)],
        ([n, *r] for n, r in zip(peers, rates, strict=True)),
    )

    def ratios(size, ours):
        return (
            f"{ours / p[str(half)]['rate']:,.0f}x / {ours / p[str(size)]['rate']:,.0f}x"
            for p in peers.values()
        )

    print("Ratios with the peer at half density / at the size that we return:\n")
    header = ["search", "settings", "size", "seconds", "masks a second", *peers]
    print_table(header, ([*row, *ratios(row[2], row[4])] for row in rows))


def held_out(columns):
    model = make_classifier("cubic_svm").fit(X[train][:, columns], y[train])
    return 100 * model.score(X[~train][:, columns], y[~train])


def accuracy():
    goal = held_out(BaselineSelector("greedy_ridge", 32).fit(X[train], y[train]).support_) - 1
    print(f"The goal is {goal:.1f}% with 32 features, a point under greedy ridge on this fold.\n")
    trails = {name: found["32"]["bests"] for name, found in run_peers(PATIENCE, [32]).items()}
    timed_fit(SELECTORS["qga"](max_features=32, max_evaluations=60))
    for method in METHODS:
        runs = [SELECTORS[method](max_features=32, max_evaluations=n) for n in (100, 1000, 5000)]
        trails[method] = [(timed_fit(selector), selector.support_) for selector in runs]
    rows = []
    for name, trail in trails.items():
        scores = [held_out(columns) for _, columns in trail]
        times = (took for (took, _), score in zip(trail, scores, strict=True) if score >= goal)
        rows.append((name, next(times, "not reached"), max(scores), scores[-1]))
    print_table(["tool", "seconds to the goal", "best on the way, %", "at the end, %"], rows)


for part in sys.argv[1:] or ("rate", "accuracy"):
    {"rate": rate, "accuracy": accuracy}[part]()
