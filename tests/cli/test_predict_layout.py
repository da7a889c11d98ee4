"""`predict` with no options reads scans as training did, and gives the pipeline's answers."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from featurelab import InputError, export_model, load_images, load_model
from featurelab.classifiers import make_classifier
from tests.cli.test_predict import predict
from tests.datasets.scans import dicom, save_nifti, save_series, volume, write
from tests.export.tiny import tiny, tiny_cache  # noqa: F401

pytestmark = [
    pytest.mark.usefixtures("tiny_cache"),
    pytest.mark.filterwarnings("ignore::featurelab.FeaturelabWarning"),
]


def trained(root, kind, **options):
    """Six patients with two sequences, whose slices dim from first to last."""
    for seed in range(6):
        for offset, sequence in enumerate(["flair", "t1"]):
            slices = (volume(2 * seed + offset, 6) * np.linspace(1, 0.4, 6)[:, None, None]).astype(
                "u2"
            )
            place = root / "scans" / "ab"[seed % 2] / f"case{seed}" / f"case{seed}_{sequence}"
            if kind == "dicom":
                save_series(place, slices, PatientID=f"case{seed}", SeriesDescription=sequence)
            else:
                save_nifti(place.with_suffix(".nii.gz"), slices)
    data = load_images(root / "scans", classes="folders", series="flair", **options)
    pipeline = make_pipeline(tiny(), make_classifier("logistic")).fit(data.images, data.target)
    return data, pipeline, export_model(pipeline, root / "model.onnx")


@pytest.mark.parametrize("kind", ["dicom", "nifti"])
@pytest.mark.parametrize("options", [{"slices": "1:6:2"}, {"scaling": "slice"}], ids=str)
def test_a_folder_gives_the_pipelines_answers(kind, options, tmp_path):
    data, pipeline, model = trained(tmp_path, kind, **options)
    _, *rows = predict(model, root := tmp_path / "scans")
    assert [row[0] for row in rows] == [f"{root.as_posix()}/{name}" for name in data.files]
    assert [row[1] for row in rows] == pipeline.predict(data.images).tolist()
    shares = np.array([row[2:-1] for row in rows], dtype=float)
    np.testing.assert_allclose(shares, pipeline.predict_proba(data.images), atol=1e-3)
    _, *patients = predict(model, root, "--per-patient")
    assert [int(row[-2]) for row in patients] == [len(data) // 6] * 6


def test_another_sequence_is_refused_unless_asked_for(tmp_path):
    _, _, model = trained(tmp_path, "nifti")
    other = next(tmp_path.rglob("*_t1.nii.gz"))
    with pytest.raises(InputError, match="flair"):
        predict(model, other)
    with pytest.raises(InputError, match="flair"):
        load_model(model).predict(load_images(tmp_path / "scans", series="t1").images)
    with pytest.raises(InputError, match="6 slices"):
        load_model(model).predict([next(tmp_path.rglob("*_flair.nii.gz"))])
    assert len(predict(model, other, "--series", "t1")) == 1 + 6


def test_a_slice_alone_is_read_as_in_its_series(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, pipeline, model = trained(tmp_path, "dicom")
    ends = data.images[[0, 5, 11]]
    expected, paths = pipeline.predict_proba(ends), [image.path for image in ends]
    paths[0] = str(paths[0].relative_to(tmp_path))
    np.testing.assert_allclose(load_model(model).predict_proba(paths), expected, atol=1e-3)
    np.testing.assert_allclose(pipeline.predict_proba(paths), expected, atol=1e-6)
    np.testing.assert_array_equal(pipeline[0].transform(paths), pipeline[0].transform(ends))
    _, row = predict(model, paths[1])
    np.testing.assert_allclose(np.array(row[2:-1], dtype=float), expected[1], atol=1e-3)
    (alone := tmp_path / "alone" / "new.dcm").parent.mkdir()
    alone.write_bytes(paths[1].read_bytes())
    for attempt in (
        lambda paths: predict(model, *paths),
        load_model(model).predict,
        pipeline.predict,
    ):
        with pytest.raises(InputError, match="whole series"):
            attempt([alone])


def test_a_format_1_model_stops_where_a_scan_is_now_laid_out_otherwise(tmp_path):
    model = Path(__file__).with_name("run_v1")
    save_series(tmp_path / "same", volume(0))
    header, *rows = predict(model, tmp_path / "same")
    assert (len(header), len(rows)) == (4, 3)
    place = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]}
    write(tmp_path / "mirrored" / "IM99", dicom(volume(0)[0], **place))
    with pytest.raises(InputError, match="Train it again"):
        predict(model, tmp_path / "mirrored")
    with pytest.raises(InputError, match="Train it again"):
        load_model(model).predict([tmp_path / "mirrored" / "IM99"])
