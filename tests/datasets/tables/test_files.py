"""Tables as they come: packed, from other programs, or pointing at other files."""

import gzip
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from featurelab import FeaturelabWarning, InputError
from featurelab.datasets import load_table
from featurelab.datasets.tables import clean_text, factors, frames, limits, sources, tall
from featurelab.datasets.tables.matlab import open_matlab
from featurelab.datasets.tables.sheets import read_sheet
from featurelab.extractors import FeatureStore

TABLE = pd.DataFrame(
    {
        "id": ["s1", "s2", "s3"],
        "a": [1.5, -2.25, 0.125],
        "b": [12, np.nan, 30],
        "label": list("pqp"),
    }
)


def check(table):
    assert_array_equal(table.X, TABLE[["a", "b"]])
    assert table.feature_names.tolist() == ["a", "b"]
    assert (table.target.tolist(), table.ids.tolist()) == (list("pqp"), ["s1", "s2", "s3"])


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_packed_text(tmp_path, monkeypatch, suffix):
    TABLE.to_csv(path := tmp_path / f"t.csv.{suffix}", index=False)
    check(load_table(path))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=f"Can't read .*{suffix}"):
        load_table(path)
    pd.concat([TABLE] * 500).to_csv(path, index=False)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 5000)
    with pytest.raises(InputError, match="once unpacked"):
        load_table(path)


