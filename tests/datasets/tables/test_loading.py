from functools import partial

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from featurelab import InputError
from featurelab.datasets import load_table
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.numbers import parse_columns

X = np.array([[1.5, 1200], [-2.25, np.nan], [0.125, 30]])


@pytest.fixture
def load(tmp_path):
    def load(text, labels=None, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        if labels:
            (tmp_path / "l.csv").write_text(labels, encoding="utf-8")
        return load_table(tmp_path / "t.csv", labels=labels and tmp_path / "l.csv", **options)

    return load


def check(table):
    assert_array_equal(table.X, X)
    assert table.target.tolist() == ["p", "q", "p"]
    assert table.feature_names.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,label\n1.5,1200,p\n-2.25,,q\n0.125,30,p\n",
        "Results, 2024\n\na;b;Class\n1,5;1.200,0;p\n;;\n\N{MINUS SIGN}2,25;n/a;q\n0,125;30;P\n",
        'a\tb\ty\r\n150%\t"1,200"\tp\r\n-2.25\tNA\tq\r\n1.25e-1\t30\tp\r\nTotal\t9\t\r\n',
        ",a,b,note,empty,fold,target\n0,1.5,1 200,x,,1,p\n1,-2.25,?,y,,2,q\n2,.125,30,z,,1,p\n",
        "sampleID,a,b,label\n4,1.5,1200,p\n5,-2.25,,q\n6,0,0,\n7,0.125,30,p\n",
    ],
)
def test_text_as_people_write_it(load, text):
    check(table := load(text))
    assert table.groups is None


def test_a_repeated_patient_id_groups_the_rows(load):
    text = "id,Patient No,lipid,patient_age,site_id,y,label\n"
    text += "1,007,1,50,1,4,0\n2,007,2,50,1,5,1\n3,7,3,60,2,6,0"
    table = load(text)
    assert table.groups.tolist() == ["007", "007", "7"] and table.target.tolist() == [0, 1, 0]
    assert table.feature_names.tolist() == ["lipid", "patient_age", "y"]
    assert "'Patient No'" in table.notes[1] and "'id', 'site_id'" in table.notes[2]
    assert load(text, id_column="patient no").groups is None
    other = load(text, target="lipid", groups="site_id")
    assert other.groups.tolist() == ["1", "1", "2"] and "label" not in other.feature_names


def test_a_group_column_is_groups_unless_it_is_the_arms_of_a_study(load):
    for count, used in ((2, False), (10, True)):
        table = load("group,a,label\n" + "".join(f"{i % count},{i}.5,{i % 2}\n" for i in range(20)))
        assert (table.groups is not None) == used and table.feature_names.tolist() == ["a"]


def test_regression_and_repeated_names(load):
    table = load("a;a;size\n1;2;0,5\n3;4;1,25\n", target="size")
    assert table.target.tolist() == [0.5, 1.25] and table.feature_names.tolist() == ["a", "a (2)"]


def test_genes_in_rows_and_labels_beside(load):
    genes = "gene,about,s1,s2,s3\na,kinase,1.5,-2.25,0.125\nb,other,1200,,30\n"
    table = load(genes, "sample,state,donor\nS3,p,d1\ns1,p,d1\ns2,q,d2\ns9,q,d3\n", transpose=True)
    check(table)
    assert table.groups.tolist() == ["d1", "d2", "d1"] and "'s9'" in " ".join(table.notes)
    check(load(genes, "p\nq\np\n", transpose=True))
    check(load(genes, "label\np\nq\np\n", transpose=True))
    check(load(genes + "class,,p,q,p\n", transpose=True))


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("a,b\n1,2\n3,4\n", None, "--target"),
        ("1,2\n3,4\n5,6\n", None, "row of names"),
        ("a;label\n1,234;p\n2,345;q\n", None, "line 2, 'a'.*decimals or thousands"),
        ("a,label\n1,p\n<2,q\n3,p\n", None, "line 3, 'a': '<2'"),
        ("a,label\n1,p\ninf,q\n", None, "infinite.*'a'"),
        ("a,label\n1,5,p\n2,5,q\n", None, "line 2 has 3 cells"),
        ("a,label\nx,p\ny,q\n", None, "no column of numbers"),
        ("patient,a,label\n1,1,p\n1,2,q\n,3,p\n", None, "no real id at line 4"),
        ("patient,a,label\n1,1,p\n1,2,q\n", None, "one id"),
        ("a,b\n1,2\n3,4\n", "label\np\nq\np\n", "3 labels for 2"),
        ("id,a\n07,2\n08,4\n", "id,label\n7,p\n8,q\n", "match none"),
        ("id,a\n7,2\n8,4\n", "id\n7\n8\n", "no 'label'"),
        ("id,a\n7,2\n8,4\n", "id,label\n7,p\n8,q\n7,q\n", "two labels"),
    ],
)
def test_faulty_tables(load, text, labels, message):
    with pytest.raises(InputError, match=message):
        load(text, labels)


def test_excel_and_parquet(tmp_path):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": list("pqp")}, index=[5, 3, 9])
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    frame.astype({"label": "category"}).to_parquet(tmp_path / "t.parquet")
    check(load_table(tmp_path / "t.xlsx"))
    check(load_table(tmp_path / "t.parquet"))


def test_an_id_keeps_the_zeros_that_excel_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in [("patient", "a", "label"), (7, 1.5, "p"), (7, 2.5, "p"), (12, 3.5, "q")]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert load_table(tmp_path / "t.xlsx").groups.tolist() == ["007", "007", "012"]


