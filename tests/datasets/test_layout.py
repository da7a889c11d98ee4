import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from featurelab import FeaturelabWarning, InputError, load_images
from featurelab.base.cache.keys import hash_file
from featurelab.datasets import ScanLayout, find_images, read_pixels
from featurelab.datasets.scans.layout import FORMAT_1
from featurelab.datasets.scans.references import content_key
from tests.datasets import scans
from tests.datasets.scans import head, nifti, pixels_of, save, save_nifti, save_placed

SAGITTAL = [[2, 1], [0, 1], [1, -1]]


def fading(seed):
    return (scans.volume(seed, 12) * np.linspace(0.4, 1, 12)[:, None, None]).astype(np.uint16)


@pytest.fixture
def root(tmp_path):
    for number, label in enumerate("ab"):
        for seed, name in enumerate(["FLAIR", "T1"]):
            tags = {"PatientID": f"p{number}", "SeriesDescription": name}
            folder = tmp_path / "set" / label / f"s{seed}"
            save_placed(folder, nifti(fading(2 * number + seed)), **tags)
    return tmp_path / "set"


def test_a_layout_is_recorded_saved_and_applied(root):
    data = load_images(root, series="flair", slices=slice(2, 9, 3))
    layout = ScanLayout("flair", "2:9:3", "auto", "volume", ("flair",), ("axial",), 12.0)
    assert data.layout == data.images[0].layout == layout
    assert ScanLayout.from_dict(json.loads(json.dumps(layout.as_dict()))) == layout
    for found in (find_images(root, layout=layout), load_images(root, layout=layout)):
        assert [image.key for image in found.images] == [image.key for image in data.images]
    assert len(find_images(root, layout=layout, slices=":")) == 24


@pytest.mark.parametrize("values", [[], {"planes": "axial"}, {"slices": "x"}, {"later": 1}])
def test_a_damaged_layout_is_refused(values):
    with pytest.raises(InputError):
        ScanLayout.from_dict(values)


def test_other_sequences_get_no_label_unless_the_user_insists(root, tmp_path):
    layout = find_images(root / "a/s0").layout
    with pytest.warns(FeaturelabWarning, match="is t1, but the model was trained on flair"):
        assert len(find_images(root, layout=layout)) == 24
    with pytest.raises(InputError, match=r"is t1, but.*--series"):
        find_images(root / "a/s1", layout=layout)
    with pytest.raises(InputError, match="is t1, but"):
        layout.check(find_images(root).images)
    unknown = save_nifti(tmp_path / "new/scan.nii", fading(9))
    for path, series in ((root / "a/s1", "t1"), (unknown, None)):
        with pytest.warns(FeaturelabWarning, match="unknown or another sequence"):
            layout.check(find_images(path, layout=layout, series=series).images)
    save_nifti(tmp_path / "new/flair.nii", fading(8))
    with pytest.warns(FeaturelabWarning, match="unknown sequence, beside the flair"):
        assert len(find_images(tmp_path / "new", layout=layout)) == 12


def test_a_slice_reads_as_in_its_series_or_is_refused(root, tmp_path):
    data = load_images(root, series="flair")
    in_series = read_pixels(data.images[0])
    assert_array_equal(pixels_of(data.images[0].path, layout=data.layout), [in_series])
    alone = shutil.copy(data.images[0].path, tmp_path)
    assert pixels_of(alone).mean() > 2 * in_series.mean()
    with pytest.raises(InputError, match=r"single slice.*whole series.*--scaling slice"):
        find_images(alone, layout=data.layout)
    with pytest.raises(InputError, match="single slice"):
        data.layout.check(find_images(alone).images)
    shutil.copy(data.images[1].path, tmp_path)
    with pytest.raises(InputError, match="part of a series"):
        find_images(alone, layout=data.layout)


def test_scaling_by_slice_needs_no_series(root, tmp_path):
    data = load_images(root, scaling="slice")
    alone = shutil.copy(data.images[0].path, tmp_path)
    assert_array_equal(pixels_of(alone, layout=data.layout), [read_pixels(data.images[0])])
    with pytest.raises(InputError, match="was scaled by volume"):
        data.layout.check(find_images(root).images)