def test_a_zip_of_several_files(tmp_path):
    TABLE.to_excel(tmp_path / "t.xlsx", index=False)
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.write(tmp_path / "t.xlsx", "study/t.xlsx")
        archive.writestr("__MACOSX/study/._t.xlsx", "?")
        archive.writestr("README.txt", "About")
    check(load_table(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "a,label\n1,p\n")
    with pytest.raises(InputError, match=r"2 tables.*--sheet"):
        load_table(path)
    check(load_table(path, sheet="t.xlsx"))


def test_old_excel_and_opendocument(tmp_path):
    TABLE.to_excel(tmp_path / "t.ods", index=False, startrow=1)
    page = (book := xlwt.Workbook()).add_sheet("t")
    for row, cells in enumerate([TABLE.columns, *TABLE.astype(object).fillna("").to_numpy()]):
        for column, cell in enumerate(cells):
            page.write(row, column, cell)
    book.save(tmp_path / "t.xls")
    check(load_table(tmp_path / "t.ods"))
    check(load_table(tmp_path / "t.xls"))


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("quote", ['"', ""])
def test_the_row_names_of_r(tmp_path, separator, quote):
    text = "'a' 'b' 'label'\n's1' 1.5 12 'p'\n's2' -2.25 NA 'q'\n's3' 0.125 30 'p'\n"
    # The untidy ones take the slow path.
    for form in (text, text + "\n's4' 1 1 NA\n", text.replace("\n", " \n")):
        written = form.replace(" ", separator).replace("'", quote)
        (tmp_path / "t.txt").write_text(written)
        check(load_table(tmp_path / "t.txt"))


def test_arff_dense_and_sparse(tmp_path):
    text = """% A comment
@relation t
@attribute id string
@attribute a numeric
@attribute 'b' real
@attribute Befund {p, q}
@data
s1,1.5,12,p
{0 s2, 1 -2.25, 2 ?, 3 q}
{0 's3', 1 0.125, 2 30}
"""
    (tmp_path / "t.arff.gz").write_bytes(gzip.compress(text.encode()))
    check(load_table(tmp_path / "t.arff.gz"))
    (tmp_path / "t.arff").write_text(text.replace("12,p", "12,z"))
    with pytest.raises(InputError, match=r"Can't read .* z "):
        load_table(tmp_path / "t.arff")


def test_a_geo_series_matrix_brings_its_own_labels(tmp_path):
    text = """!Series_title|"A study"

!Sample_title|"one"|"two"|"three"
!Sample_taxid_ch1|"9606"|"9606"|"9606"
!Sample_characteristics_ch1|"state: p"|"age: 50"|"state: p"
!Sample_characteristics_ch1|"age: 41"|"state: q"|""
!series_matrix_table_begin
"ID_REF"|"s1"|"s2"|"s3"
"a"|1.5|-2.25|0.125
"b"|12|null|30
!series_matrix_table_end
""".replace("|", "\t")
    (path := tmp_path / "GSE1_series_matrix.txt.gz").write_bytes(gzip.compress(text.encode()))
    check(load_table(path, target="state"))
    check(load_table(path, labels=TABLE[["id", "label"]][::-1], transpose=True))
    with pytest.raises(InputError, match="choose one of 'title', 'state', 'age'"):
        load_table(path)
    path.write_bytes(gzip.compress(text[:-30].encode()))
    with pytest.raises(InputError, match="cut off"):
        load_table(path, target="state")


def test_a_data_frame_is_a_table_and_a_sheet():
    check(load_table(TABLE.set_index("id").convert_dtypes()))
    header, rows = read_sheet(TABLE.set_index("id"), None, [])
    assert header == ["id", "a", "b", "label"] and list(rows)[1] == (2, ["s2", "-2.25", "", "q"])


def test_every_radiomics_table_loads_as_pandas_reads_it(shared):
    paths = sorted((shared / "data/radiomics").glob("*.csv.gz"))
    assert paths
    for path in paths:
        table, frame = load_table(path), pd.read_csv(path, dtype={"ID": str})
        np.testing.assert_allclose(table.X, frame.drop(columns=["ID", "Target"]), rtol=1e-9)
        assert table.target.tolist() == frame["Target"].tolist()
        assert table.ids.tolist() == frame["ID"].str.strip().tolist() and table.groups is None


def outcome(path):
    try:
        table = load_table(path)
    except InputError as error:
        return str(error)
    ids = None if table.ids is None else table.ids.tolist()
    return repr(table.X.tolist()), table.target.tolist(), table.parts, ids


CELLS = ["0.1234", "-17.50001", "1e-3", "7", "", "NA", "?", " 2.5", '"3.25"', '"1,5"', "x", "<2"]


@settings(max_examples=80)
@given(
    rows=st.lists(st.tuples(*[st.sampled_from(CELLS[:3] * 6 + CELLS)] * 2), min_size=2, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    extra=st.sampled_from([None, None, "", "|||", "id|a|b|label", "Total|1|2|", "s9|1"]),
)
def test_the_fast_path_reads_what_the_slow_one_does(
    tmp_path_factory, rows, delimiter, newline, extra
):
    lines = ["id|a|b|label", *(f"s{i}|{a}|{b}|{'pq'[i % 2]}" for i, (a, b) in enumerate(rows))]
    lines += [] if extra is None else [extra]
    path = tmp_path_factory.mktemp("twin") / "t.csv"
    path.write_bytes((newline.join(lines) + newline).replace("|", delimiter).encode())
    fast = outcome(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "clean_columns", lambda content: None)
        assert outcome(path) == fast


def test_a_clean_file_takes_the_fast_path(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "find_table", lambda *_: pytest.fail("the slow path"))
    TABLE.to_csv(tmp_path / "t.csv")
    check(load_table(tmp_path / "t.csv"))


ID_LIKE = r"(A_long_prefix_|a_long_prefix_)?[pP ]?[01.]{0,3}(-and-a-long-end)?|[nN]/?[aA]|é1"


@given(st.lists(st.from_regex(ID_LIKE, fullmatch=True), min_size=1))
def test_the_quick_test_for_distinct_ids_agrees_with_the_slow_one(cells):
    column = pa.array(["skipped", *cells])[1:]
    slow = factors.factorize(column)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(factors, "_MANY_ROWS", 0)
        patch.setattr(factors, "_BLOCK_ROWS", 3)
        fast = factors.factorize(column)
    assert (fast.levels[:], fast.codes.tolist()) == (slow.levels, slow.codes.tolist())
    assert not fast.numbered or all(level[-1].isdigit() for level in slow.levels)


@pytest.mark.parametrize("quote", ["", ' "'])
def test_a_tall_table_is_read_in_threads_as_a_short_one_is(tmp_path, monkeypatch, quote):
    rng, rows = np.random.default_rng(0), np.arange(2400)
    label = rng.choice(["low", "high"], len(rows))
    columns = {
        "": rows,
        "scan id": [f"1.2.840.{row}.scan" for row in rows],
        "patient": [f"P{row // 2}" for row in rows],
        "size": np.where(rows % 7 == 3, -9999, rng.normal(size=len(rows))),
        "age": rng.integers(18, 90, len(rows)),
        "sex": [quote + sex + quote.strip() for sex in rng.choice(["F", "M"], len(rows))],
        "told": np.where(label == "low", "I", "II"),
        "label": label,
    }
    lines = [columns, *zip(*columns.values(), strict=True)]
    (path := tmp_path / "t.csv").write_text("".join(f"{','.join(map(str, c))}\n" for c in lines))
    with pytest.warns(FeaturelabWarning, match="-9999"):
        monkeypatch.setattr(factors, "_MANY_ROWS", len(rows))
        short = load_table(path)
        monkeypatch.setattr(factors, "_MANY_ROWS", 100)
        monkeypatch.setattr(clean_text, "_BLOCK_BYTES", 1000)
        for module in (tall, frames):
            monkeypatch.setattr(module, "TALL_ROWS", 100)
        found = load_table(path)
    assert found.feature_names.tolist() == ["size", "age", "sex=M"] and found.X.flags.c_contiguous
    assert (found.parts, found.notes) == (short.parts, short.notes)
    assert (found.ids.tolist(), found.groups.tolist()) == (columns["scan id"], columns["patient"])
    np.testing.assert_array_equal(found.X, short.X)
    np.testing.assert_array_equal(found.target, label)


def point_elsewhere(file, name, kind, folder: Path):
    values = np.ones((3, 2), "f4")
    (folder / "other.bin").write_bytes(values.tobytes())
    with h5py.File(folder / "other.h5", "w") as other:
        other["values"] = values
    if kind == "external storage":
        file.create_dataset(name, (3, 2), "f4", external=[(str(folder / "other.bin"), 0, 24)])
    elif kind == "an external link":
        file["inner/link"] = h5py.ExternalLink(folder / "other.h5", "values")
        file[name] = h5py.SoftLink("/inner/link")
    else:
        layout = h5py.VirtualLayout((3, 2), "f4")
        layout[:] = h5py.VirtualSource(str(folder / "other.h5"), "values", (3, 2))
        file.create_virtual_dataset(name, layout)


def open_scan(path):
    with open_matlab(path, "cjdata"):
        pass


@pytest.mark.parametrize("kind", ["external storage", "an external link", "a virtual data set"])
@pytest.mark.parametrize(
    ("suffix", "name", "read"),
    [
        ("h5", "X", load_table),
        ("mat", "X", load_table),
        ("mat", "cjdata/image", open_scan),
        ("h5", "features", lambda path: FeatureStore(path).read()),
    ],
)
def test_hdf5_that_points_to_another_file_is_refused(tmp_path, kind, suffix, name, read):
    with h5py.File(path := tmp_path / f"t.{suffix}", "w") as file:
        file["Y"] = [0, 1, 0]
        point_elsewhere(file, name, kind, tmp_path)
    with pytest.raises(InputError, match=f"in another file, through {kind}"):
        read(path)
