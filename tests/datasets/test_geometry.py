"""One scan gives the same slices in every format, with dcm2niix as the reference for DICOM."""

import itertools
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from featurelab import FeaturelabWarning, InputError, load_images
from featurelab.datasets import find_images, image_key, read_pixels
from featurelab.datasets.scans import archives
from tests.datasets import scans
from tests.datasets.scans import deep, dicom, head, item, nifti, pixels_of, save_placed, write

TURNS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def converted(folder, out):
    """Return dcm2niix's NIfTI of a series, and ITK's NRRD of that."""
    program = shutil.which("dcm2niix") or shutil.which("dcm2niix", path=Path(sys.executable).parent)
    if not program:
        pytest.skip("dcm2niix is not installed")
    out.mkdir()
    subprocess.run([program, "-o", out, "-f", "a", folder], check=True, capture_output=True)
    SimpleITK.WriteImage(SimpleITK.ReadImage(out / "a.nii"), out / "a.nrrd")
    return out / "a.nii", out / "a.nrrd"


def tilted(image, degrees):
    turn = nibabel.affines.from_matvec(Rotation.from_euler("xyz", degrees, True).as_matrix())
    return nibabel.Nifti1Image(np.asarray(image.dataobj), turn @ image.affine)


@pytest.mark.parametrize(
    "name",
    ["classic_sagittal", "enhanced_sagittal", "thick_sagittal"]
    + [f"mosaic_{plane}" for plane in ("axial", "coronal", "sagittal")],
)
def test_real_series_read_as_dcm2niix_converts_them(shared, tmp_path, name):
    folder = shared / "data/formats/series" / name
    read = pixels_of(folder)
    assert len(read) == 5 if name == "thick_sagittal" else len(read) > 30
    for path in converted(folder, tmp_path / "out"):
        assert_array_equal(pixels_of(path), read)


@pytest.mark.parametrize("number", range(48))
def test_every_orientation_gives_the_same_slices(tmp_path, number):
    upright = nifti(head(0, (8, 10, 12)), spacing=(1, 1.5, 2))
    upright.to_filename(tmp_path / "upright.nii")
    expected = pixels_of(tmp_path / "upright.nii")
    assert scans.correlation(expected[:, 0], head(0, (8, 10, 12))[:, 0]) > 0.95
    degrees = np.random.default_rng(number).uniform(-25, 25, 3) * (number % 3 > 0)
    save_placed(tmp_path / "series", tilted(upright, degrees).as_reoriented(TURNS[number]))
    for path in (tmp_path / "series", *converted(tmp_path / "series", tmp_path / "out")):
        assert_array_equal(pixels_of(path), expected)


def test_a_scan_at_45_degrees_goes_one_way(tmp_path):
    for number, turn in enumerate(TURNS):
        image = tilted(nifti(head(0, (8, 8, 8))), (45, 0, 0)).as_reoriented(turn)
        image.to_filename(tmp_path / f"{number}.nii")
    read = pixels_of(tmp_path).reshape(48, -1)
    assert (read == read[0]).all()


@pytest.mark.parametrize("plane", ["auto", "stored"])
def test_enhanced_frames_are_ordered_and_echoes_parted(tmp_path, plane):
    echoes = [nifti(head(seed)).as_reoriented(TURNS[29]) for seed in (0, 1)]
    frames = [
        (pixels, scans.functional_groups(place, MREchoSequence=[item(EffectiveEchoTime=time)]))
        for time, image in zip((10.0, 90.0), echoes, strict=True)
        for pixels, place in scans.frame_places(image)
    ]
    pixels, groups = zip(
        *(frames[i] for i in np.random.default_rng(0).permutation(len(frames))), strict=True
    )
    path = write(
        tmp_path / "a.dcm", dicom(np.stack(pixels), PerFrameFunctionalGroupsSequence=list(groups))
    )
    for number, image in enumerate(echoes, 1):
        image.to_filename(tmp_path / "a.nii")
        expected = pixels_of(tmp_path / "a.nii", plane=plane)
        assert_array_equal(pixels_of(path, series=f"@{number}", plane=plane), expected)
    data = find_images(path, plane=plane)
    assert len({image.key for image in data.images}) == len(set(data.files)) == 2 * len(expected)
    assert len(set(data.groups)) == 1


