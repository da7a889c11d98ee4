import numpy as np
import pytest
from PIL import Image

from featurelab import load_images
from featurelab.base.spreadsheet import write_csv
from featurelab.studies import load_recipe
from tests.studies.inputs import QUICK, brief_timing, printed_once  # noqa: F401


@pytest.fixture(scope="session")
def quick():
    """Every kind of stage, on a few cheap features."""
    return load_recipe(QUICK)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def meaningless(tmp_path_factory):
    """Labels dealt at random to 90 looks, each of which has three images.

    Half of the looks are patients, whose slices differ. The others are copies under different ids.
    """
    folder, rng, rows = tmp_path_factory.mktemp("meaningless"), np.random.default_rng(0), []
    for look, label in enumerate(rng.permutation(["no", "yes"] * 45)):
        coarse = rng.integers(0, 128, 3) + rng.integers(0, rng.integers(60, 128), (8, 8, 3))
        for number in range(3):
            cells = np.roll(coarse, 2 * number * (look % 2), axis=(0, 1)).astype(np.uint8)
            name = f"{look}_{number}.jpg"
            Image.fromarray(cells).resize((64, 64)).save(folder / name, quality=95 - 5 * number)
            rows.append((name, label, f"p{look}" if look % 2 else f"c{3 * look + number}"))
    write_csv(folder / "labels.csv", ("file", "label", "patient"), rows)
    return load_images(folder)
