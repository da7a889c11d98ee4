import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from featurelab import FeaturelabWarning, InputError
from featurelab.datasets import load_table
from featurelab.datasets.tables.encoding import TableEncoding
from featurelab.datasets.tables.new_rows import read_features

rng = np.random.default_rng(0)
OLD = pd.DataFrame(
    {
        "Fall": [f"P{i}" for i in range(30)],
        "sex": rng.choice(["F", "M"], 30),
        "size": rng.normal(size=30),
        "lobe": rng.choice(["frontal", "parietal", "temporal"], 30),
        "HU": rng.uniform(-1000, 1000, 30),
        "label": np.arange(30) % 2,
    }
)
NEW = OLD.drop(columns="label")


@pytest.fixture(scope="module")
def table():
    return load_table(OLD)


def test_columns_are_matched_by_name_through_a_saved_record(table, tmp_path):
    NEW.iloc[:, ::-1].rename(columns={"size": "Size "}).to_csv(tmp_path / "new.csv.gz", sep=";")
    encoding = TableEncoding.from_dict(json.loads(json.dumps(table.encoding.to_dict())))
    assert encoding == table.encoding
    rows = read_features(tmp_path / "new.csv.gz", table.feature_names[::-1], encoding)
    assert_array_equal(rows.X, table.X[:, ::-1])
    assert rows.ids.tolist() == table.ids.tolist() == OLD["Fall"].tolist()


def test_only_the_columns_in_use_are_recorded_and_needed(table):
    encoding = table.encoding.only(["lobe=temporal"])
    assert (list(encoding.categories), encoding.bounds) == (["lobe"], {})
    rows = read_features(NEW[["lobe"]][:1], ["lobe=temporal"], encoding, text=["lobe"])
    assert rows.X.tolist() == [[NEW["lobe"][0] == "temporal"]]
    assert (rows.ids.tolist(), rows.text["lobe"].tolist()) == (["1"], [NEW["lobe"][0]])


def test_one_row_gets_the_rules_of_training(table):
    row = NEW[:1].assign(sex="m", size=-9999, lobe="occipital", HU=-999)
    with pytest.warns(FeaturelabWarning) as caught:
        rows = read_features(row, table.feature_names, table.encoding)
    assert_array_equal(rows.X, [[1, np.nan, np.nan, np.nan, np.nan, -999]])
    assert "'occipital'" in str(caught[0].message) and "-9999" in str(caught[1].message)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.drop(columns=["sex", "HU"]), "lacks 2 of the 4 columns.*'HU', 'sex'"),
        (NEW.assign(size="large"), "row 1, 'size': 'large' is not a number"),
        (NEW.assign(size=np.inf), "infinite values in 'size'"),
        (pd.concat([NEW, NEW[["size"]] + 1], axis=1), "2 columns named 'size'"),
    ],
)
def test_faulty_rows(table, rows, message):
    with pytest.raises(InputError, match=message):
        read_features(rows, table.feature_names, table.encoding)


def test_features_in_rows_need_no_telling(tmp_path):
    (tmp_path / "t.csv").write_text("gene,s1,s2\nb,3,4\na,1,2\n")
    rows = read_features(tmp_path / "t.csv", ["a", "b"])
    assert (rows.X.tolist(), rows.ids.tolist()) == ([[1, 3], [2, 4]], ["s1", "s2"])


def test_a_bare_matrix_must_be_as_wide_as_in_training(tmp_path):
    np.savez(tmp_path / "old.npz", X=np.eye(3), Y=[0, 1, 0])
    np.savez(tmp_path / "new.npz", X=np.eye(4))
    encoding = load_table(tmp_path / "old.npz").encoding
    assert read_features(tmp_path / "old.npz", ["x2"], encoding).X.tolist() == [[0], [0], [1]]
    with pytest.raises(InputError, match="4 unnamed columns"):
        read_features(tmp_path / "new.npz", ["x2"], encoding)


def test_the_reader_imports_no_heavy_library():
    code = "import sys, featurelab.datasets.tables.new_rows; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"sklearn", "scipy", "h5py"} & set(loaded.stdout.split())
