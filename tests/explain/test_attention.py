import itertools

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from featurelab import InputError, export_model
from featurelab.classifiers import make_classifier
from featurelab.explain import Explainer, explain_images
from featurelab.explain.stored import reads_stored_maps
from featurelab.extractors import AttentionExtractor, CNNExtractor
from featurelab.selectors import SerialFusion
from tests.explain.planted import assert_points_at, planted, reduced
from tests.extractors.onnx_files import save_network

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")

IMAGES, LABELS, MASKS = planted()
NEW, _, NEW_MASKS = (array[1::2] for array in planted(6, seed=1))


@pytest.fixture
def network(tmp_path, monkeypatch):
    """A network whose map comes as tokens, as a transformer's does."""
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path))
    return save_network(tmp_path / "network.onnx", "tokens", batch=1)


@pytest.fixture
def attention(network, tmp_path):
    options = {"store": tmp_path / "store", "pooling": "attention", "n_queries": 3, "width": 4}
    return lambda **changes: AttentionExtractor(network, **options | changes)


def evidence(explainer, image, code):
    probe, square = explainer._probe, explainer.predictor.preprocessing[0].apply(image)
    return [grid for _, grid in probe.evidence(probe.halves.body({"pixels_0": square[None]}), code)]


@pytest.mark.parametrize("name", ["cubic_svm", "subspace_discriminant", "bagged_trees"])
def test_the_map_from_the_file_points_at_the_patch(name, attention, tmp_path):
    model = reduced(attention(), name).fit(IMAGES, LABELS)
    explainer = Explainer(export_model(model, tmp_path / "model.onnx", refuse_unfamiliar=False))
    for image, mask in zip(NEW, NEW_MASKS, strict=True):
        explanation = explainer.explain(image)
        assert (explanation.predicted, explanation.method) == ("patch", "attention")
        assert_points_at(explanation, mask)


def test_under_a_linear_head_it_is_each_positions_weight_times_its_evidence(attention):
    model = attention().fit(IMAGES, LABELS)
    (pool,), ((weights, _),) = model.extraction_.pools, model.head_
    (maps,) = next(model.maps(NEW[:1])).values()
    positions = (maps.reshape(6, -1).T - pool.centre) * pool.scale
    lead, expected = (weights[:, 1] - weights[:, 0]).reshape(3, 4), np.zeros(64)
    for query, position in itertools.product(range(3), range(64)):
        shares = np.exp(positions @ pool.queries[query])
        value = positions[position] @ pool.projections[query] @ lead[query]
        expected[position] += shares[position] / shares.sum() * value
    (grid,) = evidence(Explainer(model), NEW[0], 1)
    np.testing.assert_allclose(grid.ravel() / 64, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["cubic_svm", "narrow_mlp"])
def test_the_map_adds_up_to_the_score_of_any_classifier(name, attention):
    model = reduced(attention(), name).fit(IMAGES, LABELS)
    features = np.vstack([model[0].transform(NEW[:1]), np.zeros((1, 12), np.float32)])
    lead, average = np.log(model[1:].predict_proba(features).astype(float)) @ [-1, 1]
    (grid,) = evidence(Explainer(model), NEW[0], 1)
    assert grid.mean() == pytest.approx(lead - average, rel=1e-3)


@pytest.mark.parametrize("method", ["gradcam", "occlusion"])
@pytest.mark.parametrize("pooling", ["attention", "avg"])
def test_the_other_methods_work_on_tokens(method, pooling, attention):
    explainer = Explainer(attention(pooling=pooling).fit(IMAGES, LABELS), method)
    assert_points_at(explainer.explain(NEW[0]), NEW_MASKS[0])


@pytest.mark.parametrize("case", ["alone", "fused", "averaged"])
def test_the_store_gives_the_same_maps_and_runs_no_network(case, attention, network, monkeypatch):
    first = attention(pooling="avg" if case == "averaged" else "attention")
    if case == "fused":
        frozen = CNNExtractor(network, store=first.store)
        first = SerialFusion([("a", first), ("b", frozen), ("c", attention(crop=True))])
    model = make_pipeline(first, make_classifier("cubic_svm")).fit(IMAGES, LABELS)
    explainer, labels = Explainer(model), ["patch", "patch", "clear"]
    expected = list(map(explainer.explain, NEW, labels))
    model.predict(NEW)
    for name in "extraction.Extraction.runner", "network.OnnxBackbone.graph":
        monkeypatch.setattr(f"featurelab.extractors.{name}", lambda *_: pytest.fail("loaded"))
    assert reads_stored_maps(model)
    for ours, theirs in zip(explain_images(model, NEW, labels), expected, strict=True):
        assert ours.method == ("gradcam" if case == "averaged" else "attention")
        assert (ours.predicted, ours.label) == (theirs.predicted, theirs.label)
        assert ours.probability == pytest.approx(theirs.probability, abs=1e-3)
        np.testing.assert_allclose(ours.heat, theirs.heat, atol=0.02)


def test_a_pipeline_without_attention_is_explained_from_its_network(network):
    model = make_pipeline(CNNExtractor(network), make_classifier("logistic")).fit(IMAGES, LABELS)
    assert not reads_stored_maps(model)
    (explanation,) = explain_images(model, NEW[:1])
    assert_points_at(explanation, NEW_MASKS[0])
    twin = Explainer(model).explain(NEW[0])
    assert (explanation.predicted, explanation.method) == (twin.predicted, twin.method)
    assert explanation.probability == pytest.approx(twin.probability, abs=1e-4)
    np.testing.assert_allclose(explanation.heat, twin.heat, atol=1e-3)
    with pytest.raises(InputError, match="no map by attention"):
        Explainer(model, "attention")
    with pytest.raises(InputError, match="2 labels for 3"):
        explain_images(model, NEW, ["patch"] * 2)


@pytest.mark.parametrize("method", ["attention", "gradcam", "occlusion"])
def test_a_quantitys_map_shows_what_raises_it(method, attention):
    area = MASKS.sum(axis=(1, 2)) + np.random.default_rng(0).normal(size=len(MASKS))
    model = make_pipeline(attention(task="regression"), Ridge()).fit(IMAGES, area)
    (explanation,) = explain_images(model, NEW[:1], method=method)
    assert explanation.predicted == pytest.approx(model.predict(NEW[:1])[0], rel=1e-3)
    assert (explanation.label, explanation.probability) == (None, None)
    assert_points_at(explanation, NEW_MASKS[0])
    with pytest.raises(InputError, match="quantity"):
        Explainer(model, method).explain(NEW[0], "patch")


def test_an_image_that_gets_no_answer_gets_no_map(attention, tmp_path):
    model = attention().fit(IMAGES, LABELS)
    explanation = Explainer(export_model(model, tmp_path / "model.onnx")).explain(0 * NEW[0])
    assert (explanation.status, explanation.predicted) == ("blank image", None)
    assert (explanation.label, explanation.probability, explanation.flat) == (None, None, True)
