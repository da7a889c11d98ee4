import numpy as np
import onnx
import pytest
from onnx import TensorProto
from sklearn.pipeline import make_pipeline

from featurelab import FeaturelabWarning, InputError, export_model, load_model
from featurelab.classifiers import make_classifier
from featurelab.extractors import CNNExtractor, FineTunedCNN
from featurelab.selectors import SerialFusion
from tests.extractors.onnx_files import expected_map, save_network

IMAGES = np.random.default_rng(1).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(12) % 3


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "mine.onnx"


def edit(path, change):
    model = onnx.load(path)
    change(model)
    onnx.save(model, path)


def assert_gives(extractor, maps):
    found = extractor.set_params(pooling="flatten").fit_transform(IMAGES)
    np.testing.assert_allclose(found, maps.reshape(len(maps), -1), atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"last": True, "kind": TensorProto.UINT8},
        {"gives": "map, channels last", "batch": 1},
        {"gives": "tokens", "opset": 11},
        {"gives": "tokens", "opset": 21, "side": "open"},
    ],
)
def test_each_layout_gives_the_same_map(path, options):
    assert_gives(CNNExtractor(str(save_network(path, **options)), size=32), expected_map(IMAGES))


def test_a_vector_is_a_map_of_one_position(path):
    assert_gives(CNNExtractor(save_network(path, "vector")), expected_map(IMAGES).mean(axis=(2, 3)))


@pytest.mark.parametrize("opset", [13, 20])
def test_a_grey_network_gets_the_mean_of_the_colours(path, opset):
    grey = IMAGES.mean(axis=3, keepdims=True)
    assert_gives(CNNExtractor(save_network(path, channels=1, opset=opset)), expected_map(grey, 1))


def test_metadata_can_ask_for_normalisation(path):
    def describe(**properties):
        edit(save_network(path), lambda model: onnx.helper.set_model_props(model, properties))

    describe(mean="[0.1, 0.5, 0.6]", std="0.25")
    assert_gives(CNNExtractor(path), expected_map((IMAGES / 255 - [0.1, 0.5, 0.6]) / 0.25))
    describe(mean="0.5")
    with pytest.raises(InputError, match="Give both"):
        CNNExtractor(path).fit()


def test_a_bare_pytorch_network_is_warned_of(path):
    def bare(model):
        model.producer_name, model.graph.node[1].input[0] = "pytorch", "image"

    edit(save_network(path), bare)
    with pytest.warns(FeaturelabWarning, match="0 to 255"):
        CNNExtractor(path).fit()


def test_the_store_knows_a_file_by_its_content(path, tmp_path):
    extractor = CNNExtractor(save_network(path), store=tmp_path / "store")
    assert_gives(extractor, expected_map(IMAGES))
    save_network(path, channels=1)
    with pytest.raises(InputError, match="changed"):
        extractor.onnx_graph()
    assert_gives(extractor, expected_map(IMAGES.mean(axis=3, keepdims=True), 1))


@pytest.mark.parametrize("name", ["cubic_svm", "gaussian_svm", "bagged_trees"])
def test_networks_of_any_opset_export_with_their_pipeline(path, name):
    new = save_network(path, "tokens", opset=21, batch=1)
    old = save_network(path.with_name("old.onnx"), opset=12, channels=1)
    both = SerialFusion([("new", CNNExtractor(new)), ("old", CNNExtractor(old))])
    model = make_pipeline(both, make_classifier(name)).fit(IMAGES, LABELS)
    expected, saved = model.predict_proba(IMAGES), export_model(model, path.with_name("model.onnx"))
    new.unlink(), old.unlink()
    onnx.checker.check_model(saved, full_check=True)
    np.testing.assert_allclose(load_model(saved).predict_proba(IMAGES), expected, atol=1e-3)


def test_external_data_is_refused(path):
    onnx.save(onnx.load(save_network(path)), path, save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="external_data=False"):
        CNNExtractor(path).fit()


@pytest.mark.parametrize(
    ("options", "size", "message"),
    [
        ({}, 64, "takes only 32"),
        ({"batch": 4}, None, "batch of 1"),
        ({"channels": 2}, None, "1 or 3 channels"),
        ({"gives": "number"}, None, "Output 1"),
        ({"side": "open"}, 2, "doesn't run on an image of 2"),
    ],
)
def test_what_cannot_be_a_backbone_is_named(path, options, size, message):
    with pytest.raises(InputError, match=message):
        CNNExtractor(save_network(path, **options), size=size).fit()


def test_other_mistakes_are_named(path):
    with pytest.raises(InputError, match="no file"):
        CNNExtractor(path).fit()
    with pytest.raises(InputError, match="can train"):
        FineTunedCNN(save_network(path)).fit(IMAGES, LABELS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        CNNExtractor(path).fit()
