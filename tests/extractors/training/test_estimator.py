import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from featurelab import evaluate, fit
from featurelab.base.errors import InputError
from featurelab.export import export_model, load_model
from featurelab.extractors import CNNExtractor
from featurelab.extractors.runtimes import decoders
from featurelab.extractors.training import estimator
from featurelab.selectors import SerialFusion

HALF = 36


class Trained(Exception):
    """Raised in place of training."""


@pytest.fixture
def no_training(monkeypatch):
    def refuse(*arguments):
        raise Trained(arguments)

    monkeypatch.setattr(estimator, "Trainer", refuse)


@pytest.fixture(scope="module")
def halves(data):
    first = np.isin(data.groups, np.unique(data.groups)[:9])
    return np.flatnonzero(first), np.flatnonzero(~first)


@pytest.fixture(scope="module")
def stored(small, data, halves, tmp_path_factory):
    """A network trained on half the patients, with a store."""
    rows = halves[0]
    return small(store=tmp_path_factory.mktemp("store")).fit(data.images[rows], data.target[rows])


@pytest.fixture(scope="module")
def hybrid(small, tiny, data, halves):
    """The small CNN beside a partly frozen backbone, under every kind of head layer."""
    model = small(
        backbone=["small_cnn", tiny],
        stages=2,
        pooling="both",
        layers="all",
        dense=[8, 6],
        dropout=[0.1, 0],
        batch_norm=[0, 2],
        head_epochs=1,
        epochs=12,
        patience=1,
        validation_fraction=0.3,
        learning_rate=0.02,
        label_smoothing=0,
        runtime="onnx",
    )
    return model.fit(data.images[halves[0]], data.target[halves[0]])


def test_it_learns_a_planted_patch(small):
    rng = np.random.default_rng(0)
    images, y = rng.integers(0, 100, (128, 16, 16), dtype=np.uint8), np.arange(128) % 2
    images[y == 1, 5:11, 5:11] += 150
    model = small(epochs=6).fit(images[:96], y[:96])
    assert model.score(images[96:], y[96:]) > 0.95
    assert model.history_["loss"][-1] < model.history_["loss"][0]
    assert model.transform(images[96:]).shape == (32, 128)


def test_prediction_equals_the_training_graph_at_the_best_epoch(hybrid, data, halves):
    rows, history = halves[0][hybrid.validation_rows_], hybrid.history_
    assert hybrid.best_epoch_ == len(history["epoch"]) - 1 < 12
    assert history["head_only"].tolist()[:2] == [1, 0]
    truth = data.target[rows, None] == hybrid.classes_
    loss = -np.log(hybrid.predict_proba(data.images[rows])[truth]).mean()
    assert loss == pytest.approx(history["validation_loss"][hybrid.best_epoch_ - 1], rel=1e-3)


def test_only_the_last_stages_train_and_the_backbone_is_left_alone(hybrid, tiny, data):
    frozen = CNNExtractor(tiny, "all", "both", runtime="keras").fit().transform(data.images)
    tuned = hybrid.transform(data.images)[:, -frozen.shape[1] :]
    np.testing.assert_allclose(tuned[:, :16], frozen[:, :16], atol=1e-4)
    assert np.abs(tuned[:, 16:] - frozen[:, 16:]).max() > 0.05


def test_it_exports_alone_and_in_a_pipeline(hybrid, data, tmp_path):
    pipeline = make_pipeline(FrozenEstimator(hybrid), LogisticRegression(C=0.01))
    for model in (hybrid, pipeline.fit(data.images, data.target)):
        predictor = load_model(export_model(model, tmp_path / "model.onnx"))
        expected = model.predict_proba(data.images)
        np.testing.assert_allclose(predictor.predict_proba(data.images), expected, atol=1e-4)


def test_it_pickles(stored, data):
    twin = pickle.loads(pickle.dumps(stored))
    twin.extraction_ = type(twin.extraction_)(**vars(twin.extraction_) | {"store": None})
    np.testing.assert_allclose(twin.predict_proba(data.images), stored.predict_proba(data.images))


