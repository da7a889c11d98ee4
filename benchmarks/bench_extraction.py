"""Images a second from JPEG files, beside Keras `predict` and tuned timm, on the same threads.

Arguments: backbones, by default all four.
"""

import math
import sys

import numpy as np
from onnx import TensorProto

from benchmarks.harness import DATA, print_table, run_peer, seconds
from featurelab.base.graph import Graph
from featurelab.base.threads import thread_count
from featurelab.extractors import BACKBONES, CNNExtractor, build_backbone
from featurelab.extractors.quiet import import_keras
from featurelab.extractors.runtimes.onnx import open_session

# Keras's name for each, and how many images to time.
CASES = {
    "efficientnet_b0": ("EfficientNetB0", 512),
    "resnet50": ("ResNet50", 64),
    "densenet121": ("DenseNet121", 64),
    "inception_v3": ("InceptionV3", 64),
}
REPEATS = 2
KERAS_BATCHES = (32, 4)  # Its default, and one whose maps stay in the processor's cache.


def best_seconds(job, repeats=REPEATS):
    return min(seconds(job) for _ in range(repeats))


def our_rate(name, paths):
    extractor = CNNExtractor(name, runtime="onnx").fit()
    extractor.transform(paths[:8])
    return len(paths) / best_seconds(lambda: extractor.transform(paths))


def keras_rates(application, size, paths):
    """Time `predict` on a tf.data pipeline. Random weights cost what real ones do."""
    keras = import_keras()
    import tensorflow as tf

    def decode(path):
        pixels = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 1), (size, size))
        return tf.image.grayscale_to_rgb(pixels)

    def rate(model, batch):
        images = tf.data.Dataset.from_tensor_slices(paths).map(decode, tf.data.AUTOTUNE)
        batches = images.batch(batch).prefetch(tf.data.AUTOTUNE)
        model.predict(batches.take(1), verbose=0)
        return len(paths) / best_seconds(lambda: model.predict(batches, verbose=0))

    with tf.device("CPU"):
        model = getattr(keras.applications, application)(
            weights=None, include_top=False, pooling="avg", input_shape=(size, size, 3)
        )
        return [rate(model, batch) for batch in KERAS_BATCHES]


def operations(name):
    """Count the multiplications and additions in one image's convolutions."""
    layers = [layer for layer in build_backbone(name).layers if hasattr(layer, "kernel")]
    return sum(2 * math.prod((*layer.kernel.shape, *layer.output.shape[1:3])) for layer in layers)


def peak_operations():
    """Measure the cores' arithmetic limit a second, on a large float32 product.

    It is the better of two libraries', since NumPy's may not know the newest instructions.
    """
    matrix, graph = np.ones((3072, 3072), np.float32), Graph()
    x = graph.input("x", TensorProto.FLOAT, ["rows", len(matrix)])
    graph.output("y", graph.add("MatMul", x, graph.constant(matrix)), [len(matrix)])
    session = open_session(graph.finish().SerializeToString(), thread_count())
    products = lambda: matrix @ matrix, lambda: session.run(None, {x: matrix})
    return 2 * len(matrix) ** 3 / min(best_seconds(product, 5) for product in products)


def compare(name, peak):
    application, count = CASES[name]
    record = BACKBONES[name]
    paths = [str(path) for path in sorted((DATA / "figshare").rglob("*.jpg"))[::5][:count]]
    ours = our_rate(name, paths)
    settings = record.checkpoint, record.size, "float32", thread_count(), REPEATS
    timm = run_peer("timm", "timm_speed", *settings, *paths)
    keras = keras_rates(application, record.size, paths)
    return {
        "Backbone": name,
        "Ours": ours,
        **{f"Keras, batch {n}": rate for n, rate in zip(KERAS_BATCHES, keras, strict=True)},
        "timm": timm["rate"],
        "timm's batch, workers": f"{timm['batch']}, {timm['workers']}",
        "x Keras's default": ours / keras[0],
        "x timm": ours / timm["rate"],
        "x fastest": ours / max(*keras, timm["rate"]),
        "Share of limit": f"{ours * operations(name) / peak:.0%}",
    }


if __name__ == "__main__":
    peak = peak_operations()
    print(f"Images a second on {thread_count()} threads; the limit is {peak / 1e9:.0f} GFLOP/s.\n")
    rows = [compare(name, peak) for name in sys.argv[1:] or CASES]
    print_table(list(rows[0]), (list(row.values()) for row in rows))
