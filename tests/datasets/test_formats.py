import itertools
import pickle
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom.encaps import encapsulate
from scipy.io import savemat

from featurelab import InputError, load_images
from featurelab.datasets import find_images, image_key, read_pixels
from featurelab.datasets.scans import assembly
from tests.datasets import scans
from tests.datasets.scans import correlation, deep, dicom, item, picture, save, write


def stretched(values):
    low, high = np.percentile(values, (0.1, 99.9), method="inverted_cdf")
    return (np.asarray(values, dtype=float).clip(low, high) - low) / (high - low) * 255


def assert_shows(actual, expected, tolerance=1):
    assert actual.dtype == np.uint8
    np.testing.assert_allclose(actual, expected, atol=tolerance)


def test_every_png_type_matches_libpng(shared):
    paths = sorted((shared / "data/formats/png").glob("basn*"))
    assert len(paths) == 15
    for path in paths:
        values = imagecodecs.png_decode(path.read_bytes())
        top = np.iinfo(values.dtype).max
        if values.ndim == 3 and values.shape[2] in (2, 4):
            values = (values[..., :-1] * (values[..., -1:] / top)).squeeze()
        assert_shows(read_pixels(path), values if top == 255 else stretched(values))
        interlaced = path.with_name(path.name.replace("basn", "basi"))
        assert_shows(read_pixels(interlaced), read_pixels(path), 0)


def test_exif_samples_are_upright(shared):
    upright, *turned = map(read_pixels, sorted((shared / "data/formats/exif").iterdir()))
    assert all(t.shape == upright.shape and correlation(t, upright) > 0.97 for t in turned)


def test_dicom_samples(shared):
    folder = shared / "data/formats/dicom"
    plain = stretched(pydicom.dcmread(folder / "MR_small.dcm").pixel_array)
    for path in folder.glob("MR_small*"):
        assert_shows(read_pixels(path), plain)
    for name, sign in (("CT_small", 1), ("MR2_J2KI", 1), ("RG3_J2KI", -1)):
        stored = pydicom.dcmread(folder / f"{name}.dcm").pixel_array.astype(float)
        assert_shows(read_pixels(folder / f"{name}.dcm"), stretched(sign * stored))
    frames = find_images(folder / "emri_small.dcm").images
    expected = stretched(pydicom.dcmread(folder / "emri_small.dcm").pixel_array)
    assert_shows(np.stack([read_pixels(frame) for frame in frames]), expected)


def test_figshare_originals_match_their_jpegs(shared):
    published = (shared / "data/figshare_published_folds.csv").read_text()
    data = load_images(shared / "data/formats/mat")
    assert len(data) == 6
    for image, label, patient in zip(data.images, data.target, data.patients, strict=True):
        name = f"{label}/{image.path.stem}.jpg"
        assert f"{name},{label},{patient}," in published
        assert correlation(read_pixels(image), read_pixels(shared / "data/figshare" / name)) > 0.98


def test_old_matlab_files_and_repeat_scans(tmp_path):
    for index, patient in enumerate(["MR01", "MR01B", "77"]):
        record = {"image": deep(index)[:40], "label": index + 1.0, "PID": patient}
        savemat(tmp_path / f"{index}.mat", {"cjdata": record})
    savemat(tmp_path / "cvind.mat", {"cvind": [1, 2, 3]})
    data = load_images(tmp_path)
    assert data.target.tolist() == ["meningioma", "glioma", "pituitary"]
    assert data.groups.tolist() == ["MR01", "MR01", "77"]
    assert_shows(read_pixels(data.images[0]), stretched(deep(0)[:40]))


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "u4", "f4", "f8"])
@pytest.mark.parametrize("colour", [False, True])
def test_deep_tiff_is_scaled_by_its_content(tmp_path, dtype, colour):
    values = (np.dstack([deep(0), deep(1), deep(2)]) if colour else deep(0)).astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif", values, photometric="rgb" if colour else None, compression="zlib"
    )
    assert_shows(read_pixels(tmp_path / "a.tif"), stretched(values))


def test_twelve_bits_in_a_colour_png_keep_their_detail(tmp_path):
    values = np.dstack([deep(0), deep(1), deep(2)])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values))
    assert_shows(read_pixels(tmp_path / "a.png"), stretched(values))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_at_any_depth(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    stored = picture(0)[:40]
    with Image.open(save(tmp_path / "a.png", stored, exif=exif)) as file:
        expected = np.asarray(ImageOps.exif_transpose(file))
    assert_shows(read_pixels(tmp_path / "a.png"), expected, 0)
    for values in (stored, deep(0)[:40]):
        tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(274, "H", 1, orientation)])
        assert correlation(read_pixels(tmp_path / "a.tif"), expected) > 0.999


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_tiff_pages_are_slices(tmp_path, dtype):
    pages = np.stack([picture(seed) for seed in range(5)]).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pages)
    images = find_images(tmp_path).images
    assert correlation([read_pixels(image) for image in images], pages) > 0.999
    with pytest.raises(InputError, match="5 slices"):
        read_pixels(tmp_path / "a.tif")


