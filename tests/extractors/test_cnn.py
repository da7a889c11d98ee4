import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from featurelab import InputError
from featurelab.base.cache.keys import identity
from featurelab.base.memory import is_out_of_memory
from featurelab.datasets.scans.preprocessing import Preprocessing
from featurelab.extractors import CNNExtractor, FineTunedCNN, decoding
from featurelab.extractors.poolings import POOLINGS, Pooling
from featurelab.extractors.runtimes import decoders
from featurelab.extractors.runtimes.onnx import open_session


def by_name(model, pictures, names):
    """The slow twin: work out each column from its name alone."""
    maps = [np.asarray(x) for x in model(np.asarray(pictures, "float32"))]
    columns = []
    for name in names:
        _, stage, pooling, channel, *place = name.split("_")
        x = maps[int(stage.removeprefix("stage")) - 1]
        x = (x if x.ndim == 4 else x[:, None, None])[..., int(channel)]
        if pooling == "flatten":
            columns.append(x[:, int(place[0][1:]), int(place[1][1:])])
        else:
            columns.append({"avg": np.mean, "max": np.max}[pooling](x, axis=(1, 2)))
    return np.transpose(columns)


@pytest.mark.parametrize("runtime", ["onnx", "keras"])
@pytest.mark.parametrize(
    ("layers", "pooling", "width"),
    [("last", "avg", 5), ("all", "both", 34), ([2, 1], "max", 12), ([2], "flatten", 24)],
)
def test_columns_are_what_their_names_say(tiny, pictures, runtime, layers, pooling, width):
    extractor = CNNExtractor(tiny, layers, pooling, runtime=runtime, batch_size=6)
    features = extractor.fit_transform(pictures)
    names = extractor.get_feature_names_out()
    assert (features.dtype, len(set(names))) == (np.float32, width)
    np.testing.assert_allclose(features, by_name(tiny, pictures, names), atol=1e-4)


def deviation(operator, maps):
    offsets = operator("Sub", maps, operator("GlobalAveragePool", maps))
    return operator("Sqrt", operator("GlobalAveragePool", operator("Mul", offsets, offsets)))


@pytest.mark.parametrize("runtime", ["onnx", "keras"])
def test_a_new_pooling_is_one_function_for_both_runtimes(tiny, pictures, runtime, monkeypatch):
    monkeypatch.setitem(POOLINGS, "std", [Pooling("std", deviation)])
    extractor = CNNExtractor(tiny, [1], "std", runtime=runtime)
    expected = np.std(tiny(pictures.astype("float32"))[0], axis=(1, 2))
    np.testing.assert_allclose(extractor.fit_transform(pictures), expected, atol=1e-4)
    assert extractor.get_feature_names_out()[0] == "tiny_stage1_std_0"


@pytest.mark.parametrize("kind", [CNNExtractor, FineTunedCNN])
def test_a_key_covers_the_weights_and_not_the_store(tiny, kind, tmp_path):
    copy = clone(kind(tiny))
    assert identity(kind(tiny)) == identity(copy.set_params(store=tmp_path, n_jobs=1))
    assert identity(kind(tiny)) != identity(kind(tiny, pooling="max"))
    copy.backbone.set_weights([1.5 * weight for weight in tiny.get_weights()])
    assert identity(kind(tiny)) != identity(copy)


def test_prepare_leaves_nothing_to_decode(tiny, paths, decoded, tmp_path):
    CNNExtractor(tiny).prepare(paths)
    assert not decoded
    extractor = CNNExtractor(tiny, store=tmp_path / "store")
    extractor.prepare(paths)
    decoded.clear()
    assert extractor.fit_transform(paths).shape == (11, 5)
    assert not decoded
    assert not extractor.memorised(paths).any()


def test_running_out_of_memory_is_known_by_any_name():
    wrapped = ValueError("The layer failed.")
    wrapped.__cause__ = MemoryError()
    assert all(map(is_out_of_memory, [wrapped, RuntimeError("RESOURCE_EXHAUSTED: no room")]))
    assert not is_out_of_memory(ValueError("memory.png is damaged"))


