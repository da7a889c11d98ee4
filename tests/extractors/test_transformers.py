import pickle
from dataclasses import replace

import huggingface_hub
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from featurelab import InputError
from featurelab.extractors import BACKBONES, CNNExtractor, FineTunedCNN
from featurelab.extractors.backbones import checkpoints
from featurelab.extractors.backbones.weights import find_weights
from featurelab.extractors.network import SizedBackbone
from featurelab.extractors.training.branches import TunedBackbone, resolve_branches

WIDTH, DEPTH = 8, 3
IMAGES = np.random.default_rng(0).integers(0, 256, (8, 28, 28, 3), dtype=np.uint8)
RAMPS = (np.add.outer(3 * np.arange(56), np.arange(56) ** 2)[..., None] * [1, 2, 3] % 256)[None]
# What timm 1.0.32 gives for RAMPS: six evenly spaced channels of the last map's average.
TIMMS = {
    "dinov2_small": [-2.3699, -2.8783, 1.2867, 0.3537, 0.8004, 0.9449],
    "convnext_tiny": [-2.4699, 4.6329, 3.0905, 0.4982, -0.7972, -1.5861],
}


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Options for a DINOv2 of three narrow blocks, with random weights."""
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path))
    record = replace(BACKBONES["dinov2_small"], arguments=(WIDTH, DEPTH, 2))
    monkeypatch.setitem(BACKBONES, "small", record)
    shapes = {"cls_token": (1, 1, WIDTH), "pos_embed": (1, 26, WIDTH)}
    shapes |= dict.fromkeys(["patch_embed.proj.bias", "norm.weight", "norm.bias"], (WIDTH,))
    shapes["patch_embed.proj.weight"] = (WIDTH, 3, 14, 14)
    for attention, perceptron in map(checkpoints.block_keys, range(DEPTH)):
        for keys, widened, mixed in (attention, 3, 1), (perceptron, 4, 4):
            sizes = checkpoints.residual_shapes(WIDTH, widened * WIDTH, mixed * WIDTH)
            shapes |= dict(zip(keys, sizes, strict=True))
    rng, file = np.random.default_rng(0), tmp_path / "small.safetensors"
    save_file({k: rng.normal(0, 0.6, s).astype(np.float32) for k, s in shapes.items()}, file)
    return {"backbone": "small", "size": 28, "weights": file}


@pytest.mark.parametrize("name", TIMMS)
def test_published_weights_give_timms_features(name):
    features = CNNExtractor(name, size=56, runtime="onnx").fit_transform(RAMPS.astype(np.uint8))[0]
    np.testing.assert_allclose(features[:: len(features) // 6], TIMMS[name], atol=2e-3)


def test_the_same_weights_in_the_other_librarys_names_are_the_same():
    def read(file):
        with checkpoints.checkpoint_arrays("dinov2_small", file, 28) as arrays:
            return {key: arrays.pop(key) for key in list(arrays)}

    theirs = huggingface_hub.hf_hub_download("facebook/dinov2-small", "model.safetensors")
    np.testing.assert_equal(read(theirs), read(find_weights("dinov2_small")))


def test_the_direct_graph_gives_what_keras_does(small):
    direct, in_keras = (
        CNNExtractor(**small, layers="all", pooling="flatten", runtime=runtime).fit_transform(
            IMAGES
        )
        for runtime in ("onnx", "keras")
    )
    assert direct.shape == (len(IMAGES), DEPTH * WIDTH * 4)
    np.testing.assert_allclose(direct, in_keras, atol=1e-3)


@pytest.mark.parametrize(("asked", "used"), [(None, 224), (128, 126), (135, 140), (3, 14)])
def test_a_size_is_rounded_to_whole_patches(small, asked, used):
    extractor = CNNExtractor(**small | {"size": asked}, pooling="flatten").fit()
    assert extractor.preprocessing_.size == used
    assert len(extractor.get_feature_names_out()) == WIDTH * (used // 14) ** 2


@pytest.mark.parametrize("depth", [1, 2])
def test_blocks_after_the_last_in_use_are_cut(small, depth):
    graph = CNNExtractor(**small, layers=[depth]).fit().onnx_graph()
    onnx.checker.check_model(graph, full_check=True)
    assert sum(node.op_type == "Softmax" for node in graph.graph.node) == depth


def test_weights_of_another_width_are_refused(small):
    with pytest.raises(InputError, match="doesn't fit dinov2_small"):
        SizedBackbone.resolve("dinov2_small", 28, small["weights"]).graph()


@pytest.mark.parametrize("stages", [0, 1, "all"])
def test_cutting_and_joining_keeps_the_class_token(small, stages):
    (branch,) = resolve_branches(small["backbone"], 28, stages, small["weights"])
    weights = branch.tail(np.random.default_rng(0)).get_weights() if branch.trains else []
    frozen = CNNExtractor(**small, layers="all", runtime="onnx").fit()
    expected = frozen.transform(IMAGES)
    frozen.extraction_ = replace(frozen.extraction_, network=TunedBackbone.of([branch], weights))
    np.testing.assert_allclose(frozen.transform(IMAGES), expected, atol=1e-3)


def test_the_last_blocks_train_on_what_prediction_gives_them(small):
    options = {"stages": 2, "augmentation": "none", "dropout": 0, "label_smoothing": 0}
    steps = {"epochs": 40, "learning_rate": 0.02, "batch_size": 8, "layers": "all"}
    labels = np.arange(len(IMAGES)) % 2
    model = FineTunedCNN(**small, **options, **steps).fit(IMAGES, labels)
    model = pickle.loads(pickle.dumps(model))
    loss = -np.log(model.predict_proba(IMAGES)[np.arange(len(labels)), labels]).mean()
    assert loss == pytest.approx(model.history_["loss"][-1], abs=0.01)
    assert loss < 0.6
    change = np.abs(
        model.transform(IMAGES) - CNNExtractor(**small, layers="all").fit_transform(IMAGES)
    )
    assert change[:, :WIDTH].max() < 1e-3 < change[:, WIDTH : 2 * WIDTH].max()


def test_half_precision_stays_near_full(small):
    network, images = SizedBackbone.resolve(*small.values()), IMAGES.astype(np.float32)
    full, half = (np.asarray(network.keras_model(mixed)(images)[-1]) for mixed in (False, True))
    assert half.dtype == np.float16
    assert np.linalg.norm(half - full) < 0.05 * np.linalg.norm(full)


def test_joined_networks_share_the_rounded_size(small, keras, monkeypatch):
    pixels = keras.Input((None, None, 3))
    convolution = keras.Model(pixels, keras.layers.Conv2D(2, 3)(pixels))
    monkeypatch.setenv("FEATURELAB_WEIGHTS", str(small["weights"]))
    branches = resolve_branches([convolution, "small_cnn", "small"], 32, 1, None)
    assert [branch.size for branch in branches] == [28] * 3


def test_a_size_whose_attention_would_fill_the_memory_is_refused(small):
    with pytest.raises(InputError, match="at most 1036"):
        CNNExtractor(**small | {"size": 2048}).fit()


def test_weights_that_have_moved_are_sought_again(small, monkeypatch):
    network = SizedBackbone.resolve(*small.values())
    graph, moved = network.graph(), small["weights"].rename(small["weights"].with_name("moved"))
    monkeypatch.setenv("FEATURELAB_WEIGHTS", str(moved))
    assert network.graph() == graph
    moved.write_bytes(b"other weights")
    with pytest.raises(InputError, match="changed"):
        network.graph()
