"""The device's pixels against the host's, which are Pillow's."""

import numpy as np
import pytest

from featurelab.datasets import Preprocessing, read_pixels
from featurelab.datasets.scans.intensity import to_uint8
from featurelab.datasets.scans.raw import RawImage, read_raw
from featurelab.extractors.runtimes import device_pixels
from tests.datasets.scans import picture, save

STEPS = [Preprocessing(24), Preprocessing(70)]


def slices(count, shape=(30, 30), dtype="<i2", window=(10.0, 900.0)):
    values = np.random.default_rng(0).uniform(0, 1000, (count, *shape)).astype(dtype)
    return [RawImage(plane, shape, window) for plane in values]


@pytest.mark.parametrize("shape", [(70, 70), (41, 57), (90, 33), (20, 20, 3)])
@pytest.mark.parametrize("dtype", ["<i2", ">u2", "f4"])
def test_slices_are_scaled_and_resized_as_on_the_host(on_device, shape, dtype):
    images = slices(16, shape, dtype)
    if dtype == "f4":
        images[0].content[:5] = np.nan  # A DICOM file's padding.
    for image, squares in zip(images, on_device.squares(images, STEPS), strict=True):
        for steps in STEPS:
            expected = steps.square(to_uint8(image.content, image.window))
            gaps = np.abs(squares[steps].astype(int) - expected)
            # Pillow 13 resizes a tall picture's columns first, and so clips at another step.
            assert gaps.mean() < 0.5 if shape[0] > 2 * shape[1] else gaps.max() <= 1
            assert squares[steps].shape == expected.shape


@pytest.mark.parametrize("colour", [False, True])
def test_jpegs_are_decoded_as_on_the_host(on_device, tmp_path, colour):
    pictures = [picture(seed)[:50] for seed in range(18)]
    if colour:
        pictures = [np.dstack([grey, grey // 2, 255 - grey]) for grey in pictures]
    files = [save(tmp_path / f"{n}.jpg", pixels) for n, pixels in enumerate(pictures)]
    for file, squares in zip(files, on_device.squares([*map(read_raw, files)], STEPS), strict=True):
        expected = STEPS[0].square(read_pixels(file))
        assert np.abs(squares[STEPS[0]].astype(int) - expected).mean() < 0.5


def test_only_images_with_enough_of_their_kind_go(on_device, monkeypatch):
    monkeypatch.setattr(device_pixels, "_MOST_VALUES", 16 * 30**2)
    many, other_window, large = slices(20), slices(3, window=(0.0, 50.0)), slices(16, (31, 31))
    images = [*other_window, *many, *large]
    made = on_device.squares(images, STEPS)
    assert [each is not None for each in made] == [False] * 3 + [True] * 20 + [False] * 16
    last = STEPS[0].square(to_uint8(many[-1].content, many[-1].window))
    assert np.abs(made[22][STEPS[0]].astype(int) - last).max() <= 1


def test_what_the_device_fails_at_is_left_to_the_host(on_device, monkeypatch, tmp_path):
    good = read_raw(save(tmp_path / "a.jpg", picture(0)))
    assert on_device.squares([good] * 16 + [good._replace(content=b"none")], STEPS) == [None] * 17

    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr(on_device, "_resize", exhaust)
    assert on_device.squares(slices(16), STEPS) == [None] * 16


def test_a_device_is_used_only_for_what_it_gets_right(on_device, monkeypatch):
    def tried():
        return device_pixels._device_pixels.__wrapped__(0)

    def negate(channels):
        def negated(self, images):
            decoded = [np.asarray(each.cpu()) for each in decode(self, images)]
            return [255 - each if each.shape[2] in channels else each for each in decoded]

        monkeypatch.setattr(device_pixels.DevicePixels, "_decode", negated)
        return tried().decodes, tried().decodes_colour

    decode = device_pixels.DevicePixels._decode
    assert [negate(channels) for channels in ([], [3], [1])] == [
        (True, True),
        (True, False),
        (False, False),
    ]
    monkeypatch.setattr(device_pixels, "open_decoder", lambda: 1 / 0)
    assert not tried().decodes
    monkeypatch.setattr(device_pixels, "_rounded", lambda levels: levels / 2)
    assert tried() is None
