"""Tables whose useful columns are known: the first ones."""

import numpy as np


def shifted(n_rows=200, n_columns=60, n_useful=4, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % n_classes
    for column in range(n_useful):
        X[:, column] += 1.5 * (y == column % n_classes)
    return X, y


def parity(n_rows=600, n_columns=30, seed=0):
    """The first two columns tell the class together, and nothing alone."""
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return X, (X[:, 0] * X[:, 1] > 0).astype(int)


def kept(selector):
    return set(selector.get_support(indices=True))
