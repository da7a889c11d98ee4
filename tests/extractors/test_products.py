import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from featurelab.extractors.attention.products import as_operand, over_channels, over_positions


@given(st.sampled_from([1, 4, 6, 8]), st.sampled_from([3, 4, 12]), st.integers(1, 70))
def test_the_products_equal_plain_ones(queries, channels, positions):
    rng = np.random.default_rng(positions)
    codes = rng.integers(-127, 128, (6, channels, positions), np.int8)[::2]
    by_channel, by_position = (rng.random((3, queries, n), "f4") for n in (channels, positions))
    operand = as_operand(codes, by_channel[0])
    assert (operand.dtype == np.int8) == (queries % 4 == channels % 4 == 0)
    np.testing.assert_allclose(over_channels(by_channel, operand), by_channel @ codes, atol=1e-2)
    expected = by_position @ codes.swapaxes(1, 2)
    np.testing.assert_allclose(over_positions(by_position, operand), expected, atol=1e-2)
