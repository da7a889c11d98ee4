"""From a grid over a network's input back to the image that the user gave."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from featurelab.datasets.scans.preprocessing import Preprocessing, head_box


def place(grid: NDArray, pixels: NDArray, preprocessing: Preprocessing) -> NDArray[np.float32]:
    """Lay `grid` over the image, undoing padding, resizing and cropping.

    What the network never saw gets the lowest value.
    """
    seen = head_box(pixels) if preprocessing.crop else np.s_[:, :]
    height, width = pixels[seen].shape[:2]

    white = Preprocessing(preprocessing.size).apply(np.full((height, width), 255, np.uint8))
    unpadded = np.array(Image.fromarray(white).getbbox()) / preprocessing.size
    cells = Image.fromarray(grid.astype(np.float32))
    box = tuple(unpadded * (2 * cells.size))

    enlarged = np.asarray(cells.resize((width, height), Image.Resampling.BILINEAR, box))
    placed = np.full(pixels.shape[:2], enlarged.min())
    placed[seen] = enlarged
    return placed
