import shutil
import subprocess
import sys

import numpy as np
import pydicom
import pytest

from featurelab import InputError, load_images
from featurelab.datasets import find_images, make_phantoms
from featurelab.datasets.scans import assembly
from tests.datasets import scans
from tests.datasets.scans import dicom, picture, save, save_pictures, save_series, volume, write


def said(data, words):
    return any(words in note for note in data.notes)


def test_class_folders_with_stray_files(tmp_path):
    root = save_pictures(tmp_path / "set", "no/1.jpg", "yes/脳.PNG", "yes/2.tif", "figure.png")
    for name in (".DS_Store", "no/._1.jpg", "no/Thumbs.db", "no/read me.txt"):
        (root / name).write_bytes(b"junk")
    save(tmp_path / "__MACOSX/a.png", picture(9))
    (root / "yes/loop").symlink_to(root)
    data = load_images(root)
    assert data.files.tolist() == ["no/1.jpg", "yes/2.tif", "yes/脳.PNG"]
    assert data.target.tolist() == load_images(tmp_path).target.tolist() == ["no", "yes", "yes"]
    assert [image.group for image in data.images] == data.groups.tolist()
    assert data.patients is data.folds is data.split is None
    assert said(data, "inflated") and said(data, "figure.png")


def test_training_and_testing_folders(tmp_path):
    save_pictures(
        tmp_path, "Testing/No/1.png", "Training/no/1.png", "Training/no/2.png", "Training/yes/1.png"
    )
    save(tmp_path / "Testing/yes/copy.jpg", picture(3))
    data = load_images(tmp_path)
    assert data.split.tolist() == ["test"] * 2 + ["train"] * 3
    assert data.target.tolist() == ["no", "yes", "no", "no", "yes"]
    assert data.groups[1] == data.groups[4] and said(data, "1 of the 2 images")


def test_patients_from_folders(tmp_path):
    save_pictures(tmp_path / "a", "no/p1/1.png", "no/p1/2.png", "no/p2/1.png", "yes/p3/1.png")
    assert load_images(tmp_path / "a").groups.tolist() == ["p1", "p1", "p2", "p3"]
    save_pictures(tmp_path / "b", "no/ann/1.png", "yes/bob/1.png")
    assert load_images(tmp_path / "b").patients is None
    assert load_images(tmp_path / "b", patients="folders").groups.tolist() == ["ann", "bob"]


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "does not exist"),
        (["a/1.png", "a/2.png"], {}, "only one class, 'a'"),
        (["1.png", "2.png"], {}, "no classes"),
        (["a/1_mask.png"], {}, "no images.*1 segmentation"),
        (["a/1.png"], {"slices": "1-5"}, "START:STOP"),
        (["a/1.png"], {"classes": "colour"}, "Choose from"),
        (["a/1.png"], {"series": "flair"}, "No series"),
        (["a/1.png"], {"label_column": "grade"}, "--labels"),
        (["a/1.png", "b/1.png"], {"classes": "tumour"}, "mask"),
        (["a/1.png", "b/1.png"], {"patients": "folders"}, "no patient's folder"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, names, options, message):
    with pytest.raises(InputError, match=message) as caught:
        load_images(save_pictures(tmp_path / "set", *names), **options)
    assert "\n" not in str(caught.value)


def test_every_unreadable_file_is_listed_or_skipped(tmp_path):
    root = save_pictures(tmp_path / "set", "a/1.png", "b/1.png", "b/cut.jpg")
    save_series(root / "a/series", volume(1), PatientID="p9")
    scans.save_nifti(root / "b/cut.nii.gz", volume(2))
    bad = ["a/empty.dcm", "a/link.png", "a/series/IM98", "b/cut.jpg", "b/cut.nii.gz", "b/text.mat"]
    for name in bad[2:5]:
        (root / name).write_bytes((root / name).read_bytes()[:-300])
    (root / bad[0]).touch()
    (root / bad[1]).symlink_to(tmp_path / "gone")
    (root / bad[5]).write_text("text")
    with pytest.raises(InputError, match=".*".join([*bad, "--skip-unreadable"])):
        load_images(root, store=tmp_path / "store")
    data = load_images(root, skip_unreadable=True, store=tmp_path / "store")
    assert data.unreadable == bad and len(data) == 4


def test_a_store_saves_decoding_and_changes_nothing(tmp_path, monkeypatch):
    root = save_pictures(tmp_path / "set", "a/1.png", "b/1.png")
    scans.save_nifti(root / "b/v.nii", np.concatenate([volume(1), 0 * volume(1)]))
    plain, store = load_images(root), tmp_path / "store"
    load_images(root, store=store)
    decoded, decode = [], assembly.decode
    monkeypatch.setattr(assembly, "decode", lambda path: decoded.append(path.name) or decode(path))
    again = load_images(root, store=store)
    assert not decoded and again.images.tolist() == plain.images.tolist()
    shutil.copy(root / "a/1.png", root / "b/1.png")
    save(root / "a/new.png", picture(5))
    changed = load_images(root, store=store)
    assert decoded == ["new.png"] and changed.groups[0] == changed.groups[2]


def test_pictures_load_without_heavy_libraries(tmp_path):
    code = (
        "import sys, featurelab; featurelab.load_images(sys.argv[1]);"
        "sys.exit(bool({'pandas', 'scipy', 'sklearn', 'pydicom', 'nibabel'} & set(sys.modules)))"
    )
    assert not subprocess.run(
        [sys.executable, "-c", code, make_phantoms(tmp_path, 3, 1)]
    ).returncode


