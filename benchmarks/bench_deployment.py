"""Exported models beside stock pipelines.

Arguments choose parts: last-stage, all-stages, files, agreement, cold.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.bench_classifiers import stock
from benchmarks.harness import DATA, figshare, print_table, seconds
from featurelab import evaluate, export_model, fit, load_images, load_model
from featurelab.base.cache.locations import default_store
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import CLASSIFIERS, make_classifier
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.evaluation import LatencySearch, time_prediction
from featurelab.extractors import AttentionExtractor, CNNExtractor
from featurelab.selectors import DESelector, PSOSelector, SerialFusion

b0 = partial(CNNExtractor, "efficientnet_b0", store=default_store())


def reduction():
    selectors = [("de", DESelector(max_features=128)), ("pso", PSOSelector(max_features=128))]
    return make_pipeline(SerialFusion(selectors), StandardScaler(), PCA(0.99))


REDUCTIONS = {
    "F-test 768, PCA 96": make_pipeline(
        SelectKBest(k=768), StandardScaler(), PCA(96, svd_solver="covariance_eigh")
    ),
    "DE + PSO, PCA": reduction(),
}


def exported(model, path):
    """Every image is labelled, as the peers label them, though its novelty is still computed."""
    return load_model(export_model(model, path), refuse_unfamiliar=False)


def features(path, layers):
    """From features to label. Both sides start from the same columns."""
    X, y, groups, folds = figshare(layers)
    results = {}
    for train, test in make_splits(folds, y, groups):
        models = {"stock cubic SVM, all features": stock("cubic_svm").fit(X[train], y[train])}
        for label, steps in REDUCTIONS.items():
            reduce = fit(clone(steps), X[train], y[train], groups[train])
            for name in "cubic_svm", "medium_mlp":
                classifier = make_classifier(name).fit(reduce.transform(X[train]), y[train])
                models[f"{label}, {name}"] = exported(make_pipeline(reduce, classifier), path)
        for label, model in models.items():
            timing = time_prediction(model, X[test], batch_size=len(test))
            correct = (model.predict(X[test]) == y[test]).sum()
            results.setdefault(label, []).append((correct, *medians(timing)))
    print(f"From {X.shape[1]} features to label, in microseconds a row; medians over the folds.\n")
    compare(results, len(y))


def medians(timing):
    return timing.batch.total.median, timing.single.total.median


def compare(results, n_rows):
    """Print rows of (correct, batch time, single time) a fold; the first label is the baseline."""
    rows, baseline = [], np.median(next(iter(results.values())), axis=0)[1:]
    for label, folds in results.items():
        times = np.median(folds, axis=0)[1:]
        accuracy = f"{100 * sum(fold[0] for fold in folds) / n_rows:.2f}"
        rows.append([label, accuracy, *np.column_stack([times, baseline / times]).ravel()])
    print_table(["model", "accuracy, %", "batch", "ratio", "single", "ratio"], rows)


def keras_then_svm(svm):
    import keras

    extractor = b0().fit()
    stages = extractor.extraction_.network.keras_model()
    network = keras.Model(stages.input, keras.layers.GlobalAveragePooling2D()(stages.outputs[-1]))

    def extract(images):
        pixels = np.stack([extractor.preprocessing_.apply(read_pixels(i)) for i in images])
        return network.predict(pixels.astype(np.float32), verbose=0)

    return make_pipeline(FunctionTransformer(extract), svm)


def files(path):
    """From file to label, with depth and size chosen inside each training fold."""
    data, (X, y, groups, folds) = load_images(DATA / "figshare"), figshare()
    time = partial(time_prediction, batch_size=64, repeats=5)
    baseline = medians(time(keras_then_svm(stock("cubic_svm").fit(X, y)), data.images))
    correct = evaluate(stock("cubic_svm"), X, y, groups, cv=folds).accuracy * len(y)
    search = LatencySearch(
        make_pipeline(b0(), make_classifier("cubic_svm")),
        sizes=(96, 128),
        depths=(4, 5, 6, 7),
        budget_ms=baseline[0] / 1000 / 10,
        batch_size=16,
        cv=3,
    )
    results = {"Keras B0, stock SVM": [(correct, *baseline)], "exported": []}
    for train, test in make_splits(folds, y, groups):
        chosen = fit(clone(search), data.images[train], y[train])
        model = exported(chosen, path)
        correct = (model.predict(data.images[test]) == y[test]).sum()
        batch, single = medians(time(model, data.images[test]))
        results["exported"].append((correct, batch, single))
        best = chosen.best_
        print(f"- {best.size} px, depth {best.depth}: {batch:,.0f} in a batch, {single:,.0f} alone")
    print("\nFrom file to label, in microseconds an image; medians over the folds above.\n")
    compare(results, len(y))


def agreement(path):
    """Each member behind B0, selection and PCA, against its Pipeline on held-out scans."""
    data = load_images(DATA / "figshare")
    train, test = make_splits(data.folds, data.target, data.groups)[0]
    front = make_pipeline(b0(layers=[*range(1, 8)], size=128), reduction())
    reduced = fit(front, data.images[train], data.target[train]).transform(data.images[train])
    scans = data.images[test]

    def row(name):
        model = make_pipeline(front, make_classifier(name).fit(reduced, data.target[train]))
        ours, theirs = exported(model, path).predict_proba(scans), model.predict_proba(scans)
        differing = (ours.argmax(axis=1) != theirs.argmax(axis=1)).sum()
        return name, differing, f"{np.abs(ours - theirs).max():.1e}"

    print(f"{len(scans)} held-out scans.\n")
    print_table(["classifier", "labels that differ", "largest gap"], map(row, CLASSIFIERS))


def cold(path):
    """A new process labels one image."""
    data = load_images(DATA / "figshare", store=default_store())
    command = [Path(sys.executable).with_name("featurelab"), "predict", path, data.images[0].path]
    run = partial(subprocess.run, command, check=True, capture_output=True)

    def row(name, extractor):
        model = make_pipeline(extractor, make_classifier("cubic_svm"))
        export_model(fit(model, data.images, data.target), path)
        times = [seconds(run) for _ in range(7)]
        return name, path.stat().st_size / 1e6, float(np.median(times)), max(times)

    attention = AttentionExtractor(store=default_store())
    extractors = {"attention on DINOv2": attention, "all of B0": b0(layers="all")}
    header = ["`featurelab predict`, one image", "MB", "median, s", "slowest of seven"]
    print_table(header, map(row, extractors, extractors.values()))


if __name__ == "__main__":
    parts = {
        "last-stage": partial(features, layers="last"),
        "all-stages": partial(features, layers="all"),
        "files": files,
        "agreement": agreement,
        "cold": cold,
    }
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[1:] or parts:
            parts[part](Path(folder) / "model.onnx")
