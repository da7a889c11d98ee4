"""Pictures that no model of scans should label: blank ones, noise and photographs."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from sklearn.datasets import load_sample_images

# Those that ship with scikit-image, so that nothing is downloaded.
_PHOTOGRAPHS = (
    "astronaut brick camera cat cell clock coffee coins grass gravel hubble_deep_field "
    "immunohistochemistry moon page retina rocket text"
)
_SIDE = 256


def strangers(seed: int = 0) -> dict[str, list[np.ndarray]]:
    """Return uint8 pictures of each kind."""
    rng = np.random.default_rng(seed)
    return {"blank": _blank(rng), "noise": _noise(rng), "photographs": _photographs(rng)}


def _blank(rng):
    """Flat greys and colours, and dark frames with a little sensor noise."""
    greys = [np.full((_SIDE, _SIDE), level, np.uint8) for level in range(0, 256, 17)]
    colours = [np.tile(rng.integers(0, 256, 3, np.uint8), (200, _SIDE, 1)) for _ in range(8)]
    return [
        *greys,
        *colours,
        *(rng.integers(0, top, (_SIDE, _SIDE), np.uint8) for top in (2, 4, 8)),
    ]


def _noise(rng):
    """White to cloudy, dark to bright, grey and coloured."""
    pictures = []
    for blur in 0, 1, 3, 8:
        for channels in (), (3,):
            for mean, deviation in (20, 15), (60, 50), (128, 20), (128, 70), (200, 40):
                field = gaussian_filter(
                    rng.normal(size=(_SIDE, _SIDE, *channels)), blur, axes=(0, 1)
                )
                pictures.append((mean + deviation * field / field.std()).clip(0, 255).astype("u1"))
    return pictures


def _photographs(rng):
    """Each whole and in two crops, as it is and in grey, since colour would give it away."""
    originals = [getattr(data, name)() for name in _PHOTOGRAPHS.split()]
    pictures = []
    for whole in [*originals, data.stereo_motorcycle()[0], *load_sample_images().images]:
        side = min(whole.shape[:2]) * 2 // 3
        corners = rng.integers(0, np.subtract(whole.shape[:2], side), (2, 2))
        for view in [
            whole,
            *(whole[top : top + side, left : left + side] for top, left in corners),
        ]:
            pictures.append(np.ascontiguousarray(view))
            if view.ndim == 3:
                pictures.append(np.asarray(Image.fromarray(view).convert("L")))
    return pictures
