import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from featurelab import load_images
from featurelab.datasets import make_phantoms
from featurelab.datasets.copies import confirmation
from featurelab.evaluation import audit
from tests.datasets.scans import deep, picture, save, save_nifti, save_pictures, save_series, volume


def found(result):
    return {name for name, shortcut in result.shortcuts.items() if shortcut.found}


def test_clean_data_has_no_findings(tmp_path):
    result = audit(load_images(make_phantoms(tmp_path, 9, 2, size=96)))
    assert (result.n_images, result.n_distinct, result.n_patients) == (18, 18, 9)
    assert result.findings == [] and result.n_test_in_train is result.test_in_train is None
    assert "n_test_in_train" not in result.as_dict()


def test_copies_in_a_given_split(tmp_path):
    save_pictures(
        tmp_path, *(f"Training/{c}/{n}.png" for c in "ab" for n in "12"), "Testing/a/0.png"
    )
    shutil.copy(tmp_path / "Training/a/1.png", tmp_path / "Testing/a/exact.png")
    save(tmp_path / "Testing/a/small.jpg", picture(1, 48))
    save(tmp_path / "Testing/a/turned.jpg", picture(2)[:, ::-1], quality=60)
    result = audit(load_images(tmp_path))
    assert (result.n_images, result.n_distinct, result.n_exact_copies) == (8, 5, 1)
    assert result.test_in_train.tolist() == [False, True, True, True]
    assert result.details["conflicts"] == [["Testing/a/turned.jpg", "Training/b/1.png"]]
    assert result.as_dict()["n_test_in_train"] == 3 and "3 of the 4 test" in result.findings[0]
    assert "3.0 times" in result.findings[-1]


def test_a_blind_set_leaks_by_picture_or_patient_but_not_by_name(tmp_path):
    for folder, seeds, ids in (("data", (0, 1, 2, 3), "pqrs"), ("test", (0, 5, 6, 7), "xxRy")):
        for n, seed in enumerate(seeds):
            save(tmp_path / folder / f"{'ab'[n % 2]}/{n}.png", picture(seed))
        rows = "".join(f"{n}.png,{patient}\n" for n, patient in enumerate(ids))
        (tmp_path / folder / "labels.csv").write_text(f"file,patient\n{rows}")
    for source, leaked in (("auto", ["a/0.png", "a/2.png", "b/1.png"]), ("none", ["a/0.png"])):
        data, test = (load_images(tmp_path / f, patients=source) for f in ("data", "test"))
        result = audit(data, test)
        assert test.files[result.test_in_train].tolist() == leaked and result.n_images == 8


def test_ids_and_folds_are_checked_and_stay_private(tmp_path):
    ids = ["MR041", "MR041B", "MR041_post", "Case_1", "Case_2", "MR0411", "Case_1", "Case_1"]
    save_pictures(tmp_path, *(f"{'ab'[n % 2]}/Smith{n}.png" for n in range(8)))
    save(tmp_path / "a/Smith6.png", picture(3))  # A copy within one patient counts too.
    rows = "".join(f"Smith{n},{patient},{n % 2}\n" for n, patient in enumerate(ids))
    (tmp_path / "labels.csv").write_text(f"file,patient,fold\n{rows}")
    result = audit(load_images(tmp_path))
    assert result.details["similar_ids"] == [ids[:3]] and result.n_distinct == 7
    assert result.details["moved"] == ["a/Smith6.png"] and len(result.findings) == 4
    shared = json.dumps(result.as_dict()) + repr(result)
    assert not any(secret in shared for secret in [*ids, "Smith", str(tmp_path)])


