import csv
import resource
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from scipy.io import loadmat

from featurelab import InputError
from featurelab.datasets import load_table
from featurelab.extractors import FeatureStore

MATRIX = np.random.default_rng(0).normal(size=(3, 2)).astype("float32")
ABOUT = {
    "feature_names": ["a", "b"],
    "files": ["脑/1.png", "=cmd.png", 'ü, "x".dcm#3'],
    "labels": ["глиома", "NA", "глиома"],
    "groups": ["007", "7", "007"],
}


@pytest.fixture
def store(tmp_path):
    store = FeatureStore(tmp_path / "features.h5")
    store.write(MATRIX, **ABOUT, folds=[1, 2, 1], unreadable=["bad"], provenance={"size": 3})
    return store


def test_the_layout_is_the_documented_one(store):
    with h5py.File(store.path) as file:
        assert set(file) == {"features", "folds", "unreadable", *ABOUT}
        assert (file.attrs["format"], file.attrs["format_version"]) == ("featurelab.features", 1)
        assert {name: file[name].asstr()[()].tolist() for name in ABOUT} == ABOUT
        np.testing.assert_array_equal(file["features"], MATRIX)
    table = store.read()
    assert table.folds.tolist() == [1, 2, 1]
    assert (table.unreadable.tolist(), table.provenance) == (["bad"], {"size": 3})


def test_a_file_of_format_1_still_opens():
    # Never write this file again: a new format gets a new one beside it.
    table = FeatureStore(Path(__file__).with_name("features_v1.h5")).read()
    assert table.features.tolist() == [[0, 0.25], [0.5, 0.75], [1, 1.25]]
    assert {name: getattr(table, name).tolist() for name in ABOUT} == ABOUT
    assert (table.folds.tolist(), table.unreadable.tolist()) == ([1, 2, 1], ["bad.png"])
    assert table.provenance == {"backbone": "none"}


READERS = pytest.mark.parametrize("read", [lambda path: FeatureStore(path).read(), load_table])


@READERS
def test_a_flipped_bit_in_the_features_is_noticed(store, read):
    content = bytearray(store.path.read_bytes())
    content[content.index(MATRIX.tobytes()) + 5] ^= 1
    store.path.write_bytes(content)
    with pytest.raises(InputError, match="is damaged"):
        read(store.path)


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), max_size=7))
def test_any_text_and_any_chunks_come_back(tmp_path_factory, names):
    store = FeatureStore(tmp_path_factory.mktemp("store") / "features.h5")
    matrix = np.arange(2.0 * len(names)).reshape(-1, 2)
    store.write(iter(np.array_split(matrix, 3)), ["a", "b"], names, names, range(len(names)))
    table = store.read()
    assert table.files.tolist() == table.labels.tolist() == names
    assert (table.groups.tolist(), table.folds) == (list(range(len(names))), None)
    np.testing.assert_array_equal(table.features, matrix)


@pytest.mark.parametrize(
    "wrong",
    [
        {"features": MATRIX[:2]},
        {"features": [MATRIX, MATRIX]},
        {"features": MATRIX[:, :1]},
        {"labels": ["x"]},
        {"folds": [1, 2]},
    ],
)
def test_rows_out_of_step_leave_the_old_file(store, wrong):
    before = store.path.read_bytes()
    with pytest.raises(InputError, match="Give one"):
        store.write(**{"features": MATRIX, **ABOUT, **wrong})
    assert [file.read_bytes() for file in store.path.parent.iterdir()] == [before]


def test_a_full_disk_leaves_the_old_file(store):
    before, limits = store.path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    wide = {**ABOUT, "feature_names": list(map(str, range(9000)))}
    for room in (100, 50_000, 400_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match=r"features\.h5.*Free some space"):
                store.write(np.ones((3, 9000)), **wide)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [file.read_bytes() for file in store.path.parent.iterdir()] == [before]


@READERS
def test_a_later_version_is_refused(store, read):
    with h5py.File(store.path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        read(store.path)


def test_other_files_are_refused(store):
    store.path.write_text("file,label")
    with pytest.raises(InputError, match="not a file of features"):
        store.read()


def test_exports_keep_values_and_text(store, tmp_path):
    store.export(tmp_path / "features.csv")
    header, *rows = csv.reader((tmp_path / "features.csv").read_text("utf-8").splitlines())
    assert header == ["file", "label", "group", "fold", "a", "b"]
    assert rows[0][:4] == ["脑/1.png", "глиома", "007", "1"]
    assert rows[1][0] == "'=cmd.png"
    np.testing.assert_array_equal(np.array([row[4:] for row in rows], "float32"), MATRIX)

    store.export(tmp_path / "features.mat")
    variables = loadmat(tmp_path / "features.mat", squeeze_me=True)
    assert {name: variables[name].tolist() for name in ABOUT} == ABOUT
    np.testing.assert_array_equal(variables["features"], MATRIX)
    with pytest.raises(InputError, match=r"\.csv or \.mat"):
        store.export(tmp_path / "features.xlsx")


@given(hnp.arrays("f4", (3, 2)), st.floats(0, 1, exclude_max=True))
def test_any_values_come_back_and_any_cut_is_refused(tmp_path_factory, matrix, share):
    store = FeatureStore(tmp_path_factory.mktemp("store") / "features.h5")
    store.write(matrix, **{**ABOUT, "labels": [label.encode() for label in ABOUT["labels"]]})
    table, whole = store.read(), store.path.read_bytes()
    assert (table.features.tobytes(), table.labels.tolist()) == (matrix.tobytes(), ABOUT["labels"])
    store.path.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="is damaged"):
        store.read()
