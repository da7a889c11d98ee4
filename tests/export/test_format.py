"""Files written in format 1 must keep opening, with the same answers. Never write them anew."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_iris

from featurelab import load_model

HERE = Path(__file__).parent


def test_a_version_1_image_model_opens():
    model, images = load_model(HERE / "images_v1.onnx"), np.full((2, 60, 64), 80, np.uint8)
    images[1, 10:24, 40:54] = 255
    assert model.predict(images).tolist() == ["clear", "patch"]
    np.testing.assert_allclose(model.predict_proba(images)[:, 1], [0.2401, 0.8787], atol=1e-3)


def test_a_version_1_table_model_opens():
    model = load_model(HERE / "table_v1.onnx")
    frame = pd.DataFrame({"shape": [0, 3, 0], "size": [0, np.nan, 6]})
    assert model.predict(frame).tolist() == [0, 10, 20]
    shares = model.predict_proba(frame).max(axis=1)
    np.testing.assert_allclose(shares, [0.9878, 0.9944, 0.9999], atol=1e-3)


def test_version_1_trees_give_the_same_answers():
    shares = load_model(HERE / "trees_v1.onnx").predict_proba(load_iris().data[::50])
    np.testing.assert_allclose(shares.diagonal(), [0.53031, 0.52601, 0.52867], atol=1e-5)


def test_a_version_1_run_folder_gives_the_same_answers():
    images = np.random.default_rng(0).integers(0, 256, (3, 50, 60), dtype=np.uint8)
    model = load_model(HERE.parent / "cli" / "run_v1")
    np.testing.assert_allclose(model.predict_proba(images)[2], [0.9969, 0.0031], atol=1e-4)
