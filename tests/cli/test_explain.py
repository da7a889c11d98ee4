import csv

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from featurelab import export_model
from featurelab.cli.main import app
from tests.explain.planted import planted, reduced
from tests.export.tiny import tiny, tiny_cache  # noqa: F401

pytestmark = [
    pytest.mark.usefixtures("tiny_cache"),
    pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning:sklearn"),
]


@pytest.fixture
def explain(tmp_path):
    """A run's folder and three scans: two of one name with a patch and a mask, and a blank."""
    images, labels, masks = planted()
    for row, folder in (1, "a"), (3, "b"):
        (tmp_path / "scans" / folder).mkdir(parents=True)
        Image.fromarray(images[row]).save(tmp_path / "scans" / folder / "=1.png")
        Image.fromarray(masks[row]).save(tmp_path / "scans" / folder / "=1_mask.png")
    Image.new("L", (50, 50)).save(tmp_path / "scans" / "blank.png")

    def run(*options, classifier="cubic_svm"):
        export_model(reduced(tiny(), classifier).fit(images, labels), tmp_path / "run/model.onnx")
        paths = tmp_path / "run", tmp_path / "scans", "--out", tmp_path / "new" / "maps"
        return CliRunner().invoke(
            app, ["explain", *map(str, paths), *options], catch_exceptions=False
        )

    return run


@pytest.mark.parametrize(("name", "method"), [("cubic_svm", "gradcam"), ("fine_tree", "occlusion")])
def test_writes_overlays_and_a_table(name, method, explain, tmp_path):
    result, out = explain("--class", "patch", classifier=name), tmp_path / "new" / "maps"
    rows = list(csv.DictReader((out / "explanations.csv").read_text().splitlines()))
    assert {file.name for file in out.iterdir()} == {"explanations.csv"} | {
        row["overlay"] for row in rows
    }
    assert [(row["method"], row["flat"]) for row in rows] == [
        (method, flat) for flat in ("false", "false", "true")
    ]
    for row in rows[:2]:
        red, _, blue = np.moveaxis(np.asarray(Image.open(out / row["overlay"])), 2, 0)
        peak = int(row["peak_row"]), int(row["peak_column"])
        assert red.shape == (64, 64)
        assert abs(int(red[peak]) - int(blue[peak])) > 100
        assert float(row["heat_in_mask"]) > 3 * float(row["mask_area"])
        assert row["status"] == "ok"
    assert rows[2]["peak_row"] == rows[2]["heat_in_mask"] == ""
    assert "1 map(s) are flat" in result.stdout
    assert "centred blob" in result.stdout
    assert ("occlusion" in result.stderr) == (method == "occlusion")


def test_a_fault_leaves_nothing_behind(explain, tmp_path):
    Image.new("L", (9, 30), 1).save(tmp_path / "scans" / "blank_mask.png")
    with pytest.raises(ValueError, match=r"blank_mask\.png"):
        explain()
    assert {path.name for path in tmp_path.iterdir()} == {"run", "scans"}