def test_one_slice_in_many_dicom_forms(tmp_path):
    values = deep(0)
    lossless = dicom(values)
    stream = imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16)
    lossless.PixelData = encapsulate([stream])
    lossless.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    forms = [
        lossless,
        dicom(4095 - values, "MONOCHROME1"),
        dicom(4095 - values, RescaleSlope=-2, RescaleIntercept=100),
        dicom(values.astype(np.int16) - 1000),
    ]
    for form in forms:
        assert_shows(read_pixels(write(tmp_path / "1.2.840.1", form)), stretched(values))
    inverted = write(tmp_path / "a.dcm", dicom(255 - picture(0), "MONOCHROME1"))
    assert_shows(read_pixels(inverted), picture(0), 0)
    colour = np.dstack([picture(0), picture(1), picture(2)])
    assert_shows(read_pixels(write(tmp_path / "a.dcm", dicom(colour, "RGB"))), colour, 0)


def test_dicom_with_no_preamble(tmp_path):
    data = dicom(deep(0))
    del data.file_meta
    data.save_as(tmp_path / "IM1", implicit_vr=True, little_endian=True)
    assert_shows(read_pixels(find_images(tmp_path).images[0]), stretched(deep(0)))


def test_enhanced_dicom_rescales_each_frame(tmp_path):
    frames = [item(PixelValueTransformationSequence=[item(RescaleSlope=s)]) for s in (1, 0.5)]
    data = dicom(
        np.stack([deep(0), 2 * deep(0)]),
        PerFrameFunctionalGroupsSequence=frames,
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=[2, 1])])],
    )
    first, second = map(read_pixels, find_images(write(tmp_path / "a.dcm", data)).images)
    assert first.shape == (128, 64)
    assert_shows(second, first, 0)


def test_a_series_is_ordered_and_scaled_as_a_whole(tmp_path):
    values = scans.volume(0) // np.uint16([1, 2, 3])[:, None, None]
    scans.save_series(tmp_path, values)
    images = find_images(tmp_path).images
    assert_shows(np.stack([read_pixels(image) for image in images]), stretched(values))
    assert image_key(images[2].path) != images[2].key  # Alone, it would be scaled otherwise.


def test_nifti_reads_alike_in_every_orientation(tmp_path):
    values = scans.volume(0)[:, :50]
    image = scans.nifti(values, spacing=(1, 2, 5))
    for number, (axes, signs) in enumerate(
        itertools.product(itertools.permutations(range(3)), [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
    ):
        image.as_reoriented(np.column_stack([axes, signs])).to_filename(tmp_path / f"{number}.nii")
    read = np.stack([read_pixels(i) for i in find_images(tmp_path).images]).reshape(18, 3, 100, 64)
    assert (read == read[0]).all()
    assert correlation(read[0, :, ::2], values) > 0.97


def test_thick_coronal_slices_keep_their_plane(tmp_path):
    values = scans.volume(0)
    stored = values[:, ::-1].transpose(2, 0, 1)
    nibabel.Nifti1Image(stored, np.diag([-1, -6, 1, 1])).to_filename(tmp_path / "a.nii.gz")
    assert_shows(
        np.stack([read_pixels(i) for i in find_images(tmp_path).images]), stretched(values)
    )


def test_threads_decode_a_volume_once(tmp_path, monkeypatch):
    images = find_images(scans.save_nifti(tmp_path / "a.nii.gz", scans.volume(0, 20))).images
    decoded, decode = [], assembly.decode
    monkeypatch.setattr(assembly, "decode", lambda path: decoded.append(path) or decode(path))
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(read_pixels, pickle.loads(pickle.dumps(images))))
    assert len(decoded) == 1
    assert correlation(read, scans.volume(0, 20)) > 0.999


def test_keys_follow_content_and_a_changed_file_is_noticed(tmp_path):
    path = save(tmp_path / "a.png", picture(0))
    (image,) = find_images(path).images
    assert image.key == image_key(path) == image_key(save(tmp_path / "b.png", picture(0)))
    path.touch()
    assert_shows(read_pixels(image), picture(0), 0)
    save(path, picture(1))
    with pytest.raises(InputError, match="changed since"):
        read_pixels(image)


@pytest.mark.parametrize("side", [8_000, 60_000])
def test_a_huge_picture_is_refused_by_its_header(tmp_path, side):
    data = bytearray(save(tmp_path / "a.png", picture(0)).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.png.*limit"):
        find_images(tmp_path)


def test_huge_or_odd_volumes_are_refused(tmp_path):
    write(tmp_path / "frames.dcm", dicom(deep(0), NumberOfFrames=100_000))
    write(tmp_path / "thin.dcm", dicom(deep(0), PixelSpacing=[1000, 1]))
    nibabel.Nifti1Image(np.ones((1, 1, 1, 6_000), "i2"), np.eye(4)).to_filename(
        tmp_path / "time.nii"
    )
    with pytest.raises(InputError, match=r"100,000 slices.*aspect.*6,000 volumes"):
        find_images(tmp_path)
    with pytest.raises(InputError, match="aspect"):
        read_pixels(tmp_path / "thin.dcm")


def test_arrays():
    values = deep(0).astype(float)
    values[0, :2] = np.nan, np.inf
    assert correlation(read_pixels(values)[1:], picture(0)[1:]) > 0.999
    assert not read_pixels(np.full((4, 4), 7.0)).any()
    with pytest.raises(InputError, match="shape"):
        read_pixels(np.zeros((3, 8, 8)))


def test_a_picture_of_many_channels_is_named(tmp_path):
    values = np.zeros((8, 8, 5), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", planarconfig="contig")
    with pytest.raises(InputError, match=r"a\.tif.*neither grey nor colour"):
        find_images(tmp_path)
