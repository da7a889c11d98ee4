"""Noisy pictures, half of them with a bright patch somewhere."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featurelab.classifiers import make_classifier


def planted(count=60, shape=(64, 64), seed=0, side=14):
    """Return images, labels and masks. The odd ones have the patch."""
    rng = np.random.default_rng(seed)
    images = rng.integers(70, 90, (count, *shape), dtype=np.uint8)
    masks = np.zeros(images.shape, dtype=bool)
    for mask in masks[1::2]:
        top, left = rng.integers(4, np.array(shape) - side - 4)
        mask[top : top + side, left : left + side] = True
    images[masks] = 255
    return images, np.where(masks.any(axis=(1, 2)), "patch", "clear"), masks


def reduced(extractor, name="cubic_svm"):
    steps = SelectKBest(k=8), StandardScaler(), PCA(4)
    return make_pipeline(extractor, *steps, make_classifier(name, scaling="shared"))


def assert_points_at(explanation, mask, slack=4):
    assert explanation.heat.shape == mask.shape
    assert explanation.heat.max() == 1
    distances = np.abs(np.argwhere(mask) - explanation.peak).max(axis=1)
    assert distances.min() <= slack
