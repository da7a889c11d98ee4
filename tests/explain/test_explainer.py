import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sklearn.pipeline import make_pipeline

from featurelab import InputError, export_model, load_model
from featurelab.classifiers import make_classifier
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.explain import Explainer, draw_overlay, heat_in_mask
from featurelab.explain.placing import place
from featurelab.extractors import FineTunedCNN
from featurelab.selectors import SerialFusion
from tests.explain.planted import assert_points_at, planted, reduced
from tests.export.tiny import phantoms, tiny, tiny_cache  # noqa: F401

# ruff: noqa: F811

pytestmark = [
    pytest.mark.usefixtures("tiny_cache"),
    pytest.mark.filterwarnings("ignore::UserWarning:sklearn", "ignore::RuntimeWarning:sklearn"),
]


def fitted(model, **options):
    return model.fit(*planted(**options)[:2])


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("cubic_svm", "gradcam"),
        ("linear_svm", "gradcam"),
        ("subspace_discriminant", "gradcam"),
        ("narrow_mlp", "gradcam"),
        ("bagged_trees", "occlusion"),
        ("fine_knn", "occlusion"),
    ],
)
def test_the_map_points_at_a_planted_patch(name, method):
    explainer = Explainer(fitted(reduced(tiny(), name)))
    images, _, masks = planted(8, seed=1)
    for image, mask in zip(images[1::2], masks[1::2], strict=True):
        explanation = explainer.explain(image)
        assert (explanation.predicted, explanation.method) == ("patch", method)
        assert_points_at(explanation, mask)
        overlap = heat_in_mask(explanation.heat, mask)
        assert overlap.heat > 3 * overlap.area


def test_a_fine_tuned_network_points_at_the_patch():
    options = {"size": 32, "epochs": 6, "learning_rate": 0.01, "augmentation": "none"}
    explainer = Explainer(fitted(FineTunedCNN("small_cnn", dense=[16], **options)))
    images, _, masks = planted(8, seed=1)
    for image, mask in zip(images[1::2], masks[1::2], strict=True):
        explanation = explainer.explain(image)
        assert (explanation.predicted, explanation.method) == ("patch", "gradcam")
        assert_points_at(explanation, mask)


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
@pytest.mark.parametrize("crop", [False, True])
def test_the_map_is_in_the_original_coordinates(crop, method):
    def framed(arrays):
        return np.pad(arrays, [(0, 0), (2, 20), (50, 6)])

    images, labels, masks = planted(shape=(48, 72))
    both = SerialFusion([("a", tiny(crop=crop)), ("b", tiny(crop=crop, normalize=not crop))])
    model = make_pipeline(both, make_classifier("logistic")).fit(framed(images), labels)
    explainer = Explainer(model, method)
    for image, mask in zip(framed(images[1:7:2]), framed(masks[1:7:2]), strict=True):
        assert_points_at(explainer.explain(image), mask)


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("shape", [(90, 200), (200, 90, 3)])
def test_placing_undoes_the_preprocessing(shape, crop):
    pixels, steps = np.zeros(shape, np.uint8), Preprocessing(64, crop)
    pixels[10:80, 15:85] = 100
    pixels[20:40, 55:75] = 255
    placed = place(steps.apply(pixels)[..., 0] > 180, pixels, steps)
    centre = (np.indices(placed.shape) * placed).sum(axis=(1, 2)) / placed.sum()
    np.testing.assert_allclose(centre, (29.5, 64.5), atol=2)


@pytest.mark.parametrize("pooling", ["avg", "both", "flatten"])
def test_it_is_the_gradcam_that_a_gradient_tape_gives(pooling):
    import tensorflow as tf

    model = fitted(make_pipeline(tiny(layers="last", pooling=pooling), make_classifier("logistic")))
    image, (extractor, head) = planted(2, (32, 32), seed=1)[0][1], model
    square = tf.constant(extractor.preprocessing_.apply(image)[None], tf.float32)
    maps = tf.transpose(extractor.backbone(square)[-1][0], (2, 0, 1))
    with tf.GradientTape() as tape:
        tape.watch(maps)
        mean, top = tf.reduce_mean(maps, (1, 2)), tf.reduce_max(maps, (1, 2))
        parts = {"avg": [mean], "both": [mean, top], "flatten": [tf.reshape(maps, [-1])]}
        features = (tf.concat(parts[pooling], 0) - head.mean_) / head.scale_
        score = tf.reduce_sum(features * head.layers_[0][0][:, 1])
    grid = np.einsum("c,cij->ij", np.mean(tape.gradient(score, maps), axis=(1, 2)), maps)
    expected = np.maximum(tf.image.resize(grid[..., None], (32, 32))[..., 0], 0)
    expected -= expected.min()
    heat = Explainer(model).explain(image, "patch").heat
    np.testing.assert_allclose(heat, expected / expected.max(), atol=0.01)


@pytest.mark.parametrize("layer", ["Conv", "Gemm"])
def test_the_map_changes_when_weights_are_randomised(layer, phantoms, tmp_path):
    model = make_pipeline(tiny(), make_classifier("logistic")).fit(phantoms.images, phantoms.target)
    path, image = export_model(model, tmp_path / "model.onnx"), phantoms.images[0]
    trained, graph = Explainer(path).explain(image), onnx.load(path)
    np.testing.assert_array_equal(Explainer(model).explain(image).heat, trained.heat)
    kernels = {node.input[1] for node in graph.graph.node if node.op_type == layer}
    rng, changes = np.random.default_rng(0), []
    for _ in range(5):
        for tensor in graph.graph.initializer:
            if tensor.name in kernels:
                values = numpy_helper.to_array(tensor)
                noise = rng.normal(0, values.std(), values.shape).astype(np.float32)
                tensor.CopyFrom(numpy_helper.from_array(noise, tensor.name))
        onnx.save(graph, path)
        heat = Explainer(tmp_path).explain(image, trained.label).heat
        changes.append(np.linalg.norm(heat - trained.heat) / np.linalg.norm(trained.heat))
    assert min(changes) > 0.2
    assert np.median(changes) > 0.5


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
@pytest.mark.parametrize("level", [0, 128])
def test_a_flat_map_is_called_flat(level, method):
    explainer, blank = Explainer(fitted(reduced(tiny())), method), np.full((40, 40), level, "u1")
    for label in "patch", "clear":
        explanation = explainer.explain(blank, label)
        assert (explanation.flat, explanation.peak, explanation.label) == (True, None, label)
        np.testing.assert_array_equal(explanation.heat, 0)
        np.testing.assert_array_equal(draw_overlay(explanation), level)


def test_mistakes_are_named(tmp_path):
    path = export_model(fitted(reduced(tiny(), "fine_tree")), tmp_path / "model.onnx")
    with pytest.raises(InputError, match=r"trees.*occlusion"):
        Explainer(path, "gradcam")
    with pytest.raises(InputError, match=r"'lime'.*gradcam"):
        Explainer(path, "lime")
    with pytest.raises(InputError, match="path"):
        Explainer(load_model(path))
    with pytest.raises(InputError, match=r"'spot'.*clear, patch"):
        Explainer(path).explain(np.zeros((8, 8), np.uint8), "spot")
    with pytest.raises(InputError, match="table"):
        Explainer(make_classifier("logistic").fit(np.eye(2), [0, 1]))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cut off"):
        Explainer(tmp_path)