def test_every_form_of_input_gives_the_same_features(tiny, pictures, paths):
    extractor = CNNExtractor(tiny).fit()
    expected = extractor.transform(pictures)
    text = list(map(str, paths))
    shuffled_index = pd.Series(text, index=range(len(text), 0, -1))
    for X in (list(pictures), paths, np.array(text), shuffled_index, pd.DataFrame(text)):
        np.testing.assert_array_equal(extractor.transform(X), expected)
    assert extractor.transform([]).shape == (0, 5)
    for X in ("one.png", pictures[0], np.zeros((4, 9)), [1, 2]):
        with pytest.raises(InputError, match="sequence of images"):
            extractor.transform(X)


def test_preprocessing_options_are_passed_on(tiny, pictures):
    options = {"crop": True, "denoise": "tv", "normalize": True}
    extractor = CNNExtractor(tiny, **options).fit()
    squares = [Preprocessing(16, **options).apply(picture) for picture in pictures]
    expected = CNNExtractor(tiny).fit_transform(squares)
    np.testing.assert_array_equal(extractor.transform(pictures), expected)


@given(st.lists(st.integers(0, 33), min_size=1, max_size=6))
def test_the_graph_gives_the_chosen_columns(tiny, columns):
    pictures = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), dtype=np.uint8)
    extractor = CNNExtractor(tiny, "all", "both").fit()
    graph = extractor.onnx_graph(columns)
    onnx.checker.check_model(graph, full_check=True)
    (found,) = open_session(graph.SerializeToString()).run(None, {"pixels": pictures})
    np.testing.assert_allclose(found, extractor.transform(pictures)[:, columns], atol=1e-5)
    convolutions = sum(node.op_type == "Conv" for node in graph.graph.node)
    assert convolutions == (1 if max(columns) < 16 else 4 if max(columns) < 24 else 5)


def test_only_new_and_changed_images_are_extracted(tiny, pictures, paths, decoded, tmp_path):
    extractor = CNNExtractor(tiny, store=tmp_path / "store").fit()
    extractor.transform(paths[2:])
    Image.fromarray(255 - pictures[5]).save(paths[5])
    paths[7] = paths[7].rename(tmp_path / "moved.png")
    decoded.clear()
    features = extractor.transform(paths[::-1])
    assert set(decoded) == {paths[0], paths[1], paths[5]}
    np.testing.assert_array_equal(features, CNNExtractor(tiny).fit_transform(paths[::-1]))


def test_the_store_tells_options_and_weights_apart(tiny, pictures, tmp_path):
    other = clone(CNNExtractor(tiny)).backbone
    other.set_weights([1.5 * weight for weight in other.get_weights()])
    changes = [{}, {"pooling": "max"}, {"layers": [2, 1]}, {"denoise": "tv"}, {"backbone": other}]
    for change in changes:
        extractor = CNNExtractor(tiny, [1, 2]).set_params(**change)
        expected = extractor.fit_transform(pictures)
        stored = extractor.set_params(store=tmp_path).fit_transform(pictures)
        np.testing.assert_array_equal(stored, expected)


def test_extractors_together_decode_each_image_once(tiny, paths, decoded, tmp_path):
    extractors = [
        CNNExtractor(tiny, store=tmp_path / "store").fit(),
        CNNExtractor(tiny, [1], normalize=True, runtime="keras").fit(),
    ]
    extractors[0].transform(paths[::3])
    decoded.clear()
    together = CNNExtractor.transform_together(extractors, paths)
    assert sorted(decoded) == sorted(paths)
    for extractor, features in zip(extractors, together, strict=True):
        alone = clone(extractor).set_params(store=None).fit_transform(paths)
        np.testing.assert_array_equal(features, alone)


def test_unreadable_images_are_all_named_and_the_rest_are_kept(tiny, paths, decoded, tmp_path):
    extractor = CNNExtractor(tiny, store=tmp_path / "store").fit()
    paths[1].write_bytes(b"not a picture")
    paths[9].unlink()
    with pytest.raises(InputError, match=r"\A2 images.* 1\.png.* 9\.png.*\Z"):
        extractor.transform(paths)
    decoded.clear()
    extractor.transform(paths[2:9])
    assert not decoded


