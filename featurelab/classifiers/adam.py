"""Training a ReLU network with Adam, step for step as scikit-learn's `MLPClassifier` does.

On small tables that class spends five sixths of its time outside the arithmetic.
"""

from collections.abc import Iterator
from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from featurelab.base.dense import Layers
from featurelab.base.jit import kernel

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-8
_SUREST = np.finfo(np.float32).eps


class AdamNetwork:
    """Layers of these `sizes`, from input to output. One output means two classes.

    Every layer is a view of one array, so a step updates them all at once.
    """

    def __init__(self, sizes: list[int], rng: np.random.RandomState) -> None:
        self._shapes, self._rng = list(pairwise(sizes)), rng
        self._values = np.concatenate(
            [rng.uniform(-1, 1, (m + 1) * n) * np.sqrt(6 / (m + n)) for m, n in self._shapes],
            dtype=np.float32,
        )
        self._gradient, self._penalised = np.zeros((2, len(self._values)), np.float32)
        for matrix, _ in self._views(self._penalised):
            matrix[:] = 1
        self.layers, self._slopes = self._views(self._values), self._views(self._gradient)

    def _views(self, values: NDArray) -> Layers:
        parts = np.split(values, np.cumsum([(m + 1) * n for m, n in self._shapes[:-1]], dtype=int))
        shaped = zip(parts, self._shapes, strict=True)
        return [(part[:-n].reshape(m, n), part[-n:]) for part, (m, n) in shaped]

    def epochs(
        self, X: NDArray, codes: NDArray, weights: NDArray, batch: int, rate: float, alpha: float
    ) -> Iterator[float]:
        """Train for as long as the caller asks, and yield each epoch's loss."""
        mean, square = np.zeros((2, len(self._values)), np.float32)
        order, steps = np.arange(len(X)), count(1)
        while True:
            order, loss = order[self._rng.permutation(len(X))], 0.0
            for start, step in zip(range(0, len(X), batch), steps, strict=False):
                rows = order[start : start + batch]
                shares = weights[rows]
                total = max(float(shares.sum()), 1e-30)
                misfit = self._descend(X[rows], codes[rows], shares / total)
                stride = rate * (1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step)
                arrays = self._values, self._gradient, self._penalised, mean, square
                penalty = _step(*arrays, np.float32(alpha / total), np.float32(stride))
                loss += len(rows) * (misfit + penalty)
            yield loss / len(X)

    def _descend(self, x: NDArray, codes: NDArray, shares: NDArray) -> float:
        """Return a batch's loss without the penalty, and leave its gradient in place."""
        inputs = [x]
        for matrix, bias in self.layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ matrix + bias, 0))
        errors, chances = _errors(inputs[-1] @ self.layers[-1][0] + self.layers[-1][1], codes)
        errors *= shares[:, None]
        for (matrix, _), (matrix_slope, bias_slope) in zip(
            self.layers[::-1], self._slopes[::-1], strict=True
        ):
            x = inputs.pop()
            np.matmul(x.T, errors, out=matrix_slope)
            errors.sum(axis=0, out=bias_slope)
            if inputs:
                errors = errors @ matrix.T * (x > 0)
        return -float(np.log(np.maximum(chances, _SUREST)) @ shares)


@kernel
def _step(
    values: NDArray,
    gradient: NDArray,
    penalised: NDArray,
    mean: NDArray,
    square: NDArray,
    alpha: np.float32,
    stride: np.float32,
) -> float:
    """Move the values in one pass, and return the penalty from before the move."""
    squares = np.float32(0)
    for i in range(len(values)):
        weight = values[i] * penalised[i]
        squares += weight * weight
        slope = gradient[i] + alpha * weight
        mean[i] += np.float32(1 - _MOMENTUM) * (slope - mean[i])
        square[i] += np.float32(1 - _MEMORY) * (slope * slope - square[i])
        values[i] -= stride * mean[i] / (np.sqrt(square[i]) + np.float32(_EPSILON))
    return float(alpha / 2 * squares)


def _errors(scores: NDArray, codes: NDArray) -> tuple[NDArray, NDArray]:
    """Return the probabilities less the truth, and each row's probability of its own class."""
    if scores.shape[1] == 1:
        errors = expit(scores) - codes[:, None].astype(np.float32)
        return errors, 1 - np.abs(errors[:, 0])
    errors = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    places = np.arange(len(codes)), codes
    chances = errors[places]
    errors[places] -= 1
    return errors, chances
