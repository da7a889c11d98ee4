from functools import partial

import numpy as np
import pytest
from PIL import Image

from featurelab.extractors import decoding, streaming
from featurelab.extractors.quiet import import_keras
from featurelab.extractors.runtimes import device_pixels
from featurelab.extractors.runtimes.cuda import has_cuda


@pytest.fixture(scope="session")
def keras():
    return import_keras()


@pytest.fixture(scope="session")
def tiny(keras):
    """A user's model with three stages, and a gate and a normalisation of its own."""
    layers = keras.layers
    pixels = keras.Input((16, 16, 3))
    x = layers.Normalization(mean=[120, 110, 100], variance=[3000, 4000, 5000])(pixels)
    first = layers.Conv2D(8, 3, 2, activation="relu")(x)
    gate = layers.Conv2D(3, 1, activation="silu")(layers.GlobalAvgPool2D(keepdims=True)(first))
    x = layers.Multiply()([first, layers.Conv2D(8, 1, activation="sigmoid")(gate)])
    second = layers.Conv2D(4, (2, 3), 2)(layers.ReLU()(layers.BatchNormalization()(x)))
    third = layers.Dense(5)(layers.Flatten()(second))
    model = keras.Model(pixels, [first, layers.MaxPooling2D((1, 2), 1)(second), third])
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(0, 0.4, weight.shape))
    return keras.Model(model.input, model.outputs, name="tiny")


@pytest.fixture
def pictures():
    return np.random.default_rng(1).integers(0, 256, (11, 16, 16, 3), dtype=np.uint8)


@pytest.fixture
def paths(pictures, tmp_path):
    files = [tmp_path / f"脑 {number}.png" for number in range(len(pictures))]
    for picture, file in zip(pictures, files, strict=True):
        Image.fromarray(picture).save(file)
    return files


@pytest.fixture
def decoded(monkeypatch):
    """The images that get decoded, with chunks so small that a few images span several."""
    images, read = [], decoding.read_pixels
    monkeypatch.setattr(decoding, "read_pixels", lambda x: images.append(x) or read(x))
    monkeypatch.setattr(streaming, "_CHUNK_ROWS", 4)
    return images


@pytest.fixture
def on_device(monkeypatch):
    """The GPU's pixels, or else the same code with NumPy, and nvImageCodec on the CPU."""
    codec = pytest.importorskip("nvidia.nvimgcodec")
    if not (has_cuda() and device_pixels.device_arrays()):
        backends = [codec.Backend(codec.BackendKind.CPU_ONLY)]
        decoder = partial(codec.Decoder, codec.NVIMGCODEC_DEVICE_CPU_ONLY, backends=backends)
        monkeypatch.setattr(device_pixels, "open_decoder", decoder)
        monkeypatch.setattr(device_pixels, "device_arrays", lambda: np)
    device_pixels._device_pixels.cache_clear()
    yield device_pixels.device_pixels()
    device_pixels._device_pixels.cache_clear()
