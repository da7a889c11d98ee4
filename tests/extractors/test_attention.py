import pickle
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax, softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from featurelab import InputError, evaluate, export_model, fit, load_images, load_model
from featurelab.base.cache.keys import identity
from featurelab.base.errors import FeaturelabWarning
from featurelab.base.groups.origins import find_origins
from featurelab.classifiers import make_classifier
from featurelab.datasets import make_phantoms
from featurelab.extractors import AttentionExtractor, CNNExtractor
from featurelab.extractors.attention import estimator
from featurelab.extractors.attention.averages import _middle_stage
from featurelab.extractors.attention.pooling import AttentionPool
from featurelab.extractors.attention.training import Head
from featurelab.extractors.runtimes.onnx import open_session
from featurelab.extractors.training.rows import Targets
from featurelab.selectors import QGASelector


@pytest.fixture(scope="module")
def network(keras):
    """Two stages: each 2-pixel cell's colours and some mixtures of them, then 4-pixel cells."""
    pixels = keras.Input((16, 16, 3))
    x = keras.layers.AveragePooling2D(2)(keras.layers.Rescaling(1 / 64, -2)(pixels))
    start = keras.initializers.RandomNormal(stddev=1, seed=0)
    first = keras.layers.Conv2D(5, 1, kernel_initializer=start)(x)
    second = keras.layers.Conv2D(3, 2, 2, activation="relu", kernel_initializer=start)(first)
    return keras.Model(pixels, [first, second], name="cells")


def spotted(count, seed=0):
    """A small red spot, whose green gives the class. The background's green drowns its average."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 60, (count, 16, 16, 3))
    images[..., 1] += rng.integers(0, 190, (count, 8, 8)).repeat(2, axis=1).repeat(2, axis=2)
    green, cells = rng.permutation(np.linspace(0, 255, count)), rng.integers(0, 8, (count, 2))
    for image, value, (row, column) in zip(images, green, 2 * cells, strict=True):
        image[row : row + 2, column : column + 2, :2] = 255, value
    return images.astype(np.uint8), green, cells


IMAGES, GREEN, CELLS = spotted(160)
LABELS = np.where(GREEN > 127, "pale", "red")
TRAIN, TEST = slice(120), slice(120, None)


@pytest.fixture(scope="module")
def make(network):
    options = {"layers": [1], "pooling": "attention", "n_queries": 4, "width": 3}
    options |= {"learning_rate": 0.05, "runtime": "onnx"}
    return lambda **changes: AttentionExtractor(network, **options | changes)


@pytest.fixture(scope="module")
def fitted(make):
    return make(layers="all").fit(IMAGES[TRAIN], LABELS[TRAIN])


def slow_features(pool, maps):
    """The slow twin, of one image's (channels, positions)."""
    positions = (maps.T - pool.centre) * pool.scale
    pairs = zip(pool.queries, pool.projections, strict=True)
    return np.concatenate([softmax(positions @ q) @ (positions @ v) for q, v in pairs])


@given(st.integers(0, 99), st.sampled_from([1, 2, 3]), st.integers(1, 2))
def test_gradients_equal_the_slow_twins_differences(seed, n_scores, n_stages):
    rng = np.random.default_rng(seed)
    records = np.zeros(
        (n_stages, 3), [("mean", float, 4), ("step", float, 4), ("codes", "i1", (4, 5))]
    )
    records["mean"], records["step"] = rng.uniform(0.01, 0.03, (2, *records["mean"].shape))
    records["codes"] = rng.integers(-127, 128, records["codes"].shape)
    shapes = (4,), (4,), (2, 4), (2, 4, 3)
    pools = [AttentionPool(*(rng.normal(size=shape) for shape in shapes)) for _ in records]
    head = Head(pools, rng.normal(size=(6 * n_stages, n_scores)), rng.normal(size=n_scores))
    truth, weights = rng.dirichlet(np.ones(n_scores), 3), rng.random(3)

    def slow_loss():
        maps = records["mean"][..., None] + records["step"][..., None] * records["codes"]
        parts = [[slow_features(p, m) for m in stage] for p, stage in zip(pools, maps, strict=True)]
        scores = np.hstack(parts) @ head.weights + head.bias
        losses = (scores - truth) ** 2 / 2 if n_scores == 1 else -truth * log_softmax(scores, 1)
        return weights @ losses.sum(axis=1)

    *gradients, loss = head.gradients(list(records), Targets(truth, weights))
    assert loss == pytest.approx(slow_loss())
    for array, gradient in zip(head.parameters, gradients, strict=True):
        nudge = 1e-6 * rng.normal(size=array.shape)
        array += nudge
        above = slow_loss()
        array -= 2 * nudge
        assert (above - slow_loss()) / 2 == pytest.approx(np.sum(gradient * nudge), 1e-4, 1e-12)
        array += nudge


