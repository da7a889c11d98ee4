"""A quick recipe, and scans that its early features tell apart."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from featurelab.base.spreadsheet import write_csv
from featurelab.studies.report import pages
from featurelab.studies.run import jobs, stages

QUICK = Path(__file__).with_name("quick.toml")
CLASSES = ("=<b>&$\\frac$", "plain")


@pytest.fixture(scope="module", autouse=True)
def brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jobs, "_TIMED_IMAGES", 2)
        patch.setattr(stages, "_REPEATS", 1)
        yield


@pytest.fixture(scope="module", autouse=True)
def printed_once():
    """Every figure is drawn as SVG, but only a module's first of each name as PDF and PNG too."""
    save, names = pages._save_for_print, set()

    def once(figure, svg):
        if svg.name not in names:
            save(figure, svg)
        names.add(svg.name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "_save_for_print", once)
        yield


def make_scans(folder, patients=range(18)):
    """Draw two slices a patient, red in one class and blue in the other, but for patient 0."""
    rows = []
    for patient in patients:
        rng = np.random.default_rng(patient)
        for number in range(2):
            cells = rng.integers(0, 100, (8, 8, 3), dtype=np.uint8)
            cells[..., 2 * (patient % 2) if patient else 2] += 150
            name = f"SECRET{patient}_{number}.png"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(cells).resize((48, 48)).save(folder / name)
            rows.append((name, CLASSES[patient % 2], f"SECRET{patient}", 7 + patient % 3))
    write_csv(folder / "labels.csv", ("file", "label", "patient", "fold"), rows)
    return folder
