import numpy as np
import pytest
from PIL import Image

from featurelab import InputError
from featurelab.datasets import find_images
from featurelab.datasets.scans.pixels import read_pixels
from featurelab.explain import heat_in_mask
from featurelab.explain.masks import Masks


def square(top, left, value=255):
    pixels = np.zeros((20, 30), np.uint8)
    pixels[top : top + 4, left : left + 4] = value
    return pixels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def mask_of(path, folder=None, **options):
    image = find_images(path, **options).images[0]
    return Masks(folder).find(image, read_pixels(image).shape)


def test_the_blob_wins_only_in_the_centre():
    corner, centre = square(0, 0), square(8, 13)
    assert heat_in_mask(corner, corner) == pytest.approx((1, 0, 16 / 600))
    assert heat_in_mask(corner, centre) == pytest.approx((0, 1, 16 / 600))
    assert heat_in_mask(np.ones((20, 30)), corner) == pytest.approx([16 / 600] * 3)
    assert heat_in_mask(0 * corner, centre) is None
    assert heat_in_mask(corner, 0 * centre) is None
    with pytest.raises(InputError, match=r"\(30, 20\)"):
        heat_in_mask(corner, centre.T)


@pytest.mark.parametrize(("name", "value"), [("a_mask.png", 1), ("a-seg.jpg", 255)])
def test_a_mask_beside_the_scan(name, value, tmp_path):
    save(tmp_path / name, square(3, 5, value))
    np.testing.assert_array_equal(mask_of(save(tmp_path / "a.png", square(0, 0))), square(3, 5, 1))
    assert mask_of(save(tmp_path / "b.png", square(0, 0))) is None


def test_a_folder_of_masks(tmp_path):
    for shift, name in enumerate("xy"):
        save(tmp_path / "drawn" / name / "1.png", square(shift, 0))
    scans = {name: save(tmp_path / "scans" / name / "1.jpg", square(9, 9)) for name in "yz"}
    np.testing.assert_array_equal(mask_of(scans["y"], tmp_path / "drawn"), square(1, 0, 1))
    with pytest.raises(InputError, match="both fit"):
        mask_of(scans["z"], tmp_path / "drawn")
    with pytest.raises(InputError, match="gone does not exist"):
        mask_of(scans["z"], tmp_path / "gone")
    save(tmp_path / "drawn" / "y" / "1.png", square(0, 0).T)
    with pytest.raises(InputError, match="resample"):
        mask_of(scans["y"], tmp_path / "drawn")


def test_public_masks_lie_on_their_tumours(shared):
    mats, case = shared / "data/formats/mat", shared / "data/brats/Brats18_2013_11_1"
    meningioma = mats / "1.mat"
    for path, options in (meningioma, {}), (next(case.glob("*t2*")), {"slices": "75"}):
        pixels, mask = read_pixels(find_images(path, **options).images[0]), mask_of(path, **options)
        assert pixels[mask].mean() > 1.2 * max(
            pixels[np.fliplr(mask)].mean(), pixels[mask.T].mean()
        )
    jpeg = next((shared / "data/figshare").glob("*/1.jpg"))
    np.testing.assert_array_equal(mask_of(jpeg, mats), mask_of(meningioma))