def test_files_of_arrays(tmp_path):
    arrays = {"X": X, "Y": list("pqp"), "feature_names": list("ab")}
    np.savez(tmp_path / "t.npz", **arrays)
    savemat(tmp_path / "t.mat", arrays | {"X": X.T, "Y": np.array(list("pqp"), dtype=object)})
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.update(features=X, labels=list("pqp"), feature_names=list("ab"), groups=list("éé脳"))
    check(load_table(tmp_path / "t.npz"))
    check(load_table(tmp_path / "t.mat", transpose=True))
    check(table := load_table(tmp_path / "t.h5"))
    assert table.groups.tolist() == list("éé脳")
    with pytest.raises(InputError, match="--transpose"):
        load_table(tmp_path / "t.mat")


def test_sparse_matlab_files_of_both_versions(tmp_path):
    matrix = sparse.csc_array(np.nan_to_num(X))
    savemat(tmp_path / "5.mat", {"X": matrix, "Y": list("pqp")})
    with h5py.File(tmp_path / "7.mat", "w", userblock_size=512) as file:
        file.update({"X/data": matrix.data, "X/ir": matrix.indices, "X/jc": matrix.indptr})
        file["X"].attrs["MATLAB_sparse"] = 3
        for letter in "pq":
            file[f"#refs#/{letter}"] = np.uint16([[ord(letter)]])
            file[f"#refs#/{letter}"].attrs["MATLAB_class"] = np.bytes_("char")
        file["Y"] = np.array([[file[f"#refs#/{c}"].ref for c in "pqp"]], dtype=h5py.ref_dtype)
    for name in ("5.mat", "7.mat"):
        table = load_table(tmp_path / name)
        assert_array_equal(table.X.toarray(), matrix.toarray())
        assert table.target.tolist() == list("pqp")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "xls", "parquet", "mat", "npz", "h5"])
def test_a_damaged_file_gets_one_line(tmp_path, suffix):
    (tmp_path / f"t.{suffix}").write_bytes(bytes(range(256)))
    with pytest.raises(InputError, match=rf"^[^\n]*t\.{suffix}[^\n]*$"):
        load_table(tmp_path / f"t.{suffix}")


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=X, Y=np.array(list("pqp"), dtype=object))
    with pytest.raises(InputError, match="plain arrays"):
        load_table(tmp_path / "t.npz")


def test_a_public_table(shared):
    table = load_table(shared / "data/tables/colon.mat")
    assert table.X.shape == (62, 2000) and set(table.target) == {-1, 1}


def test_a_last_row_of_totals_is_left_out_unless_the_word_is_data(load):
    table = load("id,a,size\nx,1,0.5\ny,2,1.5\nTotal,3,2\n", target="size")
    assert table.target.tolist() == [0.5, 1.5] and "line 4" in table.notes[0]
    resections = load("label,a,b\ntotal,1,\nsubtotal,2,\ntotal,3,4\n")
    assert resections.target.tolist() == ["total", "subtotal", "total"]
    genes = load("name,s1,s2\nlabel,p,q\nmean,1,\nsum,,2\n", transpose=True)
    assert genes.feature_names.tolist() == ["mean", "sum"]


@pytest.mark.parametrize(
    ("suffix", "limit"),
    [
        *(("csv", name) for name in ("MAX_SIDE", "MAX_TEXT_CELLS", "MAX_TEXT_BYTES")),
        *(("xlsx", name) for name in ("MAX_SIDE", "MAX_TEXT_CELLS", "MAX_EXCEL_BYTES")),
        *(("parquet", name) for name in ("MAX_SIDE", "MAX_CELLS", "MAX_BYTES")),
        *(("npz", name) for name in ("MAX_SIDE", "MAX_CELLS", "MAX_BYTES")),
        *(("mat", name) for name in ("MAX_SIDE", "MAX_CELLS")),
    ],
)
def test_each_format_keeps_each_limit(tmp_path, monkeypatch, suffix, limit):
    path, arrays = tmp_path / f"t.{suffix}", {"X": X, "Y": list("pqp")}
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "label": list("pqp")})
    writers = {
        "csv": frame.to_csv,
        "xlsx": frame.to_excel,
        "parquet": frame.to_parquet,
        "npz": partial(np.savez, **arrays),
        "mat": partial(savemat, mdict=arrays),
    }
    writers[suffix](path)
    assert_array_equal(load_table(path).X, X)
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=r"past the limit of 2\."):
        load_table(path)


@pytest.mark.parametrize("suffix", ["h5", "mat"])
def test_a_vast_matrix_in_a_small_file_is_never_read(tmp_path, suffix):
    with h5py.File(tmp_path / f"t.{suffix}", "w") as file:
        file.create_dataset("X", (10**6, 10**6), "f4", chunks=(100, 100))
    with pytest.raises(InputError, match="1,000,000,000,000 cells"):
        load_table(tmp_path / f"t.{suffix}")


@given(
    st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(["{!r}", "{:+.3E}", "{:f}"])
)
def test_numbers_are_read_as_python_reads_them(values, style):
    cells = [style.format(value) for value in values]
    column = pa.array([*cells, "", "NA"])
    (parsed,) = parse_columns([column], lambda *place: "here")
    np.testing.assert_array_equal(parsed, [*map(float, cells), np.nan, np.nan])
