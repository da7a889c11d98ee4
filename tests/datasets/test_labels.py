import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from featurelab import InputError, load_images
from tests.datasets.scans import (
    head,
    nifti,
    picture,
    save,
    save_nifti,
    save_pictures,
    save_placed,
    save_series,
    volume,
)


@pytest.fixture
def load(tmp_path):
    save_pictures(tmp_path, "x/a.png", "x/b.png", "y/c.png")

    def load(text, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return load_images(tmp_path, **options)

    return load


@pytest.mark.parametrize(
    "text",
    [
        "file,label,patient\nx/a.png,p,007\nx/b.png,p,7\ny/c.png,None,8\n",
        "\ufeffStudy, 2024\n\nFile Name;Class;Patient ID\n\nA.PNG; p ;007\nb;P;7\n;;\nc;None;8\n",
        "Made:,today\nimage,grade,subject\nC:\\set\\x\\a.png,p,007\n./x/b.png,p.,7\ny/c,None,8",
        ",,,\n,scan,label,pid,\n,a,p,007,\n,scan,label,pid,\n,b,p,7,\n,c,None,8,\n,c,None,8,\n",
    ],
)
def test_sheets_as_people_write_them(load, text):
    data = load(text)
    assert data.target.tolist() == ["p", "p", "None"]
    assert data.groups.tolist() == ["007", "7", "8"]


def test_unmatched_rows_and_files_are_reported(load):
    data = load("file,label\nx/a.png,p\ny/b.png,p\nx/b.png,\ny/c.png,q\n")
    assert data.files.tolist() == ["x/a.png", "y/c.png"]
    notes = " ".join(data.notes)
    assert "match no image. See 'y/b.png'" in notes and "have no label. See 'x/b.png'" in notes


def test_a_sheet_may_give_only_patients(load):
    data = load("file,patient\na,1\nb,1\nc,2\n")
    assert data.target.tolist() == ["x", "x", "y"] and data.groups.tolist() == ["1", "1", "2"]


def test_a_group_that_straddles_folds_moves_to_one(load, tmp_path):
    save(tmp_path / "y/d.jpg", picture(0)[:, ::-1])
    data = load("file,label,patient,fold\na,p,1,1\nb,p,1,1.0\nc,q,2,2\nd,q,3,2\n")
    assert data.folds.tolist() == [1, 1, 2, 1] and data.patients.tolist() == ["1", "1", "2", "3"]
    assert "moved 1 image" in " ".join(data.notes) and "different labels" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,label\na,p\nc,q\nx/a.png,q\n", "conflicting.*lines 2 and 4"),
        ("file,label\nk,p\nl,q\n", "No row.*'k'"),
        ("file,age,grade\na,1,p\nc,2,q\n", "--label-column"),
        ("file,class,diagnosis\na,p,p\nc,q,q\n", "--label-column"),
        ("file,label,patient\na,p,\nc,q,2\n", "blank"),
        ("file,label,patient\na,p,5\nc,q,5\n", "same patient id"),
        ("file,label,fold\na,p,1\nc,q,n/a\n", "Line 3"),
        ("file,label\na,p,q\nc,q\nb,p\n", "line 2 has 3 cells"),
        ('file,label\na,"p\nb,p\nc,q\n', "line 2.*quote"),
        ("file,label\na,\nc,\n", "empty"),
        ("file,label\n", "no rows"),
    ],
)
def test_faulty_sheets(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_a_name_in_two_folders_is_ambiguous(load, tmp_path):
    save(tmp_path / "y/a.png", picture(9))
    with pytest.raises(InputError, match=r"'x/a\.png', 'y/a\.png'"):
        load("file,label\na.png,p\nc.png,q\n")


@pytest.mark.parametrize(
    ("column", "ids"),
    [
        ("MRN", ["007", "7"]),
        ("Accession Number", ["A0", "A1"]),
        ("SeriesInstanceUID", ["1.2.0", "1.2.1"]),
        ("Code", ["case0", "case1"]),
        ("Nummer", ["A0", "A1"]),
    ],
)
def test_joining_an_excel_sheet_to_dicom(tmp_path, column, ids):
    for n, patient in enumerate(["007", "7"]):
        tags = {"PatientID": patient, "AccessionNumber": f"A{n}", "SeriesInstanceUID": f"1.2.{n}"}
        save_series(tmp_path / f"case{n}", volume(n, 2), **tags)
    book = Workbook()
    for page in (book.active, book.create_sheet("Final")):
        for row in (["Cohort"], [], [column, "WHO"], [ids[0], 2.0], [ids[1], 4]):
            page.append(row)
    if column == "MRN":
        page["A4"], page["A4"].number_format = 7, "000"
    book.save(sheet := tmp_path / "sheet.xlsx")
    with pytest.raises(InputError, match=r"--sheet.*Final"):
        load_images(tmp_path, sheet)
    data = load_images(tmp_path, sheet, sheet="final")
    assert data.target.tolist() == ["2", "2", "4", "4"]
    assert data.groups.tolist() == ["007", "007", "7", "7"]


def test_labels_for_single_slices(tmp_path):
    save_nifti(tmp_path / "v.nii", volume(0))
    (tmp_path / "labels.csv").write_text("file,label\nv.nii#0,p\nv.nii#2,q\n")
    data = load_images(tmp_path)
    assert data.files.tolist() == ["v.nii#0", "v.nii#2"] and data.target.tolist() == ["p", "q"]


def test_a_sheet_of_another_name_is_pointed_out(tmp_path):
    save_pictures(tmp_path, "x/a.png", "y/b.png")
    (tmp_path / "cohort.xlsx").touch()
    assert "'cohort.xlsx', add --labels" in load_images(tmp_path).notes[0]


def test_a_data_frame_is_a_sheet(load, tmp_path):
    frame = pd.DataFrame({"file": list("abc"), "grade": [2.0, np.nan, 3.0]})
    for labels in (frame, frame.set_index("file")):
        data = load_images(tmp_path, labels)
        assert data.files.tolist() == ["x/a.png", "y/c.png"] and data.target.tolist() == ["2", "3"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("filename, no, yes\na, 1, 0\nb, 1, 0\nc, 0, 1\n", {}),
        ("file,no,Unlabeled,yes\na,TRUE,FALSE,FALSE\nb,1.0E+00,0,\nc,0,0,1\n", {}),
        ("file,age,no,yes\na,50,1,0\nb,60,1,0\nc,70,0,1\n", {"label_column": "no,yes"}),
    ],
)
def test_one_column_for_each_class(load, text, options):
    assert load(text, **options).target.tolist() == ["no", "no", "yes"]