def test_thin_slices_are_no_copies_but_a_second_export_is(tmp_path):
    blend = np.linspace(0, 0.6, 6)[:, None, None]
    values = (deep(0) * (1 - blend) + deep(1) * blend).astype(np.uint16)
    save_nifti(tmp_path / "a/p1.nii", values)
    save_series(tmp_path / "b/p2", values[:, :, ::-1].copy() // 2, PatientID="p2")
    save_series(tmp_path / "b/p3", volume(3), PatientID="p3")
    result = audit(load_images(tmp_path))
    assert (result.n_images, result.n_distinct) == (15, 9)


@pytest.mark.parametrize("trait", ["image size", "file type", "scanner", "sequence"])
@pytest.mark.parametrize("telling", [True, False])
def test_a_planted_shortcut_is_found(tmp_path, trait, telling):
    for n in range(24):
        kind, folder = n % 2 if telling else n // 2 % 2, tmp_path / "ab"[n % 2]
        if trait == "image size":
            save(folder / f"{n}.png", picture(n, 50 + 40 * kind + n))
        elif trait == "file type":
            save(folder / f"{n}.{('png', 'jpg')[kind]}", picture(n))
        else:
            tag = "Manufacturer" if trait == "scanner" else "SeriesDescription"
            save_series(folder / str(n), volume(n, 1), PatientID=f"p{n}", **{tag: f"T{kind + 1}"})
    result = audit(load_images(tmp_path))
    assert list(result.shortcuts) == [trait] and found(result) == ({trait} if telling else set())
    if trait == "sequence":
        assert not audit(load_images(tmp_path, classes="sequence")).shortcuts


def test_a_size_that_only_tells_the_patient_is_no_shortcut(tmp_path):
    for n, label in enumerate(np.random.default_rng(0).permutation(list("ab" * 10))):
        for index in range(4):
            save(tmp_path / f"{label}/p{n}/{index}.png", picture(4 * n + index, 40 + n))
    assert not found(audit(load_images(tmp_path)))
    assert found(audit(load_images(tmp_path, patients="none"))) == {"image size"}


def test_a_validation_side_is_checked_too(tmp_path):
    save_pictures(tmp_path, "train/a/1.png", "train/b/1.png", "val/a/1.png")
    save(tmp_path / "val/b/1.jpg", picture(1))
    result = audit(load_images(tmp_path))
    assert result.details["validation_in_train"] == ["val/b/1.jpg"] and result.n_test is None
    assert result.findings[0].startswith("1 validation")


def test_two_parts_of_one_load_keep_their_groups(tmp_path):
    save_pictures(tmp_path, "train/ann/1.png", "train/bob/1.png", "test/ann/2.png", "test/cy/1.png")
    (tmp_path / "labels.csv").write_text("accession,label\nann,p\nbob,q\ncy,q\n")
    data = load_images(tmp_path)
    arrays = {name: v for name, v in vars(data).items() if isinstance(v, np.ndarray)}
    parts = [
        replace(data, **{name: v[data.split == side] for name, v in arrays.items()})
        for side in ("train", "test")
    ]
    assert (
        audit(*parts).test_in_train.tolist() == audit(data).test_in_train.tolist() == [True, False]
    )


def test_look_alikes_share_a_group_but_are_no_copies(tmp_path):
    for seed, label in enumerate("ab"):
        grain = np.random.default_rng(seed).normal(0, 14, (128, 128))
        save(tmp_path / f"{label}/1.png", (picture(0, 128) * 0.7 + 40 + grain).clip(0).astype("u1"))
    result = audit(load_images(tmp_path))
    assert (result.n_groups, result.n_distinct, result.n_conflicts) == (1, 2, 0)


def test_a_set_larger_than_a_block_stays_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(confirmation, "_BLOCK", 4)
    for n in range(11):
        save(tmp_path / f"{n}.png", picture(0, 100 + n))
    assert audit(load_images(tmp_path, classes="none")).n_distinct == 1


def test_an_audit_of_distinct_images_reads_no_file(tmp_path):
    data = load_images(save_pictures(tmp_path / "set", "a/1.png", "a/2.png", "b/1.png"))
    shutil.rmtree(tmp_path / "set")
    assert audit(data).n_distinct == 3


def test_a_quantity_has_no_classes_but_can_have_a_shortcut(tmp_path):
    for n in range(24):
        save(tmp_path / f"{n}.png", picture(n, 50 + 3 * n))
    rows = "".join(f"{n}.png,{20.5 + n},p{n}\n" for n in range(24))
    (tmp_path / "labels.csv").write_text(f"file,target,patient\n{rows}")
    result = audit(load_images(tmp_path, task="regression"))
    assert result.class_counts == {} and found(result) == {"image size"}
