"""The quick ways to decode and resize give Pillow's very pixels."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from featurelab.base.errors import InputError
from featurelab.datasets.scans import preprocessing
from featurelab.datasets.scans.formats import decode
from featurelab.datasets.scans.formats.pictures import plain_jpeg
from featurelab.datasets.scans.pixels import image_key, read_pixels

SIDES = st.integers(1, 300)


def noise(shape, extreme=False):
    values = np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
    return (values > 127) * np.uint8(255) if extreme else values


@given(SIDES, SIDES, SIDES, st.sampled_from([(), (3,)]), st.booleans())
def test_the_compiled_resize_equals_pillows(rows, columns, size, channels, extreme):
    pixels, squares = noise((rows, columns, *channels), extreme)[::-1], []
    for done in -(10**12), 10**12:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(preprocessing, "_resized_values", done)
            squares.append(preprocessing.Preprocessing(size).apply(pixels))
    np.testing.assert_array_equal(*squares)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("sampling", [None, 0, 1, 2])
def test_a_plain_jpeg_decodes_as_in_pillow(sampling, progressive):
    for shape in (1, 1), (37, 51), (64, 3):
        grey, stream = sampling is None, io.BytesIO()
        picture = Image.fromarray(noise(shape if grey else (*shape, 3)))
        picture.save(stream, "JPEG", progressive=progressive, subsampling=sampling or 0)
        np.testing.assert_array_equal(plain_jpeg(stream.getvalue()), Image.open(stream))


@pytest.mark.parametrize("kind", ["exif", "xmp", "cmyk", "png"])
def test_any_other_file_named_jpeg_goes_the_general_way(tmp_path, kind):
    picture, path, exif = Image.fromarray(noise((8, 24, 3))), tmp_path / "a.JPG", Image.Exif()
    exif[274] = 6
    options = {"exif": {"exif": exif}, "xmp": {"xmp": b'<x tiff:Orientation="6"/>'}}.get(kind, {})
    picture = picture.convert("CMYK") if kind == "cmyk" else picture
    picture.save(path, "PNG" if kind == "png" else "JPEG", **options)
    assert plain_jpeg(path.read_bytes()) is None
    np.testing.assert_array_equal(read_pixels(path), decode(path)[0])


def test_a_jpegs_key_is_that_of_its_bytes_under_any_name(tmp_path):
    for name in "a.jpg", "a.jfif":
        Image.fromarray(noise((8, 8))).save(tmp_path / name, "JPEG")
    assert image_key(tmp_path / "a.jpg") == image_key(tmp_path / "a.jfif")


def test_a_jpeg_cut_short_anywhere_is_refused(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(noise((32, 32))).save(path)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 8, 23):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"a\.jpg"):
            read_pixels(path)