def test_it_finds_a_spot_that_averaging_drowns(make, fitted):
    averaging = make(pooling="avg").fit(IMAGES[TRAIN], LABELS[TRAIN])
    assert averaging.score(IMAGES[TEST], LABELS[TEST]) < 0.75
    assert fitted.score(IMAGES[TEST], LABELS[TEST]) >= 0.9
    probabilities = fitted.predict_proba(IMAGES[TEST])
    assert (fitted.classes_[probabilities.argmax(1)] == fitted.predict(IMAGES[TEST])).all()
    assert is_classifier(fitted)


def test_features_equal_the_slow_twins_on_the_networks_own_maps(network, fitted):
    maps = [np.moveaxis(x, 3, 1) for x in network.predict_on_batch(IMAGES[:9].astype("float32"))]
    (stored,) = fitted.maps(IMAGES[:9])
    expected = []
    for pool, exact, kept in zip(fitted.extraction_.pools, maps, stored.values(), strict=True):
        reach = np.ptp(exact, axis=(2, 3), keepdims=True)
        assert (np.abs(kept - exact) <= reach / 254 + 1e-5).all()
        expected.append([slow_features(pool, one.reshape(len(one), -1)) for one in kept])
    np.testing.assert_allclose(fitted.transform(IMAGES[:9]), np.hstack(expected), atol=1e-4)
    assert fitted.get_feature_names_out()[[0, 23]].tolist() == [
        "cells_stage1_query0_0",
        "cells_stage2_query3_2",
    ]


@pytest.mark.parametrize("columns", [None, [5, 0, 5], [23, 1]])
def test_the_graph_gives_the_chosen_columns(fitted, columns):
    graph = fitted.onnx_graph(columns)
    onnx.checker.check_model(graph, full_check=True)
    images = np.concatenate([IMAGES[:5], np.zeros_like(IMAGES[:1])])
    (found,) = open_session(graph.SerializeToString()).run(None, {"pixels": images})
    np.testing.assert_allclose(found, fitted.transform(images)[:, columns or ...], atol=1e-3)
    convolutions = sum(node.op_type == "Conv" for node in graph.graph.node)
    assert convolutions == (1 if columns == [5, 0, 5] else 2)


def test_the_graphs_weights_times_values_point_at_the_spot(make):
    model = make().fit(IMAGES[TRAIN], LABELS[TRAIN])
    graph = model.onnx_graph()
    for name in ("weights", "values"):
        graph.graph.output.add().name = f"attention/stage1/{name}"
    session = open_session(graph.SerializeToString())
    features, weights, values = session.run(None, {"pixels": IMAGES[TEST]})
    shares = np.einsum("nqp,nqpw->npqw", weights, values).reshape(40, 64, 12)
    np.testing.assert_allclose(shares.sum(axis=1), features, atol=1e-4)
    heat = np.abs(shares @ model.head_[0][0] @ [1, -1])
    assert np.mean(heat.argmax(axis=1) == CELLS[TEST] @ [8, 1]) >= 0.8


@pytest.mark.parametrize("stored", [True, False])
def test_folds_and_averages_share_one_pass(make, network, decoded, tmp_path, stored):
    images, green, _ = spotted(20, seed=1 + stored)
    model = make(store=tmp_path if stored else None)
    model.prepare(images)
    assert len(decoded) == 20
    for rows in (slice(12), slice(8, None)):
        clone(model).fit(images[rows], green[rows] > 127).transform(images)
    averages = model.averaging().fit_transform(images)
    assert len(decoded) == 20
    np.testing.assert_allclose(averages, CNNExtractor(network, [1]).fit_transform(images), 0, 1e-5)
    assert not model.averaging().learns


