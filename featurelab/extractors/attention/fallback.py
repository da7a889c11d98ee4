"""Plain averaging with a linear head, and telling whether it does better than attention."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import StandardScaler

from featurelab.base.groups.splits import GroupedFolds
from featurelab.extractors.attention.maps import StoredMaps
from featurelab.extractors.attention.training import Head
from featurelab.extractors.training.rows import Targets

#: From so many images on, attention is used unchecked. Below, the check costs less than one fit
#: on a few thousand.
PLENTY = 800
_FOLDS = 3
_READ_ROWS = 32


class InnerScores(NamedTuple):
    """The accuracy, or for a quantity R², of each pooling on the inner folds."""

    attention: float
    avg: float


def fit_averages(
    maps: StoredMaps, targets: Targets, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and bias of a linear layer on some rows' averaged features."""
    averages, truth, weights = _averages(maps, rows), targets.truth[rows], targets.weights[rows]
    scaler = StandardScaler().fit(averages)
    features = scaler.transform(averages)
    if targets.is_quantity:
        model = RidgeCV(np.logspace(-2, 1, 7) * features.shape[1]).fit(features, truth, weights)
    else:
        model = LogisticRegression(C=0.1, max_iter=1000).fit(features, truth.argmax(1), weights)
    slopes = np.atleast_2d(model.coef_).T / scaler.scale_[:, None]
    bias = model.intercept_ - scaler.mean_ @ slopes
    if truth.shape[1] == 2:  # One logit, shared out between the two classes.
        slopes, bias = slopes * [-0.5, 0.5], bias * [-0.5, 0.5]
    return slopes.astype(np.float32), bias.astype(np.float32)


def compare_poolings(
    maps: StoredMaps,
    targets: Targets,
    groups: np.ndarray,
    train: Callable[[np.ndarray], Head],
    seed: int,
) -> InnerScores | None:
    """Score both poolings on folds that keep groups whole. None means too few groups to tell."""
    if groups.max() + 1 < _FOLDS:
        return None
    truth, weights, codes = targets.truth, targets.weights, targets.codes
    tested, scores = [], []
    for rows, test in GroupedFolds(_FOLDS, seed).split(codes, codes, groups):
        lacks_a_class = not targets.is_quantity and not (weights[rows] @ truth[rows]).all()
        if lacks_a_class or not weights[rows].any():
            continue
        head, (slopes, bias) = train(rows), fit_averages(maps, targets, rows)
        attention = np.vstack([head.scores(maps.stages(part)) for part in _parts(test)])
        scores.append([attention, _averages(maps, test) @ slopes + bias])
        tested += test.tolist()
    if not weights[tested].any():
        return None
    merits = targets.merits(np.concatenate(scores, axis=1), np.array(tested))
    return InnerScores(*np.average(merits, axis=1, weights=weights[tested]).tolist())


def _averages(maps: StoredMaps, rows: np.ndarray) -> np.ndarray:
    chunks = [maps.extraction.unpack(maps.rows(part)) for part in _parts(rows)]
    return np.vstack(chunks, dtype=float)


def _parts(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_READ_ROWS, len(rows), _READ_ROWS))