def test_a_killed_run_resumes_to_the_same_network(small, data, tmp_path):
    model = small(epochs=3, head_epochs=1, dropout=0.5, views="fresh", patience=5, store=tmp_path)
    (tmp_path / "job").write_bytes(pickle.dumps((model, data.images, data.target)))
    script = """
import os, pickle, signal, sys
model, X, y = pickle.load(open(sys.argv[1], "rb"))
model.fit(X, y, on_epoch=lambda e: e["epoch"] == 2 and os.kill(os.getpid(), signal.SIGKILL))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "job"], check=False)
    assert done.returncode == -signal.SIGKILL
    (checkpoint,) = tmp_path.glob("networks/*.npz")
    before = estimator.State(checkpoint).history

    model.fit(data.images, data.target)
    assert model.history_["seconds"][:2].tolist() == [row[2] for row in before]
    unbroken = clone(model).set_params(store=None).fit(data.images, data.target)
    for curve in ("loss", "validation_loss"):
        np.testing.assert_allclose(model.history_[curve], unbroken.history_[curve], rtol=1e-4)


def test_a_network_is_reused_only_for_the_same_job(stored, data, halves, no_training):
    X, y = data.images[halves[0]], data.target[halves[0]]
    again = clone(stored).set_params(verbose=True, layers="all").fit(X, y)
    np.testing.assert_allclose(again.predict_proba(X), stored.predict_proba(X), atol=1e-6)
    for job in ((X[1:], y[1:]), (X, y[::-1]), (X, y, np.arange(HALF))):
        with pytest.raises(Trained):
            clone(stored).fit(*job)
    changes = {"random_state": 1, "epochs": 4, "dropout": 0, "crop": True, "views": 3, "size": 20}
    changes |= {"pooling": "max", "class_weight": {"glioma": 2}, "augmentation": "none"}
    for name, value in changes.items():
        with pytest.raises(Trained):
            clone(stored).set_params(**{name: value}).fit(X, y)


def test_a_damaged_checkpoint_is_trained_again(stored, data, halves, tmp_path, no_training):
    (checkpoint,) = stored.store.glob("networks/*.npz")
    content = bytearray(checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "networks").mkdir()
    for damaged in (content, content[:1000], b""):
        (tmp_path / "networks" / checkpoint.name).write_bytes(damaged)
        with pytest.raises(Trained):
            clone(stored).set_params(store=tmp_path).fit(
                data.images[halves[0]], data.target[halves[0]]
            )


@pytest.mark.parametrize("carried", [True, False])
def test_validation_keeps_groups_whole_inside_a_pipeline(small, data, carried, no_training):
    groups = data.groups if carried else np.arange(72) % 6
    pipeline = make_pipeline(small(patience=1, validation_fraction=0.2), LogisticRegression())
    with pytest.raises(Trained) as caught:
        fit(pipeline, data.images, data.target, None if carried else groups)
    train, validation = caught.value.args[0][2]
    assert len(validation) >= 12
    assert not set(groups[train]) & set(groups[validation])


def test_training_images_are_not_scored_as_held_out(stored, data, halves):
    seen, unseen = halves
    features, logistic = stored.transform(data.images), LogisticRegression()
    frozen = make_pipeline(FrozenEstimator(make_pipeline(stored)), logistic)
    fused = SerialFusion([("a", stored), ("b", stored)])
    relatives = np.r_[unseen, seen[:1]], np.r_[data.groups[unseen], data.groups[unseen[:1]]]
    for attempt in (
        lambda: stored.score(data.images, data.target),
        lambda: stored.score([image.path for image in data.images[seen]], data.target[seen]),
        lambda: evaluate(frozen, data.images, data.target),
        lambda: evaluate(logistic, features, data.target, data.groups),
        lambda: evaluate(logistic, fused.transform(data.images), data.target),
        lambda: evaluate(logistic, 2 * features[::-1][:, [3, 1]], data.target[::-1]),
        lambda: evaluate(
            frozen, data.images[relatives[0]], data.target[relatives[0]], relatives[1]
        ),
    ):
        with pytest.raises(InputError, match="aren't held out"):
            attempt()
    assert len(evaluate(logistic, features, data.target, cv=[halves]).rows) == HALF
    assert len(evaluate(logistic, features[unseen], data.target[unseen], cv=2).rows) == HALF
    assert len(evaluate(frozen, data.images, data.target, cv=[halves]).rows) == HALF


def test_images_are_decoded_once_and_activations_are_shared(
    small, tiny, data, tmp_path, monkeypatch
):
    decoded, read = [], decoders.read_pixels
    monkeypatch.setattr(decoders, "read_pixels", lambda x: decoded.append(x) or read(x))
    model = small(backbone=tiny, stages=0, pooling="both", store=tmp_path)
    model.fit(data.images, data.target)
    assert len(decoded) == 72
    pieces = set(tmp_path.glob("features/*/*"))
    model.set_params(random_state=1).fit(data.images[5:], data.target[5:])
    assert pieces == set(tmp_path.glob("features/*/*")) != set()


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "sgd", "momentum": 0.7, "schedule": "plateau", "learning_rate": 0.05},
        {"optimizer": "rmsprop", "loss": "hinge", "class_weight": "balanced"},
        {
            "optimizer": "adagrad",
            "loss": "squared_error",
            "mixed_precision": True,
            "batch_size": 999,
        },
    ],
)
def test_other_settings_lower_the_loss(small, data, options):
    model = small(**{"learning_rate": 0.003, "dropout": 0, "augmentation": "none"} | options)
    losses = model.fit(data.images[:60], data.target[:60]).history_["loss"]
    assert losses[-1] < losses[0]


def test_it_regresses_in_the_targets_own_units(small):
    shades = np.random.default_rng(0).integers(0, 256, 80)
    images = np.broadcast_to(shades[:, None, None], (80, 16, 16)).astype(np.uint8)
    model = small(epochs=12, batch_size=4, augmentation="none", dropout=0, validation_fraction=0.2)
    model.set_params(learning_rate=0.003, task="regression").fit(images[:60], 500 + shades[:60])
    new = ~model.memorised(images)
    assert model.score(images[new], 500 + shades[new]) > 0.8
    assert 0.8 < model.history_["validation_accuracy"][-1] < 1
    assert not hasattr(model, "classes_")


def test_prepare_stores_all_that_folds_share(small, tiny, data, tmp_path):
    model = small(backbone=tiny, stages=0, epochs=2, store=tmp_path)
    model.prepare(data.images[:24])
    pieces = set(tmp_path.glob("features/*/*"))
    model.fit(data.images[:24:2], [0, 1] * 6)
    assert pieces == set(tmp_path.glob("features/*/*")) != set()


def test_divergence_is_reported(small, data):
    with pytest.raises(InputError, match="diverged"):
        small(learning_rate=1e30, schedule="constant").fit(data.images, data.target)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("backbone", []),
        ("backbone", "lenet"),
        ("stages", -1),
        ("stages", "last"),
        ("size", 2),
        ("pooling", "sum"),
        ("dense", [0]),
        ("dropout", [0.1, 0.2]),
        ("dropout", 1),
        ("batch_norm", [1]),
        ("epochs", 0),
        ("optimizer", "lion"),
        ("learning_rate", 0),
        ("learning_rate", "0.1"),
        ("patience", 0),
        ("validation_fraction", 0.9),
        ("class_weight", {"nothing": 1}),
        ("augmentation", {"blur": 1}),
        ("views", 0),
        ("layers", [9]),
        ("runtime", "gpu"),
    ],
)
def test_bad_parameters_are_named(small, data, name, value, no_training):
    with pytest.raises(InputError, match=name):
        small(**{name: value}).fit(data.images, data.target)


def test_bad_labels_are_refused(small, data, no_training):
    for y in (None, data.target[1:], ["a"] * 72, np.linspace(0, 1, 72), [None, "a"] * 36):
        with pytest.raises(InputError, match=r"^y "):
            small(task="classification").fit(data.images, y)
    with pytest.raises(InputError, match="no training images"):
        small(patience=1).fit(data.images, data.target, groups=data.target)
