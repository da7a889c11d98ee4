"""Images unlike those of training get no label."""

import shutil

import numpy as np
import pytest
from skimage import data as photographs
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline

from featurelab import FeaturelabWarning, export_model, load_images, load_model
from featurelab.classifiers import make_classifier
from featurelab.datasets import make_phantoms, read_pixels
from featurelab.export.contract.familiarity import View, measure_pictures
from featurelab.extractors.runtimes.onnx import open_session
from tests.export.test_images import keep
from tests.export.tiny import phantoms, tiny  # noqa: F401

# ruff: noqa: F811

BLACK = np.zeros((64, 64), np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 64), dtype=np.uint8)
STRANGERS = [BLACK, np.full((40, 64, 3), (9, 200, 30), np.uint8), NOISE, NOISE // 32]
STRANGERS += [photographs.cat(), photographs.camera()]


def fitted(images, target, last=None):
    return make_pipeline(tiny(), keep(3, 30), last or make_classifier("logistic")).fit(
        images, target
    )


@pytest.mark.parametrize("given", ["data", "references", "paths", "arrays"])
def test_strangers_are_turned_away_and_new_patients_are_not(given, phantoms, tmp_path):
    form = {"paths": lambda image: image.path, "arrays": read_pixels}.get(given)
    images = list(map(form, phantoms.images)) if form else phantoms.images
    pipeline, data = fitted(images, phantoms.target), phantoms if given == "data" else None
    model = load_model(export_model(pipeline, tmp_path / "m.onnx", data=data))
    assert model.answer(STRANGERS).status.tolist() == [
        *["blank image"] * 2,
        *["unlike the training images"] * 4,
    ]
    others = load_images(make_phantoms(tmp_path / "new", 12, 4, size=64, seed=1))
    assert model.answer(others.images).accepted.mean() > 0.95
    assert model.answer(phantoms.images).accepted.all()


def test_the_graph_measures_what_numpy_does(phantoms, tmp_path):
    pipeline = fitted(phantoms.images, phantoms.target)
    extractor, steps = pipeline[0], pipeline[0].preprocessing_
    path = export_model(pipeline, tmp_path / "m.onnx", data=phantoms)
    images, groups = [*phantoms.images, *STRANGERS], phantoms.groups
    statistics, features = measure_pictures(images, steps)[0], extractor.transform(images)
    expected = [
        View.of_pictures(statistics[: len(groups)], groups).novelty(statistics),
        View.of_features(features[: len(groups)], np.array([3, 30]), groups).novelty(features),
    ]
    pixels = np.stack([steps.apply(read_pixels(image)) for image in images])
    (novelty,) = open_session(path.read_bytes()).run(["novelty"], {"pixels_0": pixels})
    np.testing.assert_allclose(novelty.T, expected, rtol=1e-3)


@pytest.mark.parametrize(("labels", "nothing"), [("abc", ""), ([1, 2, 3], None)])
def test_python_callers_get_no_label_and_a_warning(labels, nothing, phantoms, tmp_path):
    target = np.array(list(labels))[np.unique(phantoms.target, return_inverse=True)[1]]
    pipeline, images = fitted(phantoms.images, target), [phantoms.images[0], NOISE]
    path = export_model(pipeline, tmp_path / "m.onnx")
    with pytest.warns(FeaturelabWarning, match="1 of 2"):
        assert load_model(path).predict(images).tolist() == [pipeline.predict(images)[0], nothing]
    with pytest.warns(FeaturelabWarning, match="1 of 2"):
        assert np.ptp(load_model(path).predict_proba(images)[1]) == 0
    everything = load_model(path, refuse_unfamiliar=False).predict(images)
    np.testing.assert_array_equal(everything, pipeline.predict(images))


def test_a_regression_on_images(phantoms, tmp_path):
    ages = [read_pixels(image).mean() for image in phantoms.images]
    pipeline = fitted(phantoms.images, ages, RidgeCV())
    model = load_model(export_model(pipeline, tmp_path / "m.onnx"))
    with pytest.warns(FeaturelabWarning):
        values = model.predict([*phantoms.images, BLACK])
    np.testing.assert_allclose(values, [*pipeline.predict(phantoms.images), np.nan], atol=1e-2)


def test_blank_pictures_are_labelled_where_training_had_them(phantoms, tmp_path):
    pipeline = fitted([*phantoms.images[:20], *[BLACK] * 20], ["head"] * 20 + ["empty"] * 20)
    model = load_model(export_model(pipeline, tmp_path / "m.onnx"))
    assert model.predict([BLACK]).tolist() == ["empty"]


def test_a_pipeline_whose_images_are_gone_still_exports(phantoms, tmp_path):
    copy = load_images(shutil.copytree(phantoms.images[0].path.parents[1], tmp_path / "scans"))
    pipeline = fitted(copy.images, copy.target)
    shutil.rmtree(tmp_path / "scans")
    with pytest.warns(FeaturelabWarning, match="aren't at hand"):
        model = load_model(export_model(pipeline, tmp_path / "m.onnx"))
    assert model.answer([BLACK, NOISE]).accepted.tolist() == [False, True]
