import csv
import io
import subprocess
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from featurelab import export_model
from featurelab.classifiers import make_classifier
from featurelab.cli.main import app
from tests.datasets.scans import save
from tests.export.tiny import phantoms, tiny  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def pipeline(phantoms):
    return make_pipeline(tiny(), make_classifier("logistic")).fit(phantoms.images, phantoms.target)


@pytest.fixture
def model(pipeline, tmp_path):
    return export_model(pipeline, tmp_path / "model.onnx")


def predict(*arguments):
    result = CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
    return list(csv.reader(io.StringIO(result.stdout)))


def test_one_row_an_image(model, pipeline, phantoms):
    header, *rows = predict(model, phantoms.images[0].path.parents[1])
    assert header == ["file", "predicted", *(f"p_{label}" for label in pipeline.classes_), "status"]
    files = [row[0] for row in rows]
    assert sorted(files) == sorted(image.path.as_posix() for image in phantoms.images)
    assert [row[1] for row in rows] == pipeline.predict(files).tolist()
    shares = np.array([row[2:-1] for row in rows], dtype=float)
    np.testing.assert_allclose(shares, pipeline.predict_proba(files), atol=1e-3)


def test_one_row_a_patient(model, pipeline, phantoms):
    _, *rows = predict(model, phantoms.images[0].path.parents[1], "--per-patient")
    assert sorted(row[0] for row in rows) == sorted(set(phantoms.patients))
    shares = pipeline.predict_proba(phantoms.images)
    for patient, label, *printed, images, _ in rows:
        mean = shares[phantoms.patients == patient].mean(axis=0)
        np.testing.assert_allclose(np.array(printed, dtype=float), mean, atol=1e-3)
        assert (label, images) == (pipeline.classes_[mean.argmax()], "4")


def test_takes_the_formats_that_training_takes(model, shared):
    formats = shared / "data" / "formats"
    volume = next((shared / "data" / "brats").rglob("*flair*"))
    frames = next(formats.rglob("emri_small*"))
    assert len(predict(model, frames, formats / "mat", formats / "exif")) == 1 + 10 + 6 + 3
    assert len(predict(model, volume, "--slices", "70:75")) == 1 + 5
    _, *rows = predict(model, volume, frames, "--slices", "0:80:8", "--per-patient")
    assert len(rows) == 2


def test_an_unreadable_file_stops_it_unless_skipped(model, phantoms, tmp_path):
    broken = tmp_path / "broken.png"
    broken.write_bytes(phantoms.images[0].path.read_bytes()[:200])
    with pytest.raises(ValueError, match=r"broken\.png"):
        predict(model, broken, phantoms.images[0].path)
    assert len(predict(model, broken, phantoms.images[0].path, "--skip-unreadable")) == 2


def test_mistakes_are_named(model, phantoms, tmp_path):
    image = phantoms.images[0].path
    with pytest.raises(ValueError, match="not a featurelab model"):
        predict(image, model)
    with pytest.raises(ValueError, match="--per-patient"):
        predict(model, image, "--patients", "folders")
    export_model(make_classifier("logistic").fit(np.eye(2), [0, 1]), model)
    with pytest.raises(ValueError, match="fitted to a table"):
        predict(model, image)


def test_a_cold_start_imports_nothing_heavy(model, phantoms):
    code = "import sys; from featurelab.cli.main import app; app(standalone_mode=False)"
    code += "; print(*sys.modules)"
    command = [sys.executable, "-c", code, "predict", model, phantoms.images[0].path]
    header, _, modules = subprocess.check_output(command, text=True).splitlines()
    assert header.startswith("file,predicted,")
    heavy = {"sklearn", "scipy", "numba", "onnx", "pandas", "keras", "tensorflow"}
    heavy |= {"joblib", "pyarrow", "python_calamine"}
    assert not heavy & set(modules.split())


def test_an_unfamiliar_image_gets_a_status_and_no_label(model, phantoms, tmp_path):
    black = save(tmp_path / "black.png", np.zeros((64, 64), np.uint8))
    _, refused, scan = predict(model, black, phantoms.images[0].path)
    assert (refused[1:], scan[-1]) == (["", "", "", "", "blank image"], "ok")
    assert predict(model, black, "--per-patient")[1][1:] == ["", "", "", "", "0", "blank image"]
    assert predict(model, black, "--label-unfamiliar")[1][1] in phantoms.target