def test_two_classes_in_a_row_are_refused(load):
    for options in ({}, {"label_column": "p,q"}):
        with pytest.raises(InputError, match="--label-column"):
            load("file,p,q\na,1,1\nb,1,0\nc,0,1\n", **options)


def test_ids_that_begin_the_folders_names(tmp_path):
    folders = ["P_1_2020", "P_1_2021", "P_1_B_2020", "P_10_2020", "P_100_2020"]
    save_pictures(tmp_path, *(f"{folder}/1.png" for folder in folders))
    (tmp_path / "labels.csv").write_text("patient,label\nP_1,a\nP_1_B,b\nP_10,c\n")
    data = load_images(tmp_path)
    labels = {name[:-6]: label for name, label in zip(data.files, data.target, strict=True)}
    assert labels == dict(zip(folders[:4], "aabc", strict=True))


def test_labels_for_the_files_of_a_series_that_is_cut_anew(tmp_path):
    save_placed(tmp_path, nifti(head()).as_reoriented([[2, 1], [0, 1], [1, -1]]))
    (tmp_path / "labels.csv").write_text("file,label\n3.dcm,p\n4.dcm,q\n")
    with pytest.raises(InputError, match="--plane stored"):
        load_images(tmp_path, patients="none")
    data = load_images(tmp_path, plane="stored", patients="none")
    assert dict(zip(data.files, data.target, strict=True)) == {"3.dcm": "p", "4.dcm": "q"}


def test_the_task_is_decided_by_rows_and_not_by_slices(tmp_path):
    ages = [34, 51, 67, 45, 70, 62]
    for n in range(6):
        save_nifti(tmp_path / f"p{n}.nii", volume(n))
    sheet = pd.DataFrame({"patient": [f"p{n}" for n in range(6)], "label": ages})
    data = load_images(tmp_path, sheet)
    assert data.task == "regression" and data.target.tolist() == np.repeat(ages, 3).tolist()
    assert load_images(tmp_path, sheet, task="classification").target[0] == "34"
    graded = sheet.assign(label=[2, 3, 4] * 2)
    assert load_images(tmp_path, graded).task == "classification"
    assert load_images(tmp_path, graded, task="regression").target.dtype == float
    with pytest.raises(InputError, match="old"):
        load_images(tmp_path, sheet.assign(label=[*ages[:5], "old"]), task="regression")
