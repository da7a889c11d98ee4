import json
import pickle
import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
from pydicom import uid

from featurelab import FeaturelabWarning, InputError
from featurelab.base.notes import Exclusion
from featurelab.datasets import CohortLayout, find_patients, load_cohort, make_cohort
from featurelab.datasets.cohorts.regions import read_regions
from tests.datasets.scans import head, nifti, picture, save, save_placed

pytestmark = pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning")
IDS = ["A-1", "A-2", "B-3", "B-4"]
SHEET = pd.DataFrame({"id": IDS, "label": ["x", "y", "x", "y"]})
LESION = np.zeros((20, 24, 28), np.uint8)
LESION[6:11, 8:15, 5:16] = 1


def put(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".nrrd":
        sitk = pytest.importorskip("SimpleITK")
        image.to_filename(between := path.with_suffix(".nii"))
        sitk.WriteImage(sitk.ReadImage(between), path)
        between.unlink()
    else:
        image.to_filename(path)


def lay_out(root, *patterns):
    """Write two sequences and a mask for each patient."""
    for number, name in enumerate(IDS):
        volumes = head(2 * number), head(2 * number + 1), LESION
        for pattern, values in zip(patterns, volumes, strict=True):
            put(root / pattern.format(name, name.replace("-", "")), nifti(values))
    return root


def regions(cohort, row=0):
    return read_regions(cohort.X["scans"].iloc[row], cohort.layout.sequences, masked=True)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("cohort"), 10, size=24, slices=6)


@pytest.fixture
def folder(drawn, tmp_path):
    return shutil.copytree(drawn, tmp_path / "cohort")


@pytest.mark.parametrize(
    ("patterns", "sequences"),
    [
        (("{0}/{0}_t1.nii", "{0}/{0}_flair.nii", "{0}/{0}_seg.nii"), ("t1", "flair")),
        (("{0}_t1.nii", "{0}_flair.nii", "{0}_mask.nii"), ("t1", "flair")),
        (("{0}/t1.nrrd", "{0}/flair.nrrd", "{0}/seg.nrrd"), ("t1", "flair")),
        (("{0}/arterial.nii", "{0}/venous.nii", "{0}/seg.nii"), ("arterial", "venous")),
        (
            ("imagesTr/{0}_0000.nii", "imagesTr/{0}_0001.nii", "labelsTr/{0}.nii"),
            ("channel0", "channel1"),
        ),
        (
            (
                "sub-{1}/anat/sub-{1}_T1w.nii",
                "sub-{1}/anat/sub-{1}_FLAIR.nii",
                "derivatives/manual/sub-{1}/anat/sub-{1}_label-lesion_mask.nii",
            ),
            ("t1", "flair"),
        ),
    ],
)
def test_every_layout_gives_the_same_patients(tmp_path, patterns, sequences):
    ids = [f"sub-{name.replace('-', '')}" for name in IDS] if "sub-" in patterns[0] else IDS
    cohort = load_cohort(lay_out(tmp_path, *patterns), SHEET.assign(id=ids))
    assert cohort.patients.tolist() == ids
    assert cohort.target.tolist() == SHEET.label.tolist()
    assert cohort.layout.sequences == sequences
    for seed, region in enumerate(regions(cohort, 1), 2):
        np.testing.assert_array_equal(region.values, head(seed)[6:11])
        np.testing.assert_array_equal(region.lesion, LESION[6:11])
    new = find_patients(tmp_path, cohort.layout)
    assert new.patients.tolist() == ids
    assert [p.key for p in new.X["scans"]] == [p.key for p in cohort.X["scans"]]


def test_a_sequence_on_another_grid_is_resampled_to_that_of_the_mask(tmp_path):
    lay_out(tmp_path, "{0}/t1.nii", "{0}/flair.nii", "{0}/t1_seg.nii")
    ramp = np.fromfunction(lambda z, y, x: 100 + 7 * z + 3 * y + x, (20, 24, 28), dtype="f4")
    put(tmp_path / "A-1/flair.nii", nifti(ramp[::2, ::2, ::2], (2, 2, 2)))
    _, flair = regions(load_cohort(tmp_path, SHEET))
    np.testing.assert_allclose(flair.values[flair.lesion], ramp[LESION > 0], atol=1e-3)


