import json

import nibabel
import pytest

from featurelab import FeaturelabWarning, InputError, load_images
from featurelab.datasets import find_images
from tests.datasets.scans import deep, dicom, nifti, save_nifti, volume, write

NAMES = {
    "t1": "sub-01_T1w|sub-01_ses-post_T1w|AX T1 FLAIR|t1_tirm_tra_dark-fluid|T1 pre-contrast"
    "|T1 SE w/o contrast|sT1W_3D_TFE|MPRAGE|T1 post-op|t1n|T1 non-contrast|sub-01_ce-none_T1w",
    "t1ce": "sub-01_ce-gad_T1w|Ax T1 +C|T1_SE+C|AX T1 POST|T1 GADO|POST T1 SAG|t1ce|t1c|T1wCE"
    "|t1_mprage_KM|C+ T1|T1 FLAIR post gad|t1gd|T1 post-op +C|T1POST",
    "t2": "T2|t2_tse_tra|eT2W_TSE|sub-01_T2w|T2 post",
    "flair": "t2_tirm_tra_dark-fluid|T2 FLAIR|flair|t2f|FLAIR +C|flair_to_t1|t2_spc_da-fl_sag",
    "t2star": "T2*|Ax T2* GRE|sub-01_T2starw|t2_fl2d_tra_hemo|T2W_FFE",
    "": "scan|patient12|T1 pre and post|t1_t2_ratio|pd+t2_tse|T12|ST1|PD_017",
}


def sequence(path):
    return find_images(path).images[0].reading.sequence


@pytest.mark.parametrize(("expected", "names"), NAMES.items(), ids=range(len(NAMES)))
def test_names(tmp_path, expected, names):
    found = {
        name: sequence(write(tmp_path / "a.dcm", dicom(deep(0, 8), SeriesDescription=name)))
        for name in names.split("|")
    }
    assert found == dict.fromkeys(found, expected)


@pytest.mark.parametrize(
    ("name", "technique", "times", "agent", "expected"),
    [
        ("series5", "SE", (500, 12, None), "", "t1"),
        ("t1", "SE", (500, 12, None), "Gadovist", "t1ce"),
        ("t1", "SE", (500, 12, None), "NONE", "t1"),
        ("t1 pre", "SE", (500, 12, None), "Gadovist", ""),
        ("t1", "SE", (4000, 100, None), "", "t2"),
        ("t2", ["SE", "IR"], (9000, 110, 2500), "", "flair"),
        ("flair", ["SE", "IR"], (2000, 10, 860), "", "t1"),
        ("flair", "SE", (9000, 110, None), "", "flair"),
        ("t2", "GR", (800, 20, None), "", "t2star"),
        ("series5", ["GR", "IR"], (2300, 3, 900), "", "t1"),
        ("series5", "GR", (7, 2.5, None), "", ""),
        ("series5", ["EP", "SE"], (6000, 90, None), "", ""),
    ],
)
def test_headers_and_sidecars_come_before_names(tmp_path, name, technique, times, agent, expected):
    tags = {"ScanningSequence": technique, "ContrastBolusAgent": agent}
    times = dict(zip(("RepetitionTime", "EchoTime", "InversionTime"), times, strict=True))
    data = dicom(deep(0, 8), SeriesDescription=name, **tags, **times)
    assert sequence(write(tmp_path / "a.dcm", data)) == expected
    seconds = {key: time / 1000 for key, time in times.items() if time}
    (tmp_path / f"{name}.json").write_text(json.dumps(tags | seconds))
    assert sequence(save_nifti(tmp_path / f"{name}.nii.gz", volume(0))) == expected


def test_a_damaged_sidecar_is_named(tmp_path):
    (tmp_path / "a.json").write_text("{")
    with pytest.raises(InputError, match=r"a\.json"):
        find_images(save_nifti(tmp_path / "a.nii", volume(0)))


def test_channels_that_a_dataset_json_names(tmp_path):
    (tmp_path / "dataset.json").write_text('{"channel_names": {"0": "FLAIR", "1": "t1gd"}}')
    assert sequence(save_nifti(tmp_path / "imagesTr/case_1_0001.nii", volume(0))) == "t1ce"
    both = tmp_path / "imagesTr/case_2.nii"
    nibabel.concat_images([nifti(volume(1)), nifti(volume(2))]).to_filename(both)
    assert [image.index for image in find_images(both, series="t1ce").images] == [3, 4, 5]


def test_an_unknown_sequence_is_no_class(tmp_path):
    for seed, name in enumerate(["p1/t1", "p1/t2star", "p2/t2", "p2/other"]):
        save_nifti(tmp_path / f"{name}.nii", volume(seed))
    with pytest.warns(FeaturelabWarning) as caught:
        data = load_images(tmp_path, classes="sequence")
    assert data.target.tolist() == ["t1"] * 3 + ["t2"] * 3 and data.layout.sequences == ()
    assert any("6 image(s) of an unknown sequence" in str(each.message) for each in caught)
