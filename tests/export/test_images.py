import numpy as np
import onnx
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from featurelab import InputError, export_model, fit, load_model
from featurelab.classifiers import make_classifier
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.extractors import AttentionExtractor
from featurelab.selectors import DESelector, PSOSelector, SerialFusion
from tests.export.test_tables import assert_same
from tests.export.tiny import phantoms, tiny  # noqa: F401

# ruff: noqa: F811


def keep(*columns):
    return SelectKBest(lambda X, y: np.isin(np.arange(X.shape[1]), columns), k=len(columns))


def convolutions(path):
    return sum(node.op_type == "Conv" for node in onnx.load(path).graph.node)


@pytest.mark.parametrize("name", ["cubic_svm", "bagged_trees"])
def test_the_whole_path_exports(name, phantoms, tmp_path):
    budget = {"max_features": 6, "max_evaluations": 40, "random_state": 0}
    model = make_pipeline(
        tiny(store=tmp_path / "store", crop=True),
        SerialFusion([(kind.__name__, kind(**budget)) for kind in (DESelector, PSOSelector)]),
        StandardScaler(),
        PCA(0.99),
        make_classifier(name),
    )
    fit(model, phantoms.images[::2], phantoms.target[::2])
    path, held_out = tmp_path / "model.onnx", phantoms.images[1::2]
    loaded = assert_same(model, held_out, path)
    onnx.checker.check_model(path, full_check=True)
    expected = loaded.predict_proba(held_out)
    for form in [image.path for image in held_out], np.stack(list(map(read_pixels, held_out))):
        np.testing.assert_array_equal(loaded.predict_proba(form), expected)

    content = path.read_bytes()
    for secret in str(tmp_path.parent), "site-packages", held_out[0].name, held_out[0].group:
        assert secret.encode() not in content


@pytest.mark.parametrize(("columns", "depth"), [((0, 7), 1), ((2, 8), 2), ((35,), 3)])
def test_the_network_is_cut_after_the_last_stage_in_use(columns, depth, phantoms, tmp_path):
    model = make_pipeline(tiny(), keep(*columns), make_classifier("logistic"))
    assert_same(model.fit(phantoms.images, phantoms.target), phantoms.images, tmp_path / "m.onnx")
    assert convolutions(tmp_path / "m.onnx") == depth


@pytest.mark.parametrize(
    ("normalize", "columns", "inputs", "layers"),
    [(False, (3, 40), 1, 2), (True, (3, 50), 2, 3), (True, (37, 50), 1, 2)],
)
def test_two_networks(normalize, columns, inputs, layers, phantoms, tmp_path):
    both = SerialFusion([("a", tiny()), ("b", tiny(pooling="max", normalize=normalize))])
    model = make_pipeline(both, keep(*columns), make_classifier("logistic"))
    model.fit(phantoms.images, phantoms.target)
    assert len(assert_same(model, phantoms.images, tmp_path / "m.onnx").preprocessing) == inputs
    assert convolutions(tmp_path / "m.onnx") == layers


def test_mistakes_are_named(phantoms, tmp_path):
    model = make_pipeline(tiny(), make_classifier("logistic")).fit(phantoms.images, phantoms.target)
    loaded, image = load_model(export_model(model, tmp_path / "m.onnx")), phantoms.images[0]
    for one in image, image.path, str(image.path), read_pixels(image):
        with pytest.raises(InputError, match="in a list"):
            loaded.predict(one)
    with pytest.raises(InputError, match=r"gone\.png"):
        loaded.predict([image, tmp_path / "gone.png"])
    model.steps.insert(1, ("picker", FunctionTransformer(np.abs)))
    with pytest.raises(InputError, match="'picker'"):
        export_model(model.fit(phantoms.images, phantoms.target), tmp_path / "m.onnx")


@pytest.mark.parametrize("use", ["features", "classifier", "regressor"])
def test_attention_exports(use, phantoms, tmp_path):
    model = AttentionExtractor(tiny().backbone, size=32, pooling="attention", epochs=2, n_queries=4)
    if use == "regressor":
        model.fit(phantoms.images, [read_pixels(image).mean() for image in phantoms.images])
        loaded = load_model(export_model(model, tmp_path / "m.onnx"))
        values = loaded.predict(phantoms.images)
        np.testing.assert_allclose(values, model.predict(phantoms.images), atol=1e-2)
        return
    if use == "features":
        model = make_pipeline(model, SelectKBest(k=8), make_classifier("cubic_svm"))
    assert_same(model.fit(phantoms.images, phantoms.target), phantoms.images, tmp_path / "m.onnx")


def test_an_ensemble_shares_its_frozen_network(phantoms, tmp_path):
    model = CalibratedClassifierCV(make_pipeline(tiny(), make_classifier("logistic")), cv=2)
    assert_same(model.fit(phantoms.images, phantoms.target), phantoms.images, tmp_path / "m.onnx")
    assert convolutions(tmp_path / "m.onnx") == 3