def test_without_a_store_predicting_writes_nothing(fitted):
    folder = fitted.extraction_.pieces().folder
    before = set(folder.iterdir())
    fitted.predict(spotted(3, seed=9)[0])
    assert set(folder.iterdir()) == before


def test_the_default_needs_no_keras_and_its_temporary_maps_go_with_python():
    script = """
import sys, numpy
from featurelab.extractors import AttentionExtractor
images = numpy.random.default_rng(0).integers(0, 256, (4, 28, 28), dtype="uint8")
model = AttentionExtractor(size=28, pooling="attention", runtime="onnx").fit(images, [0, 1, 0, 1])
assert model.predict(images).tolist() == [0, 1, 0, 1]
assert not {"keras", "tensorflow"} & set(sys.modules)
print(next(model.extraction_.pieces().folder.iterdir()))
"""
    piece = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert piece.endswith(".h5")
    assert not Path(piece).parents[2].exists()


def test_noise_gives_chance_through_selection_and_the_export_agrees(make, tmp_path):
    selector = QGASelector(max_features=4, max_evaluations=40)
    model = make_pipeline(make(n_queries=16), selector, make_classifier("cubic_svm"))
    noise = np.random.default_rng(0).permutation(LABELS)
    assert evaluate(model, IMAGES, noise, cv=2).accuracy < 0.62
    fit(model, IMAGES[TRAIN], noise[TRAIN])
    exported = load_model(export_model(model, tmp_path / "model.onnx"))
    assert (exported.predict(IMAGES) == model.predict(IMAGES)).all()


def test_damaged_maps_are_extracted_again(make, tmp_path):
    model = make(store=tmp_path)
    expected = model.fit(IMAGES[:20], LABELS[:20]).transform(IMAGES[TEST])
    for piece in tmp_path.rglob("*.h5"):
        content = piece.read_bytes()
        piece.write_bytes(content[:3000] + bytes(2000) + content[5000:])
    found = model.fit(IMAGES[:20], LABELS[:20]).transform(IMAGES[TEST])
    np.testing.assert_array_equal(found, expected)


def test_only_the_seed_changes_the_result(make):
    models = [make(**o) for o in ({"n_jobs": 1}, {"n_jobs": 3}, {"random_state": 1})]
    many = np.concatenate([IMAGES] * 3), np.tile(LABELS, 3)  # So that a batch has several parts.
    one, three, other = (model.fit(*many).transform(IMAGES[:4]) for model in models)
    np.testing.assert_array_equal(one, three)
    assert not np.allclose(one, other)
    assert identity(models[0]) == identity(models[1]) != identity(clone(models[0]))


@pytest.mark.parametrize("pooling", ["attention", "avg"])
def test_it_regresses_in_the_targets_own_units(make, pooling):
    quantity = 1000 + (GREEN if pooling == "attention" else IMAGES.mean(axis=(1, 2, 3)))
    model = make(pooling=pooling).fit(IMAGES[TRAIN], quantity[TRAIN])
    assert model.score(IMAGES[TEST], quantity[TEST]) > 0.9
    assert is_regressor(model)
    assert not hasattr(model, "classes_")
    assert not hasattr(model, "predict_proba")
    scores = evaluate(clone(model), IMAGES, quantity, cv=2).predictions
    assert np.corrcoef(scores, quantity)[0, 1] > 0.9


@pytest.mark.parametrize("pooling", ["attention", "avg"])
def test_class_weights_move_doubtful_answers(make, pooling):
    noise = np.arange(120) % 2
    shares = [
        make(pooling=pooling, class_weight={code: 20})
        .fit(IMAGES[TRAIN], noise)
        .predict(IMAGES[TEST])
        for code in (0, 1)
    ]
    assert shares[0].mean() + 0.3 < shares[1].mean()


