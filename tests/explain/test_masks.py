import numpy as np
import pytest

from featurelab import InputError
from featurelab.explain import heat_in_mask


def square(top, left, value=255):
    pixels = np.zeros((20, 30), np.uint8)
    pixels[top : top + 4, left : left + 4] = value
    return pixels


def test_the_blob_wins_only_in_the_centre():
    corner, centre = square(0, 0), square(8, 13)
    assert heat_in_mask(corner, corner) == pytest.approx((1, 0, 16 / 600))
    assert heat_in_mask(corner, centre) == pytest.approx((0, 1, 16 / 600))
    assert heat_in_mask(np.ones((20, 30)), corner) == pytest.approx([16 / 600] * 3)
    assert heat_in_mask(0 * corner, centre) is None
    assert heat_in_mask(corner, 0 * centre) is None
    with pytest.raises(InputError, match=r"\(30, 20\)"):
        heat_in_mask(corner, centre.T)