def test_dicom_series_share_a_grid_only_within_a_frame_of_reference(tmp_path):
    for number, name in enumerate(IDS):
        space = uid.generate_uid()
        for seed, series in enumerate(("t1", "flair"), 2 * number):
            tags = {"PatientID": name, "SeriesDescription": series, "FrameOfReferenceUID": space}
            save_placed(tmp_path / name / series, nifti(head(seed)), **tags)
            space = uid.generate_uid() if name == "B-4" else space
        put(tmp_path / name / "t1" / "seg.nii", nifti(LESION))
    cohort = load_cohort(tmp_path, SHEET)
    np.testing.assert_array_equal(regions(cohort)[1].values, head(1)[6:11])
    shared = [p.scans["t1"].grid is p.scans["flair"].grid for p in cohort.X["scans"]]
    assert shared == [True, True, True, False]
    new = find_patients(tmp_path / "A-2", cohort.layout)
    assert new.X["scans"].iloc[0].key == cohort.X["scans"].iloc[1].key


def test_the_colours_of_numbered_pictures_are_sequences(tmp_path):
    def colour(number, index):
        return np.dstack([picture(100 * number + 3 * index + c, 32) for c in range(3)])

    for number, name in enumerate(IDS):
        for index in range(1, 12):
            mask = np.zeros((32, 32), np.uint8)
            mask[10:18, 12:20] = 255 * (index >= 9)
            save(tmp_path / f"{name}_2001" / f"{name}_2001_{index}.png", colour(number, index))
            save(tmp_path / f"{name}_2001" / f"{name}_2001_{index}_mask.png", mask)
    options = {"channels": "t1,flair,t1ce", "sequences": "t1ce,t1", "site_pattern": "^(.)-"}
    cohort = load_cohort(tmp_path, SHEET, **options)
    assert cohort.sites.tolist() == ["A", "A", "B", "B"]
    wanted = np.stack([colour(0, index) for index in (9, 10, 11)])
    for channel, region in zip((2, 0), regions(cohort), strict=True):
        np.testing.assert_array_equal(region.values, wanted[..., channel])
    new = find_patients(tmp_path / "A-1_2001", cohort.layout)
    assert [p.key for p in new.X["scans"]] == [cohort.X["scans"].iloc[0].key]


def test_what_is_missing_is_named_and_a_patient_with_no_mask_is_counted_out(folder):
    (folder / "P002/P002_t1.nii.gz").unlink()
    empty = nibabel.load(folder / "P003/P003_seg.nii.gz")
    put(folder / "P003/P003_seg.nii.gz", nibabel.Nifti1Image(0 * empty.get_fdata(), empty.affine))
    with pytest.warns(FeaturelabWarning, match="1 of 9 patient.s. lack the sequence t1"):
        cohort = load_cohort(folder)
    assert cohort.missing(1) == ["sequence t1"]
    assert "P003" not in cohort.patients
    counts = {note.reason: note.n_items for note in cohort.notes if isinstance(note, Exclusion)}
    assert counts["patient(s) with no mask, or an empty one"] == 1
    assert find_patients(folder / "P003", cohort.layout).missing(0) == ["mask"]


def test_masks_that_only_one_class_has_are_not_used(folder):
    for number in range(2, 11, 2):
        (folder / f"P{number:03}/P{number:03}_seg.nii.gz").unlink()
    with pytest.warns(FeaturelabWarning, match="Used no masks"):
        cohort = load_cohort(folder)
    assert len(cohort) == 10
    bare = load_cohort(folder, use_masks=False)
    assert [p.key for p in cohort.X["scans"]] == [p.key for p in bare.X["scans"]]


def test_a_copied_patient_shares_a_group(folder):
    for path in (folder / "P001").iterdir():
        shutil.copy(path, folder / "P003" / path.name.replace("P001", "P003"))
    groups = load_cohort(folder).groups
    assert groups[0] == groups[2]
    assert len(set(groups)) == 9


