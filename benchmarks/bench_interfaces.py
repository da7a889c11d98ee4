"""Seconds and peak memory of each command and public class, on three sizes of synthetic input.

    python -m benchmarks interfaces [SIZE ...] [CASE ...]

A command is timed as a whole process. A call is timed in a fresh process, after its imports and
its input. Some cases read what earlier ones wrote: `run` takes `extract`'s features from the store,
and `predict` and `explain` take `run`'s model.
"""

import multiprocessing
import os
import resource
import shutil
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks.harness import measure_process, print_table, seconds
from featurelab import evaluate, evaluation, export_model, load_images, load_model, selectors
from featurelab.base.cache.locations import cache_folder
from featurelab.classifiers import CLASSIFIERS, DEFAULT_BANK, fit_bank, make_classifier
from featurelab.datasets import load_table, make_phantoms
from featurelab.extractors import CNNExtractor, FeatureStore, FineTunedCNN
from featurelab.selectors.baselines import BASELINES

# Patients, slices of each, and a table's rows and columns.
SIZES = {"tiny": (10, 3, 60, 10), "usual": (100, 10, 1000, 1000), "large": (1000, 10, 10_000, 1000)}
PROGRAM = Path(sys.executable).with_name("featurelab")
SVM = make_classifier("cubic_svm")


