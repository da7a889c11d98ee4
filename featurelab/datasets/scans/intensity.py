"""Intensities of any depth as 8-bit pixels."""

import numpy as np

from featurelab.datasets.scans.references import Window

_PERCENTILES = (0.1, 99.9)
_MAX_SAMPLE = 20_000_000


def find_window(values: np.ndarray) -> Window:
    """Return the intensities that should become black and white."""
    values = values.ravel(order="K")[:: values.size // _MAX_SAMPLE | 1]
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if not values.size:
        return 0.0, 0.0
    low, high = np.percentile(values, _PERCENTILES, method="inverted_cdf")
    if low == high:  # The content is a speck that the percentiles miss.
        low, high = values.min(), values.max()
    return float(low), float(high)


def to_uint8(values: np.ndarray, window: Window | None = None) -> np.ndarray:
    """Leave 8-bit pixels as they are, and stretch others over `window` or their percentiles."""
    if values.dtype == np.uint8 and window is None:
        return values
    scaled = values.astype(np.float32)
    low, high = window or find_window(scaled)
    scaled -= low
    scaled *= 255 / (high - low or 1)
    return np.rint(np.nan_to_num(scaled, copy=False).clip(0, 255)).astype(np.uint8)
