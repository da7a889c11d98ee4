import json
from dataclasses import asdict

import numpy as np
import pytest

from featurelab import InputError
from featurelab.datasets import Preprocessing
from tests.datasets.scans import picture


def test_aspect_is_kept_and_the_right_size_is_untouched():
    wide = Preprocessing(32).apply(np.full((50, 100), 9, np.uint8))
    assert wide.shape == (32, 32, 3) and (wide[8:24] == 9).all() and wide.sum() == 9 * 16 * 32 * 3
    colour = np.dstack([picture(seed) for seed in range(3)])
    np.testing.assert_array_equal(Preprocessing(64).apply(colour), colour)


def test_crop_finds_the_head_past_noise_and_text():
    canvas = np.random.default_rng(0).integers(0, 20, (200, 260), dtype=np.uint8)
    canvas[100:164, 30:94] = np.maximum(picture(0), 10)
    canvas[5:9, 200:240] = 255
    head = Preprocessing(48, crop=True).apply(canvas)[..., 0] > 40
    assert head.mean() == pytest.approx(np.pi / 4, abs=0.08)  # A disc that fills its square.


@pytest.mark.parametrize("method", ["tv", "nlm", "tv+nlm"])
def test_denoising_comes_closer_to_the_clean_picture(method):
    clean = picture(0, 128)
    noisy = (clean + np.random.default_rng(0).normal(0, 12, clean.shape)).clip(0, 255)
    result = Preprocessing(128, denoise=method).apply(noisy.astype(np.uint8))[..., 0]
    assert np.std(result - clean.astype(float)) < 0.8 * np.std(noisy - clean)


def test_normalising_undoes_a_change_of_brightness():
    step = Preprocessing(64, normalize=True)
    np.testing.assert_allclose(step.apply(picture(0) // 2 + 20), step.apply(picture(0)), atol=3)


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (40, 30, 3)])
def test_every_option_takes_a_flat_or_thin_picture(shape):
    step = Preprocessing(np.int64(16), crop=True, denoise="tv+nlm", normalize=True)
    assert Preprocessing(**json.loads(json.dumps(asdict(step)))) == step
    assert not step.apply(np.zeros(shape, np.uint8)).any()


@pytest.mark.parametrize("options", [{"size": 0}, {"size": 2.5}, {"denoise": "median"}])
def test_bad_options(options):
    with pytest.raises(InputError):
        Preprocessing(**options)
