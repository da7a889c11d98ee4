"""The one path from pixels to a network's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from PIL import Image

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.datasets.scans.intensity import find_window, to_uint8

_DENOISERS = ("tv", "nlm", "tv+nlm")
_MAX_SIZE = 4096
# Loading the quicker resize takes as long as it saves on this many values.
_FEW_VALUES = 500 * 512**2
_resized_values = 0


@dataclass(frozen=True)
class Preprocessing:
    """What is done to every image, in training and in prediction alike.

    Parameters
    ----------
    size : int, default=224
        The side of the result. Images are padded with black to keep their aspect.
    crop : bool, default=False
        Crop to the head, the largest bright region.
    denoise : {None, "tv", "nlm", "tv+nlm"}, default=None
        Total-variation denoising, non-local means, or one after the other.
    normalize : bool, default=False
        Stretch each image's intensities over the whole range.
    """

    size: int = 224
    crop: bool = False
    denoise: str | None = None
    normalize: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.size, Integral) or not 1 <= self.size <= _MAX_SIZE:
            raise InputError(f"size is {self.size!r}; give a whole number from 1 to {_MAX_SIZE}.")
        if self.denoise is not None:
            check_choice("denoise option", self.denoise, _DENOISERS)
        object.__setattr__(self, "size", int(self.size))  # JSON can't hold NumPy's integers.

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Turn uint8 (height, width) or (height, width, 3) into uint8 (size, size, 3)."""
        return as_colour(self.square(pixels))

    def square(self, pixels: np.ndarray) -> np.ndarray:
        """Do the same, but leave a grey picture with one channel."""
        if self.crop:
            pixels = pixels[head_box(pixels)]
        height, width = self.fitted(pixels.shape)
        if (height, width) != pixels.shape[:2]:
            pixels = _resize(pixels, height, width)
        # After the resize, so that the cost and the effect don't depend on the scanner's matrix.
        if self.denoise:
            pixels = _denoise(pixels, self.denoise)
        if self.normalize:
            pixels = to_uint8(pixels, find_window(pixels))
        return self.padded(pixels.reshape(height, width, -1))

    @property
    def only_resizes(self) -> bool:
        """Whether there is nothing to do but resize and pad."""
        return not (self.crop or self.denoise or self.normalize)

    def fitted(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return the height and width that an image of this shape is resized to."""
        scale = self.size / max(shape[:2])
        return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))

    def padded(self, pixels: np.ndarray) -> np.ndarray:
        """Put resized pixels, with their channels last, in the middle of a black square."""
        height, width = pixels.shape[:2]
        if height == width:
            return pixels
        square = np.zeros((self.size, self.size, pixels.shape[2]), dtype=np.uint8)
        top, left = (self.size - height) // 2, (self.size - width) // 2
        square[top : top + height, left : left + width] = pixels
        return square


def as_colour(squares: np.ndarray) -> np.ndarray:
    """Return a copy with three channels on the last axis, which has one or three."""
    if squares.shape[-1] == 3:
        return squares.copy()
    return np.stack([squares[..., 0]] * 3, axis=-1)  # Several times faster than broadcasting.


def stack_squares(squares: Sequence[np.ndarray]) -> np.ndarray:
    """Stack what `Preprocessing.square` gave, in grey if all of it is grey."""
    if len({square.shape for square in squares}) > 1:
        squares = [as_colour(square) for square in squares]
    return np.stack(squares)


def _resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    global _resized_values
    _resized_values += pixels.size
    # From version 13 on, Pillow goes down the columns first where they shrink this much more.
    tall = pixels.shape[0] - height > max(0, 2 * (pixels.shape[1] - width))
    if tall or _resized_values < _FEW_VALUES:
        return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))
    from featurelab.datasets.scans.resizing import resize

    return resize(pixels, height, width)


def head_box(pixels: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns that the head covers."""
    from scipy import ndimage

    grey = pixels if pixels.ndim == 2 else pixels.max(axis=2)
    # Smoothing merges scalp and brain into one region, and fades burnt-in text and noise.
    smooth = ndimage.uniform_filter(grey, max(1, min(grey.shape) // 50))
    low, high = find_window(smooth)
    regions, n_regions = ndimage.label(smooth > low + 0.15 * (high - low))
    if not n_regions:
        return slice(None), slice(None)
    # By extent, not area: a thin scalp that stands apart from the brain still outlines the head.
    return max(ndimage.find_objects(regions), key=lambda box: grey[box].size)


def _denoise(pixels: np.ndarray, method: str) -> np.ndarray:
    from skimage import restoration

    values = pixels.astype(np.float32) / 255
    axis = None if pixels.ndim == 2 else -1
    if "tv" in method:
        values = restoration.denoise_tv_chambolle(values, weight=0.05, channel_axis=axis)
    if "nlm" in method:
        values = restoration.denoise_nl_means(
            values, patch_size=5, patch_distance=5, h=0.04, channel_axis=axis
        )
    return to_uint8(values.reshape(pixels.shape), (0.0, 1.0))
