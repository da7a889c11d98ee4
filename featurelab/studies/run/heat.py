"""A model's heat maps on held-out images: pictures of a few, and how often they hit the lesion."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageOps

from featurelab.datasets.scans.imageset import ImageSet
from featurelab.evaluation.folds import HeldOut
from featurelab.explain import Explanation, draw_overlay, explain_images
from featurelab.explain.stored import reads_stored_maps

N_EXAMPLES = 6
_PICTURE = (144, 144)
# The most images of a fold whose maps are checked, from stored maps and through the network.
_MOST_STORED, _MOST_COMPUTED = 200, 16


@dataclass(frozen=True, eq=False)
class HeatMaps:
    """Pictured images by their row, each with the model's answer and the kind of its map.

    `hits` has a row for each image whose mask was checked: whether the hottest point is inside
    it, and whether the centre is.
    """

    rows: NDArray
    predictions: NDArray
    confidence: NDArray
    methods: NDArray
    pictures: NDArray
    hits: NDArray


def study_heat(
    model: Any, data: ImageSet, rows: NDArray, answers: HeldOut, n_right: int
) -> HeatMaps | None:
    """Picture the most confident mistakes and `n_right` right answers, and check maps on masks."""
    if answers.probabilities is None or not len(rows):
        return None
    confidence, said = answers.probabilities.max(axis=1), answers.predictions
    ranked = np.argsort(-confidence, kind="stable")
    right = (said == data.target[rows])[ranked]
    mistakes, successes = (_first_of_each(data.groups[rows], ranked[r]) for r in (~right, right))
    shown = np.r_[mistakes[:N_EXAMPLES], take_turns(said, successes)[:n_right]]
    lesions = _lesions(data, rows)
    masks = dict(islice(lesions, _MOST_COMPUTED))
    if len(masks) == _MOST_COMPUTED and reads_stored_maps(model):
        masks.update(islice(lesions, _MOST_STORED - _MOST_COMPUTED))
    # A lesion is evidence for its own class, whatever the model answered.
    checked = [row for row in sorted(masks) if data.target[row] in model.classes_]
    labels = [*said[shown], *data.target[checked]]
    maps = explain_images(model, data.images[[*rows[shown], *checked]], labels)
    pictured = [(next(maps), data.mask(row)) for row in rows[shown]]
    hits = [_hits(each, masks[row]) for row, each in zip(checked, maps, strict=True)]
    return HeatMaps(
        rows[shown],
        said[shown],
        confidence[shown],
        np.array(["flat" if each.flat else each.method for each, _ in pictured]),
        np.array([_picture(*pair) for pair in pictured]),
        np.reshape(hits, (-1, 2)),
    )


def take_turns(labels: NDArray, ranked: NDArray) -> NDArray:
    """Reorder ranked rows so that each label's best comes before any label's second."""
    turns = pd.Series(ranked).groupby(labels[ranked]).cumcount()
    return ranked[np.argsort(turns.to_numpy(), kind="stable")]


def _first_of_each(groups: NDArray, ranked: NDArray) -> NDArray:
    return ranked[np.sort(np.unique(groups[ranked], return_index=True)[1])]


def _lesions(data: ImageSet, rows: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Yield the rows that show a lesion with their masks, in a random order."""
    masks = ((row, data.mask(row)) for row in np.random.default_rng(0).permutation(rows))
    return ((row, mask) for row, mask in masks if mask is not None and mask.any())


def _hits(explanation: Explanation, mask: NDArray) -> tuple[bool, bool]:
    centre = mask[len(mask) // 2, mask.shape[1] // 2]
    return explanation.peak is not None and mask[explanation.peak], centre


def _picture(explanation: Explanation, mask: NDArray | None) -> NDArray:
    """Put a small copy of the scan above its heat map."""
    sides = Image.fromarray(explanation.pixels).convert("RGB"), draw_overlay(explanation, mask)
    return np.vstack([np.asarray(ImageOps.pad(side, _PICTURE)) for side in sides])
