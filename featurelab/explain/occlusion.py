"""Occlusion, which needs only a model's answers."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from featurelab.export.predictor import Predictor

_CELLS = 12
_WINDOW_CELLS = 3
_NOISE = 1e-6  # A smaller change, for its size, is float32's rounding.


def occlusion_map(predictor: Predictor, pixels: NDArray, code: int) -> NDArray[np.float32]:
    """Return, for each pixel, the mean fall in a probability or quantity when it is covered.

    A window is filled with the median of its surroundings, which erases what is in it and leaves
    an empty background as it was. A fixed grey would be a new object there.
    """
    before = _outputs(predictor, [pixels])[0, code]
    noise = _NOISE * max(1, abs(before))
    falls, counts = np.zeros((2, _CELLS, _CELLS), np.float32)
    rows, columns = map(_windows, pixels.shape[:2])
    for top, down in enumerate(rows):
        covered = [_cover(pixels, down, across) for across in columns]
        for left, after in enumerate(_outputs(predictor, covered)[:, code]):
            cells = np.s_[top : top + _WINDOW_CELLS, left : left + _WINDOW_CELLS]
            falls[cells] += before - after if abs(before - after) > noise else 0
            counts[cells] += 1
    grid = Image.fromarray(falls / counts)
    return np.asarray(grid.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR))


def _outputs(predictor: Predictor, images: list[NDArray]) -> NDArray:
    """Return the probabilities or quantities, even where covering makes an image unfamiliar."""
    answers = predictor.answer(images)
    return answers.predictions[:, None] if answers.probabilities is None else answers.probabilities


def _windows(length: int) -> list[slice]:
    edges = np.linspace(0, length, _CELLS + 1)
    spans = zip(edges[:-_WINDOW_CELLS], edges[_WINDOW_CELLS:], strict=True)
    return [slice(int(start), int(np.ceil(stop))) for start, stop in spans]


def _cover(pixels: NDArray, rows: slice, columns: slice) -> NDArray:
    covered = pixels.copy()
    covered[rows, columns] = np.median(pixels[_widen(rows), _widen(columns)], axis=(0, 1))
    return covered


def _widen(span: slice) -> slice:
    margin = (span.stop - span.start) // 2
    return slice(max(0, span.start - margin), span.stop + margin)
