import numpy as np
import onnx
import pytest

from featurelab import InputError
from featurelab.extractors import CNNExtractor
from featurelab.extractors.onnx import exporting
from featurelab.extractors.onnx.translation import UnknownLayerError, translate
from featurelab.extractors.runtimes.onnx import open_session

SIDE = 11  # Odd and even sides both occur after a stride, and they pad differently.

KNOWN = {
    "convolutions": lambda k, x: [
        k.layers.Conv2D(4, (2, 3), 2, "same", activation="tanh")(x),
        k.layers.Conv2D(6, 3, dilation_rate=2, padding="same", groups=3, use_bias=False)(x),
        k.layers.Conv2D(2, 2, 3, activation="swish")(x),
        k.layers.DepthwiseConv2D(4, 2, "same", depth_multiplier=2)(x),
        k.layers.Conv2D(2, 3, 2, "same")(k.layers.ZeroPadding2D(((1, 0), (2, 3)))(x)),
    ],
    "pools": lambda k, x: [
        k.layers.MaxPooling2D(2, padding="same")(x),
        k.layers.AveragePooling2D((3, 4), 2, "same")(x),
        k.layers.AveragePooling2D(3)(x),
        k.layers.AveragePooling2D(3, 2)(k.layers.ZeroPadding2D(1)(x)),
        k.layers.GlobalMaxPooling2D()(x),
    ],
    "scaling": lambda k, x: [
        k.layers.BatchNormalization(epsilon=0.3)(x),
        k.layers.BatchNormalization(center=False, scale=False)(x),
        k.layers.Rescaling([1.0, 2.0, 3.0], 0.5)(x),
        k.layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6])(x),
        k.layers.Normalization(None, mean=1, variance=9)(x),
        k.layers.ReLU(0.5)(k.layers.Dropout(0.5)(x)),
        k.layers.Activation("gelu")(k.layers.LayerNormalization(epsilon=0.2)(x)),
        k.ops.mean(x, axis=-1, keepdims=True),
    ],
    "vectors": lambda k, x: [
        k.layers.Dense(5, "relu")(k.layers.Flatten()(x)),
        k.layers.Dense(2)(x),
        k.layers.Multiply()([x, k.layers.Dense(3, "sigmoid")(k.layers.GlobalAvgPool2D()(x))]),
        k.layers.Reshape((1, 1, -1))(k.layers.Concatenate()([x, k.layers.Add()([x, x, x])])),
    ],
    "nested and shared": lambda k, x: [
        (inner := k.Sequential([k.Input(x.shape[1:]), k.layers.Conv2D(3, 3, padding="same")]))(x),
        inner(inner(x)),
        k.Sequential([k.Input((None, None, 3)), k.layers.Conv2D(2, 3, 2, "same")])(x),
    ],
}
UNKNOWN = {
    "layer": lambda k, x: k.layers.Cropping2D(1)(x),
    "operation": lambda k, x: x * 2.0 + x,
    "activation": lambda k, x: k.layers.Conv2D(2, 1, activation="softplus")(x),
    "slope": lambda k, x: k.layers.ReLU(negative_slope=0.2)(x),
    "axis": lambda k, x: k.layers.Concatenate(axis=1)([x, x]),
    "layout": lambda k, x: k.layers.Reshape((SIDE * SIDE, 1, 3))(x),
    "rows normalised": lambda k, x: k.layers.BatchNormalization(axis=1)(x),
    "all normalised": lambda k, x: k.layers.LayerNormalization(axis=[1, 2, 3])(x),
    "training": lambda k, x: k.layers.BatchNormalization()(x, training=True),
    "subclass": lambda k, x: type("ReLU", (k.layers.ReLU,), {"call": lambda _, x: -x})()(x),
}


def random_model(keras, build):
    pixels, rng = keras.Input((SIDE, SIDE, 3)), np.random.default_rng(0)
    model = keras.Model(pixels, build(keras, pixels))
    for weight in model.weights:
        values = rng.normal(0, 0.5, weight.shape)
        weight.assign(np.abs(values) if "variance" in weight.name else values)
    return model


@pytest.mark.parametrize("case", KNOWN)
def test_each_rule_gives_what_keras_does(keras, case):
    model = random_model(keras, KNOWN[case])
    images = np.random.default_rng(1).normal(size=(2, SIDE, SIDE, 3)).astype(np.float32)
    graph = translate(model)
    onnx.checker.check_model(graph, full_check=True)
    session = open_session(graph.SerializeToString())
    found = session.run(None, {"planes": images.transpose(0, 3, 1, 2)})
    for ours, theirs in zip(found, model.predict_on_batch(images), strict=True):
        expected = theirs if theirs.ndim == 4 else theirs[:, None, None]
        np.testing.assert_allclose(ours.transpose(0, 2, 3, 1), expected, atol=1e-4)


@pytest.mark.parametrize("case", UNKNOWN)
def test_what_has_no_rule_is_never_guessed(keras, case):
    with pytest.raises(UnknownLayerError):
        translate(random_model(keras, UNKNOWN[case]))


def test_other_layers_go_through_keras_export(keras):
    def build(k, x):
        x = k.layers.Normalization(mean=[120, 110, 100], variance=[3000, 4000, 5000])(x)
        return UNKNOWN["activation"](k, UNKNOWN["layer"](k, x))

    model = random_model(keras, build)
    images = np.random.default_rng(1).integers(0, 256, (2, SIDE, SIDE, 3), dtype=np.uint8)
    onnx_features, keras_features = (
        CNNExtractor(model, pooling="flatten", runtime=runtime).fit_transform(images)
        for runtime in ("onnx", "keras")
    )
    np.testing.assert_allclose(onnx_features, keras_features, atol=1e-4)


def test_other_layers_need_the_tensorflow_backend(keras, monkeypatch):
    model = random_model(keras, UNKNOWN["layer"])
    monkeypatch.setattr(keras.config, "backend", lambda: "jax")
    with pytest.raises(InputError, match="KERAS_BACKEND=tensorflow"):
        exporting.export_stages(model)
