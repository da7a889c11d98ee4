"""Running a stack of dense layers: a classifier of the bank, or a trained network's head."""

import numpy as np
from scipy.special import softmax

Layers = list[tuple[np.ndarray, np.ndarray]]


def dense_scores(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Apply each (weights, bias), with a ReLU between each two."""
    *hidden, (last, last_bias) = layers
    for weights, bias in hidden:
        x = np.maximum(x @ weights + bias, 0)
    return (x @ last + last_bias).astype(np.float64)


def dense_probabilities(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Return the softmax of `dense_scores`."""
    return softmax(dense_scores(layers, x), axis=1)
