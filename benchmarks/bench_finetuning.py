"""Fine-tuning on held-out patients, beside frozen features and beside a plain Keras `fit`.

    python -m benchmarks finetuning [PART[:FOLD,FOLD...] ...]

The parts are those of `CASES`, selection and race. Networks are kept in the store, so a run that
is stopped goes on from its last epoch. The race always starts from nothing.
"""

import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from benchmarks.harness import DATA, print_table
from featurelab import evaluate, fit, load_images
from featurelab.base.cache.locations import default_store
from featurelab.base.groups.splits import make_splits
from featurelab.classifiers import make_classifier
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.evaluation import BaselineSelector
from featurelab.extractors import CNNExtractor, FineTunedCNN, build_backbone
from featurelab.extractors.quiet import import_keras
from featurelab.selectors import QGASelector, SerialFusion

STORE = default_store()


def network(**options):
    return FineTunedCNN(crop=True, pooling="max", store=STORE, **options)


TWO_SIZES = make_pipeline(
    SerialFusion([(f"at{size}", network(size=size)) for size in (224, 320)]),
    make_classifier("cubic_svm"),
)
DEEPER = network(stages=5, epochs=6, views=6)
CASES = {
    "published": TWO_SIZES,
    "image": TWO_SIZES,
    "labels": TWO_SIZES,
    "br35h": DEEPER,
    "br35h-image": DEEPER,
    "br35h-default": FineTunedCNN(store=STORE),
}


def protocol(name, folds=()):
    """Return the images, their groups, and the chosen splits by their numbers."""
    data = load_images(DATA / ("br35h" if "br35h" in name else "figshare"), store=STORE)
    groups, cv = data.groups, 5 if data.folds is None else data.folds
    if name == "published":
        table = pd.read_csv(DATA / "figshare_published_folds.csv", dtype=str, index_col="file")
        groups, cv = table.loc[data.files, ["patient", "fold"]].to_numpy().T
    elif name == "image":
        groups = np.arange(len(data.target))
        cv = [train_test_split(groups, test_size=0.2, stratify=data.target, random_state=0)]
    elif name == "br35h-image":
        groups = np.arange(len(data.target))
    splits = enumerate(make_splits(cv, data.target, groups), 1)
    return data, groups, {n: split for n, split in splits if not folds or n in folds}


def frozen():
    return make_pipeline(CNNExtractor(store=STORE), make_classifier("cubic_svm"))


def print_folds(header, rows):
    """Print rows of (fold, test images, figures...), then their means over the images."""

    def with_mean():
        seen = []
        for number, size, *figures in rows:
            seen.append([size, *figures])
            yield number, size, *(f"{figure:.2f}" for figure in figures)
        sizes, *columns = np.transpose(seen)
        means = np.average(columns, axis=1, weights=sizes)
        yield "together", int(sizes.sum()), *(f"{mean:.2f}" for mean in means)

    print_table(header, with_mean())


def accuracy(name, folds):
    data, groups, splits = protocol(name, folds)

    def row(number, split):
        def score(model):
            return 100 * evaluate(model, data.images, data.target, groups, [split]).accuracy

        wall, cpu = time.perf_counter(), time.process_time()
        ours = score(CASES[name])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        return number, len(split[1]), ours, score(frozen()), wall, cpu

    header = [name, "Test images", "Fine-tuned, %", "Frozen B0 and cubic SVM, %", "s", "CPU s"]
    print_folds(header, (row(*pair) for pair in splits.items()))


def selection(folds):
    """Keep 32 of each published fold's fine-tuned features."""
    data, groups, splits = protocol("published", folds)

    def row(number, split):
        tuned = fit(network(), data.images[split[0]], data.target[split[0]], groups[split[0]])
        features = tuned.transform(data.images)

        def score(*steps):
            model = make_pipeline(*steps, make_classifier("cubic_svm"))
            return 100 * evaluate(model, features, data.target, groups, [split]).accuracy

        qga = score(QGASelector(max_features=32, random_state=0))
        chance = np.mean([score(BaselineSelector("random", 32, seed)) for seed in range(20)])
        return number, len(split[1]), score(), qga, chance

    header = ["published", "Test images", "All 1,280, %", "QGA, %", "Random (mean of 20), %"]
    print_folds(header, (row(*pair) for pair in splits.items()))


def plain_keras(images, codes, train, validation):
    """Train as the EfficientNet and QGA paper does, and return (seconds, accuracy) by epoch."""
    keras, start, curve = import_keras(), time.perf_counter(), []
    keras.utils.set_random_seed(0)
    steps, layers = Preprocessing(128), keras.layers
    fitting, checking = (
        (np.stack([steps.apply(read_pixels(image)) for image in images[rows]]), codes[rows])
        for rows in (train, validation)
    )
    backbone = build_backbone("efficientnet_b0", 128)
    x = layers.Dense(128, "relu")(layers.GlobalAveragePooling2D()(backbone.outputs[-1]))
    x = layers.Dense(codes.max() + 1, "softmax")(layers.Dropout(0.5)(x))
    model = keras.Model(backbone.input, x)
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy", metrics=["acc"])

    def record(epoch, logs):
        curve.append((time.perf_counter() - start, 100 * logs["val_acc"]))
        print(f"Keras, epoch {epoch + 1}: {curve[-1][1]:.2f}% at {curve[-1][0]:.0f} s", flush=True)

    callbacks = [
        keras.callbacks.EarlyStopping(patience=5),
        keras.callbacks.ReduceLROnPlateau(patience=5),
        keras.callbacks.LambdaCallback(on_epoch_end=record),
    ]
    model.fit(*fitting, 32, 50, verbose=0, callbacks=callbacks, validation_data=checking)
    return curve


def race(folds):
    """Train on the given `labels.csv` folds, or the last four, and validate on the first."""
    data, groups, splits = protocol("labels")
    validation = splits.pop(1)[1]
    train = np.concatenate([test for n, (_, test) in splits.items() if not folds or n in folds])

    def timed(model):
        start = time.perf_counter()
        result = evaluate(model, data.images, data.target, groups, [(train, validation)])
        return time.perf_counter() - start, 100 * result.accuracy

    with tempfile.TemporaryDirectory() as empty:
        ours = timed(FineTunedCNN(store=empty))
    print(f"Default: {ours[1]:.2f}% at {ours[0]:.0f} s", flush=True)
    curve = plain_keras(
        data.images, np.unique(data.target, return_inverse=True)[1], train, validation
    )
    best = max(curve, key=lambda point: point[1])
    rows = [
        ("FineTunedCNN(), to its predictions", *ours),
        (f"Keras, to its best epoch ({curve.index(best) + 1})", *best),
        (f"Keras, to its last epoch ({len(curve)})", *curve[-1]),
        ("Frozen B0 and cubic SVM", "", timed(frozen())[1]),
    ]
    print_table([f"{len(train)} images to train", "Seconds", "Validation accuracy, %"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or [*CASES, "selection", "race"]:
        name, _, numbers = part.partition(":")
        chosen = [int(number) for number in numbers.split(",") if number]
        if name in CASES:
            accuracy(name, chosen)
        else:
            {"selection": selection, "race": race}[name](chosen)