@pytest.mark.parametrize(
    "second", [{"EchoTime": 90}, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, {}]
)
def test_volumes_that_share_a_series_are_scaled_apart(tmp_path, second):
    images = nifti(head(0, (4, 16, 16))), nifti(head(1, (4, 16, 16)) // 5)
    for first, image, tags in zip((1, 5), images, ({}, second), strict=True):
        save_placed(tmp_path / "series", image, first, SeriesInstanceUID="1.2", **tags)
        image.to_filename(tmp_path / f"{first}.nii")
    expected = pixels_of([tmp_path / "1.nii", tmp_path / "5.nii"])
    assert_array_equal(pixels_of(tmp_path / "series"), expected)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_each_volume_of_a_4d_file_reads_as_it_would_alone(tmp_path, suffix):
    volumes = [nifti(head(seed) // (1 + 3 * seed)).as_reoriented(TURNS[21]) for seed in range(3)]
    for number, image in enumerate(volumes):
        image.to_filename(tmp_path / f"{number}.nii")
    alone = [tmp_path / f"{number}.nii" for number in range(3)]
    path = tmp_path / f"all{suffix}"
    if suffix == ".nii.gz":
        values = np.stack([image.dataobj for image in volumes], axis=3)
        nibabel.Nifti1Image(values, volumes[0].affine).to_filename(path)
    else:
        SimpleITK.WriteImage(SimpleITK.Compose([SimpleITK.ReadImage(p) for p in alone]), path)
    assert_array_equal(pixels_of(path), pixels_of(alone))
    assert_array_equal(pixels_of(path, series="@2"), pixels_of(alone[1]))


def test_multi_frame_files_of_one_series_are_its_volumes_in_order(tmp_path):
    for number in (2, 10):
        tags = {"SeriesInstanceUID": "1.2", "InstanceNumber": number}
        write(tmp_path / f"{number}.dcm", dicom(scans.volume(number), **tags))
    assert find_images(tmp_path).files[::3].tolist() == [f"{tmp_path}/{n}.dcm#0" for n in (2, 10)]
    assert_array_equal(pixels_of(tmp_path, series="@2"), pixels_of(tmp_path / "10.dcm"))


def test_a_header_with_its_voxels_elsewhere_is_not_followed(tmp_path):
    for name in ("a.mhd", "b.nhdr"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(head()), tmp_path / name)
    (tmp_path / "b.nhdr").rename(tmp_path / "b.nrrd")
    with pytest.raises(InputError, match=r"2 header\(s\) with no voxels; save as"):
        find_images(tmp_path)


def test_a_series_with_a_gap_keeps_its_plane(tmp_path):
    sagittal = nifti(head()).as_reoriented([[2, 1], [0, 1], [1, -1]])
    save_placed(tmp_path, sagittal)
    assert find_images(tmp_path).layout.planes == ("axial",)
    (tmp_path / "9.dcm").write_bytes((tmp_path / "9.dcm").read_bytes()[:-50])
    with pytest.warns(FeaturelabWarning, match="unreadable"):
        assert find_images(tmp_path, skip_unreadable=True).layout.planes == ("sagittal",)
    (tmp_path / "9.dcm").unlink()
    with pytest.warns(FeaturelabWarning, match="unevenly spaced"):
        assert len(find_images(tmp_path)) == 27
    with pytest.raises(InputError, match="can't be cut into axial"):
        find_images(tmp_path, plane="axial")


def test_a_change_to_any_file_of_a_recut_series_is_noticed(tmp_path):
    sagittal = nifti(head(7)).as_reoriented([[2, 1], [0, 1], [1, -1]])
    before = find_images(save_placed(tmp_path, sagittal)).images[3]
    data = pydicom.dcmread(tmp_path / "9.dcm")
    data.PixelData = data.PixelData[::-1]
    data.save_as(tmp_path / "9.dcm")
    with pytest.raises(InputError, match=r"9\.dcm has changed"):
        read_pixels(before)
    assert find_images(tmp_path).images[3].key != before.key


def test_a_file_by_itself_is_turned_too(tmp_path):
    plain = write(tmp_path / "a.dcm", dicom(deep(0), ImageOrientationPatient=[1, 0, 0, 0, 1, 0]))
    turned = dicom(deep(0).T[::-1].copy(), ImageOrientationPatient=[0, 1, 0, -1, 0, 0])
    turned = write(tmp_path / "b.dcm", turned)
    assert_array_equal(read_pixels(turned), read_pixels(plain))
    assert image_key(turned) == find_images(turned).images[0].key


def test_a_mosaic_without_its_private_header(tmp_path):
    tiles = scans.volume(0, 4)
    tags = {"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"], "AcquisitionMatrix": [64, 0, 0, 64]}
    data = dicom(np.block([[tiles[0], tiles[1]], [tiles[2], tiles[3]]]), **tags)
    assert scans.correlation(pixels_of(write(tmp_path / "a.dcm", data)), tiles) > 0.999
    del data.AcquisitionMatrix
    with pytest.raises(InputError, match="how many slices"):
        find_images(write(tmp_path / "a.dcm", data))


@pytest.mark.parametrize(("padding", "limit"), [(-30000, None), (30000, None), (-2000, -1900)])
def test_padding_is_black_and_outside_the_window(tmp_path, padding, limit):
    plain = deep(0).astype(np.int16)
    padded = plain.copy()
    padded[:6, :6] = limit or padding
    data = dicom(padded)
    data.add_new("PixelPaddingValue", "SS", padding)
    if limit:
        data.add_new("PixelPaddingRangeLimit", "SS", limit)
    expected = read_pixels(write(tmp_path / "a.dcm", dicom(plain)))
    np.testing.assert_allclose(read_pixels(write(tmp_path / "b.dcm", data)), expected, atol=1)


def test_screenshots_and_spectra_are_skipped_but_not_wrapped_pictures(tmp_path):
    capture = dicom(deep(1), SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage)
    write(tmp_path / "capture.dcm", capture)
    write(tmp_path / "save.dcm", dicom(deep(2), ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]))
    spectrum = dicom(deep(3), SOPClassUID=pydicom.uid.MRSpectroscopyStorage)
    del spectrum.PixelData
    write(tmp_path / "spectrum.dcm", spectrum)
    assert [image.path.name for image in find_images(tmp_path).images] == ["capture.dcm"]
    scans.save_series(tmp_path / "series", scans.volume(0))
    data = find_images(tmp_path)
    assert len(data) == 3 and "2 screenshot" in " ".join(data.notes)


def test_one_series_id_from_two_issuers_is_two_volumes(tmp_path):
    for first, issuer in ((1, "north"), (5, "south")):
        image = nifti(head(first, (4, 16, 16)))
        save_placed(tmp_path, image, first, SeriesInstanceUID="1.2", IssuerOfPatientID=issuer)
    data = find_images(tmp_path)
    assert [s.header.issuer for s in data.surveyed[::4]] == ["north", "south"]
    assert len(set(data.groups)) == 2


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATURELAB_CACHE", str(tmp_path / "cache"))


@pytest.mark.usefixtures("cache")
def test_a_zipped_data_set_reads_as_its_folder(tmp_path):
    root = scans.save_pictures(tmp_path / "set", "a/1.png", "a/2.png", "b/1.png")
    (root / "labels.csv").write_text("file,label\na/1.png,p\na/2.png,q\nb/1.png,q\n")
    packed = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set")
    plain, zipped = load_images(root), load_images(packed)
    assert zipped.files.tolist() == plain.files.tolist()
    assert zipped.target.tolist() == ["p", "q", "q"]
    assert_array_equal(read_pixels(zipped.images[1]), scans.picture(1))
    shutil.copy(packed, root)
    assert len(load_images(root)) == 3  # A download beside its own contents.

    for name in "ab":
        shutil.make_archive(tmp_path / "parts" / name, "zip", root / name)
    assert load_images(tmp_path / "parts").files.tolist() == plain.files.tolist()


@pytest.mark.usefixtures("cache")
def test_a_bad_zip_file_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/1.png", b"x" * 1000)
    whole = path.read_bytes()
    for damaged in (whole[:-30], whole.replace(b"xxxx", b"xyxx", 1)):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"a\.zip is cut short, damaged"):
            find_images(path)
    monkeypatch.setattr(archives, "MAX_BYTES", 999)
    with pytest.raises(InputError, match="1,000 bytes, past the limit"):
        find_images(path)
    assert not list(archives.unpacked_folder().iterdir())