def test_a_damaged_graph_is_exported_again(tiny, pictures, tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path))
    extractor = CNNExtractor(tiny).fit()
    extractor.onnx_graph()
    for file in (*tmp_path.rglob("*.onnx"), *tmp_path.rglob("*.json")):
        file.write_bytes(file.read_bytes()[:9])
    session = open_session(extractor.fit().onnx_graph().SerializeToString())
    (found,) = session.run(None, {"pixels": pictures})
    np.testing.assert_allclose(found, tiny(pictures.astype("float32"))[-1], atol=1e-4)


def test_mixed_precision_is_close_and_stored_apart(keras, pictures, tmp_path):
    extractor = CNNExtractor("resnet18", [2], size=32, store=tmp_path, runtime="keras")
    full = extractor.fit_transform(pictures[:2])
    half = extractor.set_params(mixed_precision=True).fit_transform(pictures[:2])
    assert 0 < np.linalg.norm(half - full) < 0.02 * np.linalg.norm(full)
    assert keras.config.dtype_policy().name == "float32"


def test_a_grey_sequential_model_of_open_size_works(keras, pictures):
    model = keras.Sequential([keras.Input((None, None, 1)), keras.layers.Conv2D(2, 3)])
    grey = pictures[..., :1]
    expected = np.mean(model(grey.astype("float32")), axis=(1, 2))
    np.testing.assert_allclose(
        CNNExtractor(model, size=16).fit_transform(grey), expected, atol=1e-3
    )
    with pytest.raises(InputError, match="a size if it leaves that open"):
        CNNExtractor(model).fit()


def test_a_model_that_changes_never_gets_its_old_features(keras, pictures, tmp_path):
    layer = keras.layers.Conv2D(2, 3)
    model = keras.Sequential([keras.Input((16, 16, 3)), layer])
    extractor = CNNExtractor(model, store=tmp_path, runtime="keras")
    before = extractor.fit_transform(pictures)
    model.set_weights([2 * weight for weight in model.get_weights()])
    with pytest.raises(InputError, match="fit the extractor again"):
        extractor.transform(pictures)
    np.testing.assert_allclose(extractor.fit_transform(pictures), 2 * before, atol=1e-3)
    layer.activation = keras.ops.negative
    np.testing.assert_allclose(extractor.fit_transform(pictures), -2 * before, atol=1e-3)


def test_a_pickle_holds_no_network(pictures):
    extractor = CNNExtractor("efficientnet_b0", "all").fit()
    features = extractor.transform(pictures[:2])
    saved = pickle.dumps(extractor)
    assert len(saved) < 10_000
    assert features.shape == (2, 2064)
    np.testing.assert_array_equal(pickle.loads(saved).transform(pictures[:2]), features)


@pytest.mark.parametrize(
    "wrong",
    [
        {"backbone": "resnet"},
        {"backbone": 3},
        *({"layers": layers} for layers in ("first", [], [0], [4], [1, 1], [1.0], None)),
        {"pooling": "sum"},
        {"size": 17},
        *({"backbone": "resnet18", "size": size} for size in (0, 2.5, "224", 10**6)),
        {"runtime": "gpu"},
        {"batch_size": 0},
        {"mixed_precision": True},
        {"weights": "folder"},
    ],
)
def test_a_wrong_parameter_is_named(tiny, wrong):
    extractor = CNNExtractor(tiny).set_params(**wrong)
    with pytest.raises(InputError, match=list(wrong)[-1]):
        extractor.fit()
    with pytest.raises(NotFittedError):
        extractor.transform([])


def test_processes_decode_as_threads_do(tiny, paths, monkeypatch):
    extractor = CNNExtractor(tiny, runtime="keras", n_jobs=2).fit()
    expected = extractor.transform(paths)
    monkeypatch.setattr(decoders, "_MANY_CORES", 1)
    monkeypatch.setattr(decoders, "_MANY_IMAGES", 1)
    monkeypatch.setattr(decoding, "read_pixels", None)  # Only here, not in the other processes.
    np.testing.assert_array_equal(extractor.transform(paths), expected)
    paths[3].write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r" 3\.png"):
        extractor.transform(paths)