def test_a_model_of_single_slices_scales_a_series_by_slice(root, tmp_path):
    for seed, name in enumerate(["a/1.png", "b/1.png"]):
        save(tmp_path / "single" / name, scans.deep(seed))
    layout = load_images(tmp_path / "single").layout
    found = find_images(root / "a/s0", layout=layout).images
    assert_array_equal(read_pixels(found[0]), read_pixels(found[0].path))


def test_volumes_are_cut_in_the_plane_of_training(tmp_path):
    thick = nifti(head(0, (20, 24, 4)), spacing=(5, 1, 1)).as_reoriented(SAGITTAL)
    layout = find_images(save_placed(tmp_path / "thick", thick)).layout
    thin = save_nifti(tmp_path / "thin.nii", head(1))
    assert layout.planes == ("sagittal",)
    assert_array_equal(pixels_of(thin, layout=layout), pixels_of(thin, plane="sagittal"))
    axial = find_images(thin).layout
    with pytest.raises(InputError, match="has sagittal slices, but the model was trained on axial"):
        find_images(tmp_path / "thick", layout=axial)
    save_placed(tmp_path / "series", nifti(head(1)).as_reoriented(SAGITTAL))
    with pytest.raises(InputError, match="Give the series' folder"):
        find_images(tmp_path / "series/3.dcm", layout=axial)


def test_a_format_1_model_gets_its_old_pictures_or_the_upgrade_step(root, tmp_path):
    save_nifti(root / "v.nii", head())
    for image in find_images([root, root / "a/s0/1.dcm"], layout=FORMAT_1).images:
        assert image.key == content_key(hash_file(image.path), image.index, image.window)
    assert_array_equal(pixels_of(path := root / "a/s0/1.dcm", layout=FORMAT_1), [read_pixels(path)])
    for name, turn in (("recut", SAGITTAL), ("mirrored", [[0, -1], [1, 1], [2, 1]])):
        folder = save_placed(tmp_path / name, nifti(head()).as_reoriented(turn))
        with pytest.raises(InputError, match=r"0\.1\.0.*Train it again"):
            find_images([root, folder], layout=FORMAT_1)
        with pytest.raises(InputError, match="Train it again"):
            FORMAT_1.check(images := find_images(folder).images)
        first = images[0]
        assert first.key != content_key(hash_file(first.path), first.index, first.window)


def test_a_padding_value_stops_a_format_1_model_only_where_it_is_used(root):
    data = scans.dicom(scans.deep(0))
    data.add_new("PixelPaddingValue", "US", 60000)
    assert len(find_images(scans.write(root / "a.dcm", data), layout=FORMAT_1)) == 1
    data.PixelPaddingValue = int(scans.deep(0).max())
    with pytest.raises(InputError, match="Train it again"):
        find_images([root / "a", scans.write(root / "a.dcm", data)], layout=FORMAT_1)


@pytest.mark.parametrize("deep", [False, True])
def test_numbered_pictures_in_a_patient_s_folder_are_a_stack(tmp_path, deep):
    for seed, folder in enumerate(["no/p1", "no/p2", "yes/p3"]):
        for number, pixels in enumerate(fading(seed), 1):
            pixels = pixels if deep else (pixels // 12).astype(np.uint8)
            save(tmp_path / "set" / folder / f"slice{number}_t1.png", pixels)
    data = load_images(tmp_path / "set", patients="folders")
    assert data.files[:12].tolist() == [f"no/p1/slice{n}_t1.png" for n in range(1, 13)]
    expected = pixels_of(save_nifti(tmp_path / "a.nii", fading(0))) if deep else fading(0) // 12
    assert_array_equal([read_pixels(image) for image in data.images[:12]], expected)

    part = load_images(tmp_path / "set", patients="folders", slices="8:10")
    assert part.images[:2].tolist() == data.images[8:10].tolist() and len(part) == 6
    assert_array_equal(pixels_of(tmp_path / "set/no/p1", layout=part.layout), expected[8:10])
    loose = load_images(tmp_path / "set", patients="none", slices="8:10")
    assert len(loose) == 36 and not loose.layout.picture_stacks