class Inputs:
    """One size's scans and table, made once and kept."""

    def __init__(self, size):
        patients, slices, rows, columns = SIZES[size]
        self.folder = cache_folder() / "benchmarks" / "interfaces" / size
        self.scans, self.csv, self.work = (self.folder / n for n in ("scans", "table.csv", "work"))
        self.store = self.work / "store"
        self.arrays = self.folder / "table.npz"
        if not self.csv.exists():
            make_phantoms(self.scans, patients, slices, seed=5, size=192)
            useful = {"n_informative": min(20, columns // 2), "n_redundant": columns // 10}
            X, y = make_classification(rows, columns, n_classes=4, random_state=5, **useful)
            np.savez(self.arrays, X=X, y=y)
            frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
            frame.to_csv(self.csv, index=False, float_format="%.6g")

    @cached_property
    def data(self):
        return load_images(self.scans, store=self.store)

    def files(self, share):
        """Return a folder of links to one in `share` of the scans."""
        folder = self.fresh(f"one_in_{share}")
        folder.mkdir(parents=True)
        for path in sorted(self.scans.glob("*/*.png"))[::share]:
            (folder / path.name).symlink_to(path)
        return folder

    def fresh(self, name):
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name


def extract(own, store):
    return ["extract", own.scans, "--out", own.work / "f.h5", "--layers", "all", "--store", store]


COMMANDS = {
    "audit": lambda own: ["audit", own.scans],
    "extract": lambda own: extract(own, own.fresh("store")),
    "extract-again": lambda own: extract(own, own.store),
    "run": lambda own: ["run", own.scans, "--out", own.fresh("run"), "--store", own.store],
    "run-again": lambda own: ["run", own.scans, "--out", own.work / "run", "--store", own.store],
    "predict": lambda own: ["predict", own.work / "run" / "model.onnx", own.files(10)],
    "explain": lambda own: [
        "explain",
        own.work / "run",
        own.files(100),
        "--out",
        own.fresh("maps"),
    ],
    "select": lambda own: ["select", own.csv, "--out", own.fresh("select")],
    "compare": lambda own: ["compare", own.csv, "--out", own.fresh("compare"), "--seeds", 1],
}


def fitting(model):
    return lambda own: lambda: model.fit(own.X, own.y)


def on_images(model):
    return lambda own: (
        lambda data=own.data: model.fit(data.images, data.target).predict(data.images)
    )


def grid(n_jobs):
    model = make_pipeline(selectors.QGASelector(), SVM)
    return fitting(GridSearchCV(model, {"qgaselector__max_features": [4, 8]}, cv=3, n_jobs=n_jobs))


def exporting(own):
    model = make_pipeline(evaluation.BaselineSelector(), SVM).fit(own.X, own.y)
    return lambda: load_model(export_model(model, own.work / "table.onnx")).predict(own.X)


def scoring(own):
    result = evaluate(make_classifier("linear_discriminant"), own.X[:, :50], own.y)
    return lambda: (evaluation.metrics_table(result), evaluation.paired_difference(result, result))


def timing(own):
    model = make_classifier("cubic_svm").fit(own.X[:2000], own.y[:2000])
    return lambda: evaluation.time_prediction(model, own.X)


SMALL = make_pipeline(CNNExtractor(size=64), SVM)
F_TEST = make_pipeline(evaluation.BaselineSelector(max_features=8), SVM)
FUSED = selectors.SerialFusion([("de", selectors.DESelector()), ("pso", selectors.PSOSelector())])
OTHERS = [name for name in CLASSIFIERS if name not in (*DEFAULT_BANK, "dense_head")]
FILE_CALLS = {
    "load_images": lambda own: lambda: load_images(own.scans),
    "load_table": lambda own: lambda: load_table(own.csv),
    "FeatureStore": lambda own: lambda: FeatureStore(own.work / "f.h5").read(),
    "CNNExtractor": lambda own: lambda data=own.data: SMALL[0].fit_transform(data.images),
    "FineTunedCNN": on_images(FineTunedCNN(size=64, epochs=1)),
    "LatencySearch": on_images(evaluation.LatencySearch(SMALL, sizes=[48, 64], depths=[4, 6])),
}
CALLS = {
    **FILE_CALLS,
    **{kind.__name__: fitting(kind()) for kind in selectors.SELECTORS.values()},
    "SerialFusion": fitting(FUSED),
    **{name: fitting(evaluation.BaselineSelector(name)) for name in BASELINES},
    "GridSearchCV": grid(None),
    "GridSearchCV-2": grid(2),
    "fit_bank": lambda own: lambda: fit_bank(own.X, own.y),
    **{name: fitting(make_classifier(name)) for name in OTHERS},
    "evaluate": lambda own: lambda: evaluate(F_TEST, own.X, own.y),
    "BayesianSearch": fitting(
        evaluation.BayesianSearch(F_TEST, {"kernelsvm__C": {"low": 0.1, "high": 10.0}}, 5, cv=3)
    ),
    "ablate": lambda own: lambda: evaluation.ablate(F_TEST, {"kernelsvm__C": [10]}, own.X, own.y),
    "metrics_table": scoring,
    "time_prediction": timing,
    "export_model": exporting,
}


def call(case, size):
    own = Inputs(size)
    if case not in FILE_CALLS:
        own.X, own.y = np.load(own.arrays).values()
    elapsed = seconds(CALLS[case](own))
    for worker in multiprocessing.active_children():  # Idle, they would keep this process alive.
        worker.terminate()
    return elapsed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(case, size):
    own = Inputs(size)
    if case in COMMANDS:
        return measure_process(PROGRAM, *COMMANDS[case](own), quiet=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(call, case, size).result()


def start_up():
    """Time what has no size, as the median of five runs; and compiling, once."""

    def median(*command):
        runs = [measure_process(*command, quiet=True) for _ in range(5)]
        return map(statistics.median, zip(*runs, strict=True))

    python = (sys.executable, "-c")
    yield "featurelab --help", *median(PROGRAM, "--help")
    yield "featurelab recipe", *median(PROGRAM, "recipe")
    for names in ("sklearn, numba", "featurelab.selectors"):
        yield f"import {names}", *median(*python, f"import {names}")
    yield "import QGASelector", *median(*python, "from featurelab.selectors import QGASelector")
    fit = (
        "import sklearn.datasets as d; from featurelab.selectors import QGASelector;"
        "QGASelector().fit(*d.load_wine(return_X_y=True))"
    )
    with TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        for name in ("A first fit, which compiles", "The same, compiled"):
            yield name, *measure_process(*python, fit)
        del os.environ["NUMBA_CACHE_DIR"]
        empty = ("env", f"FEATURELAB_CACHE={folder}")
        demo = (PROGRAM, "demo", "--out", Path(folder, "demo"))
        yield "featurelab demo, from an empty cache", *measure_process(*empty, *demo, quiet=True)


def main(*words):
    sizes = [word for word in words if word in SIZES] or list(SIZES)
    cases = [word for word in words if word not in SIZES] or ["start-up", *COMMANDS, *CALLS]
    if "start-up" in cases:
        cases.remove("start-up")
        print_table(["Start-up", "Seconds", "Peak MB"], start_up())
    # Each call's process starts with the imports done.
    multiprocessing.set_forkserver_preload([n for n in sys.modules if n.startswith("featurelab")])
    header = ["Interface", *(f"{size}, {unit}" for size in sizes for unit in ("s", "MB"))]
    rows = ([case, *(cost for size in sizes for cost in measure(case, size))] for case in cases)
    if cases:
        print_table(header, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