@pytest.fixture
def export(tmp_path):
    for number, label in enumerate(["no", "yes"]):
        tags = {"PatientID": f"00{number}", "SeriesDescription": "Ax T1 post", "SeriesNumber": 2}
        folder = tmp_path / label / f"case{number}"
        save_series(folder / "a", volume(number, 4), **tags)
        save_series(
            folder / "b",
            volume(5 + number),
            **tags | {"SeriesDescription": "T2_FLAIR", "SeriesNumber": 3},
        )
        write(folder / "loc", dicom(scans.deep(9), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
        write(folder / "seg.dcm", dicom(scans.deep(9), Modality="SEG"))
        report = dicom(scans.deep(9), SOPClassUID=pydicom.uid.BasicTextSRStorage, Modality="OT")
        del report.Rows, report.PixelData
        write(folder / "sr.dcm", report)
    return tmp_path


def test_a_dicom_export(export):
    data = load_images(export)
    assert data.groups.tolist() == ["000"] * 7 + ["001"] * 7
    assert all(said(data, f"Skipped 2 {what}") for what in ("localiser", "report", "segmentation"))
    counts = {"flair": 6, "t1ce": 8, "ax*": 8, "3": 6, "post, flair": 14}
    assert {series: len(load_images(export, series=series)) for series in counts} == counts
    chosen = load_images(export, series="2", slices="1:3")
    assert chosen.files.tolist()[:2] == ["no/case0/a/IM98", "no/case0/a/IM97"]
    assert chosen.images[0] == data.images[1]
    assert set(load_images(export, classes="sequence").target) == {"t1ce", "flair"}


@pytest.mark.parametrize("ids", [("", ""), ("p1", ""), ("p1", "Anonymous"), ("x7", "x7")])
def test_blank_or_constant_patient_ids_are_refused(tmp_path, ids):
    for number, patient in enumerate(ids):
        folder = tmp_path / f"class{number}" / f"case{number}"
        save_series(folder, volume(number), PatientID=patient, SeriesInstanceUID="1.2.3")
    with pytest.raises(InputError, match=r"patient id.*--patients folders"):
        load_images(tmp_path)
    assert set(load_images(tmp_path, patients="folders").groups) == {"case0", "case1"}
    assert len(set(load_images(tmp_path, patients="none").groups)) == 2
    assert len(find_images(tmp_path)) == 6


@pytest.mark.parametrize("noise", [0, 30, 300])
def test_blank_slices_go_even_on_a_noisy_background(tmp_path, noise):
    signal = np.zeros((9, 64, 64))
    signal[3:6] = volume(0)
    signal[6, 26:38, 26:38] = 1500
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *signal.shape))
    data = find_images(scans.save_nifti(tmp_path / "a.nii", np.hypot(signal + real, imaginary)))
    assert [image.index for image in data.images] == [3, 4, 5, 6]
    assert said(data, "5 blank")


@pytest.mark.parametrize(
    ("pattern", "patient"),
    [
        ("{grade}/Case_{n}/Case_{n}_{kind}.nii.gz", "Case_0"),
        ("{grade}/c{n}_{kind}.nii", "c0"),
        ("p{n}/{kind}.nii", "p0"),
        ("BraTS-GLI-0000{n}-000/BraTS-GLI-0000{n}-000-{kind}.nii", "BraTS-GLI-00000"),
        ("sub-0{n}/anat/sub-0{n}_{kind}.nii", "sub-00"),
    ],
)
def test_volumes_by_sequence_or_tumour(tmp_path, pattern, patient):
    mask = np.zeros((3, 64, 64), dtype=np.uint8)
    mask[1, 30:34, 30:34] = 4
    for n, grade in enumerate(["HGG", "HGG", "LGG"]):
        for kind, values in (("t1", volume(n)), ("flair", volume(n + 5)), ("seg", mask)):
            scans.save_nifti(tmp_path / pattern.format(grade=grade, n=n, kind=kind), values)
    expected = {"HGG", "LGG"} if "grade" in pattern else {"t1", "flair"}
    assert set(load_images(tmp_path).target) == expected
    data = load_images(tmp_path, classes="sequence")
    assert data.groups.tolist()[:6] == [patient] * 6 and len(set(data.groups)) == 3
    presence = load_images(tmp_path, classes="tumour", series="t1")
    assert presence.target.tolist() == ["no_tumour", "tumour", "no_tumour"] * 3


def test_volumes_of_one_name_and_a_mask_of_no_name(tmp_path):
    for seed, name in enumerate(["no/ann", "no/bob", "yes/cy"]):
        scans.save_nifti(tmp_path / name / "scan.nii", volume(seed))
    scans.save_nifti(tmp_path / "yes/cy/drawn.nii", (volume(0) > 2400).astype(np.int16))
    data = load_images(tmp_path)
    assert data.groups.tolist()[::3] == ["ann", "bob", "cy"] and said(data, "drawn.nii")


def test_brats(shared):
    data = load_images(shared / "data/brats", classes="tumour", series="flair", slices="::5")
    assert set(data.target) == {"tumour", "no_tumour"} and len(set(data.groups)) == 3
    assert 70 < len(data) < 93 and said(data, "3 segmentation")


def test_find_images_keeps_the_paths_as_given(tmp_path, monkeypatch):
    monkeypatch.chdir(save_pictures(tmp_path, "a/1.png", "b/2.png"))
    assert find_images(["b/2.png", "a"]).files.tolist() == ["b/2.png", "a/1.png"]
