import pytest
from openpyxl import Workbook

from featurelab import InputError, load_images
from tests.datasets.scans import picture, save, save_nifti, save_pictures, save_series, volume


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
    assert "match no image: 'y/b.png'" in notes and "have no label: 'x/b.png'" in notes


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
