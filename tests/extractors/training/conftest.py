import pytest

from featurelab import load_images
from featurelab.datasets import make_phantoms
from featurelab.extractors import FineTunedCNN


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Eighteen patients of four slices."""
    return load_images(make_phantoms(tmp_path_factory.mktemp("phantoms"), 18, 4, size=48))


@pytest.fixture(scope="session")
def small():
    """Make the small CNN, on few pixels and with no export to wait for."""
    defaults = {"backbone": "small_cnn", "size": 16, "epochs": 3, "runtime": "keras"}
    return lambda **options: FineTunedCNN(**defaults | options)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path_factory.getbasetemp() / "training-cache"))
