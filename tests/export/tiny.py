"""A small random network and phantoms, for tests from files that need no download."""

from functools import cache

import pytest

from featurelab import load_images
from featurelab.datasets import make_phantoms
from featurelab.extractors import CNNExtractor


@cache
def _network():
    import keras

    pixels = keras.Input((None, None, 3))
    stages = [keras.layers.Rescaling(1 / 255)(pixels)]
    for seed, width in enumerate([8, 12, 16]):
        initializer = keras.initializers.HeNormal(seed)
        layer = keras.layers.Conv2D(width, 3, 2, activation="relu", kernel_initializer=initializer)
        stages.append(layer(stages[-1]))
    return keras.Model(pixels, stages[1:], name="tiny")


def tiny(**options):
    """Return an extractor with stages of 8, 12 and 16 channels."""
    return CNNExtractor(_network(), **{"layers": "all", "size": 32, "runtime": "onnx", **options})


def _use_session_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path_factory.getbasetemp() / "tiny-cache"))


@pytest.fixture
def tiny_cache(tmp_path_factory, monkeypatch):
    """Cache graphs for the session, outside the user's folder."""
    _use_session_cache(tmp_path_factory, monkeypatch)


@pytest.fixture
def phantoms(tmp_path_factory, monkeypatch):
    """Twelve patients of four slices, with `tiny_cache`."""
    _use_session_cache(tmp_path_factory, monkeypatch)
    folder = tmp_path_factory.getbasetemp() / "tiny-phantoms"
    return load_images(folder if folder.exists() else make_phantoms(folder, 12, 4, size=64))