def test_inner_folds_choose_the_pooling_and_keep_groups_whole(make, monkeypatch):
    trained, train = [], estimator.train_head
    monkeypatch.setattr(estimator, "train_head", lambda *a: trained.append(a[2]) or train(*a))
    groups = np.arange(120) // 10
    model = make(pooling="auto").fit(IMAGES[TRAIN], LABELS[TRAIN], groups)
    assert model.pooling_ == "attention"
    assert [set(np.bincount(groups[rows])) - {0} for rows in trained] == [{10}] * 4

    shades = np.arange(120) % 3  # An overall brightness, which a head that can't move won't learn.
    images = IMAGES[TRAIN] // 4 + (60 * shades).astype(np.uint8)[:, None, None, None]
    model.set_params(learning_rate=1e-9).fit(images, shades, groups)
    assert model.pooling_ == "avg"
    assert model.inner_scores_.avg > model.inner_scores_.attention
    assert model.get_feature_names_out()[0] == "cells_stage1_avg_0"
    assert (model.predict(images) == shades).all()

    monkeypatch.setattr(estimator, "PLENTY", 100)
    assert model.fit(images, shades, groups).inner_scores_ is None


def test_two_images_are_enough_to_fit(make):
    model = make(pooling="auto").fit(IMAGES[:2], ["a", "b"])
    assert model.predict(IMAGES[:2]).tolist() == ["a", "b"]
    assert model.transform([]).shape == (0, 12)


def test_training_images_are_not_held_out(fitted):
    assert fitted.memorised(IMAGES[118:122]).tolist() == [True, True, False, False]
    with pytest.raises(InputError, match="aren't held out"):
        fitted.score(IMAGES, LABELS)


def test_a_pickle_predicts_alike_and_holds_no_image(fitted):
    assert len(fitted.examples_) == 100
    saved = pickle.dumps(fitted)
    assert IMAGES[0].tobytes() not in saved
    np.testing.assert_allclose(
        pickle.loads(saved).predict_proba(IMAGES[TEST]), fitted.predict_proba(IMAGES[TEST]), 1e-5
    )


def test_the_automatic_stage_is_two_thirds_deep_and_fine_enough():
    def stage(*sides):
        return _middle_stage([(side, side, 8) for side in sides], 224)

    assert stage(*[16] * 12) == 8
    assert stage(112, 56, 28, 14, 7) == 4
    assert stage(112, 56, 28, 14, 14, 7, 7, 7) == 5
    assert stage(1) == stage(7) == 1


@pytest.mark.parametrize(
    "wrong",
    [
        {"pooling": "max"},
        {"layers": [3]},
        {"n_queries": 0},
        {"width": 1.5},
        {"epochs": 0},
        {"learning_rate": 0},
        {"weight_decay": -1},
        {"label_smoothing": 1},
        {"class_weight": {"blue": 2}},
        {"class_weight": {"red": 0, "pale": 0}},
        {"task": "ranking"},
    ],
)
def test_a_wrong_parameter_is_named(make, wrong):
    model = make(**wrong)
    with pytest.raises(InputError, match=next(iter(wrong))):
        model.fit(IMAGES[:9], LABELS[:9])
    with pytest.raises(NotFittedError):
        model.predict(IMAGES[:1])


@pytest.mark.parametrize("y", [None, ["a"] * 3, ["a", "b"], [0.5, np.nan, 1.5], [0.5] * 3])
def test_a_wrong_target_is_refused(make, y):
    with pytest.raises(InputError):
        make().fit(IMAGES[:3], y)


def test_features_keep_their_patients_and_a_known_patient_brings_a_warning(make, network, tmp_path):
    data = load_images(make_phantoms(tmp_path, 6, 4, size=32))
    train = np.arange(24) % 4 > 0
    for model in (make(), CNNExtractor(network), make().averaging()):
        model.fit(data.images[train], data.target[train])
        with warnings.catch_warnings(action="error"):
            origins = find_origins(np.array(model.transform(data.images[train])))
        assert origins.groups.tolist() == data.groups[train].tolist()
        assert origins.memorised.all() == model.learns
        with pytest.warns(FeaturelabWarning, match="patients that the model was trained on"):
            (model.predict if model.learns else model.transform)(data.images[~train])