def test_covariates_keep_their_kinds_at_prediction(drawn):
    sheet = pd.read_csv(drawn / "labels.csv", dtype=str).assign(stage=["1", "2"] * 5)
    sheet.loc[:2, "age"] = ["41,5", "-999", "n/a"]
    sheet["label"], sheet["fold"] = [1, 2, 3, 1, 2] * 2, [1, 2] * 5
    options = {"covariates": "Sex,age", "categorical": "stage", "site_column": "site"}
    cohort = load_cohort(drawn, sheet, positive=1, **options)
    assert cohort.target.tolist()[:3] == ["1", "rest", "rest"]
    assert (cohort.positive, cohort.sites[1], len(set(cohort.folds))) == ("1", "south", 2)
    np.testing.assert_array_equal(cohort.X["age"][:3], [41.5, np.nan, np.nan])
    assert cohort.X["stage"].tolist()[:2] == ["1", "2"]
    assert pickle.loads(pickle.dumps(cohort.X))["scans"].iloc[0].key == cohort.X.iloc[0, 0].key

    layout = CohortLayout.from_dict(json.loads(json.dumps(cohort.layout.as_dict())))
    assert layout == cohort.layout
    for rows in ([3], [1], range(10)):
        paths = [drawn / name for name in cohort.patients[rows]]
        new = find_patients(paths, layout, sheet)
        pd.testing.assert_frame_equal(new.X.iloc[:, 1:], cohort.X.iloc[rows, 1:])
    lone = find_patients(drawn / "P001", layout, pd.DataFrame({"age": [50], "stage": [2.0]}))
    assert (lone.X["stage"].iloc[0], lone.missing(0)) == ("2", ["covariate sex"])
    with pytest.raises(InputError, match="No row"):
        find_patients(drawn / "P001", layout, sheet[1:])
    with pytest.raises(InputError, match="old"):
        find_patients(drawn / "P001", layout, pd.DataFrame({"age": ["old"]}))


def test_a_quantity_is_a_regression(drawn):
    cohort = load_cohort(drawn, label_column="age", task="regression")
    assert cohort.task == "regression"
    np.testing.assert_array_equal(cohort.target, pd.read_csv(drawn / "labels.csv").age)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": "benign"}, "choose one of 'mutant'"),
        ({"covariates": "label"}, "can't be a covariate"),
        ({"covariates": "weight"}, "no column 'weight'"),
        ({"sequences": "t2"}, "No patient has the sequence 't2'"),
        ({"channels": "a,b,c"}, "in colour"),
        ({"site_pattern": "("}, "is faulty"),
        ({"site_pattern": "Q(.)"}, "finds no site"),
    ],
)
def test_mistakes_are_named(drawn, options, message):
    with pytest.raises(InputError, match=message):
        load_cohort(drawn, **options)


def test_a_folder_above_a_new_patient_is_not_taken_for_an_id(drawn, tmp_path):
    cohort = load_cohort(drawn, covariates="age")
    home = shutil.copytree(drawn / "P005", tmp_path / "P002" / "P005")
    sheet = pd.read_csv(drawn / "labels.csv").rename(columns={"patient": "id"})[["id", "age"]]
    for paths in (home, sorted(home.iterdir())):
        assert find_patients(paths, cohort.layout, sheet).X["age"].to_dict() == {
            "P005": sheet.age[4]
        }


def test_two_rows_of_a_patient_must_agree_on_a_covariate(drawn):
    sheet = pd.read_csv(drawn / "labels.csv")
    with pytest.raises(InputError, match=r"'99' \(line 11\) for 'age'"):
        load_cohort(drawn, pd.concat([sheet, sheet[:1].assign(age=99)]), covariates="age")


def test_no_sequence_is_named_after_a_class_or_a_colour_of_grey_pictures(tmp_path):
    for number, label in enumerate(["sick", "well"] * 2):
        for index, name in enumerate(["early_1", "early_2", "late_1", "late_2"]):
            grey = picture(4 * number + index, 32)
            save(tmp_path / label / f"P{number}_{name}.png", np.dstack([grey] * 3))
    options = {"patient_pattern": r"(P\d)"}
    assert load_cohort(tmp_path, **options).layout.sequences == ("early", "late")
    assert load_cohort(tmp_path, series="late", **options).layout.sequences == ("scan",)
