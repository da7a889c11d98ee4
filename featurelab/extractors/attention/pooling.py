"""Attention pooling of one stage's stored maps, and its gradient.

The maps are never decoded. Their scales, and the standardisation, are folded into the few queries
and pooled vectors instead, so that the only large products are with the codes themselves.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from featurelab.extractors.attention.products import as_operand, over_channels, over_positions

_QUERY_START = 0.02

#: Some images' "mean", "step" and "codes" at one stage.
Records = np.ndarray | dict[str, np.ndarray]


class Trace(NamedTuple):
    """What pooling some images leaves for the gradient. `features` is its result."""

    codes: np.ndarray  # (images, channels, positions)
    gain: np.ndarray  # (images, 1, channels): from codes to standardised values
    weights: np.ndarray  # (images, queries, positions)
    pooled: np.ndarray  # (queries, images, channels)
    features: np.ndarray  # (images, queries * width)


@dataclass(eq=False)
class AttentionPool:
    """Queries that each take a softmax over the positions, and pool a projection of their own.

    Attributes
    ----------
    centre, scale : ndarray of shape (channels,)
        A position's standardised values are ``(values - centre) * scale``.
    queries : ndarray of shape (n_queries, channels)
    projections : ndarray of shape (n_queries, channels, width)
    """

    centre: np.ndarray
    scale: np.ndarray
    queries: np.ndarray
    projections: np.ndarray

    @classmethod
    def start(
        cls, sample: np.ndarray, n_queries: int, width: int, rng: np.random.Generator
    ) -> Self:
        """Standardise by the positions of some training records. It begins close to averaging."""
        squares = [np.square(codes, dtype=np.float32).mean(axis=1) for codes in sample["codes"]]
        within = np.mean(np.square(sample["step"], dtype=float) * squares, axis=0)
        centre = sample["mean"].mean(axis=0, dtype=float)
        deviation = np.sqrt(within + sample["mean"].var(axis=0, dtype=float))
        # A channel that is all but dead in training must not explode on the image that wakes it.
        floor = max(0.1 * np.median(deviation), 1e-3 * deviation.max()) or 1.0
        channels = len(centre)
        queries = rng.normal(0, _QUERY_START / np.sqrt(channels), (n_queries, channels))
        projections = rng.normal(0, 0.5 / np.sqrt(channels), (n_queries, channels, width))
        arrays = centre, 1 / np.maximum(deviation, floor), queries, projections
        return cls(*(array.astype(np.float32) for array in arrays))

    @property
    def n_features(self) -> int:
        """The number of features: `width` for each query."""
        return self.projections.shape[0] * self.projections.shape[2]

    def forward(self, records: Records) -> Trace:
        """Pool some images' records."""
        codes = as_operand(records["codes"], self.queries)
        gain = (records["step"] * self.scale)[:, None]
        # A map's mean adds the same to every position's score, which a softmax ignores.
        weights = over_channels(self.queries * gain, codes)
        weights -= weights.max(axis=2, keepdims=True)
        # The floor keeps subnormal numbers, which are very slow, out of the products.
        np.exp(np.maximum(weights, -40, out=weights), out=weights)
        weights /= weights.sum(axis=2, keepdims=True)
        mean = ((records["mean"] - self.centre) * self.scale)[:, None]
        pooled = (over_positions(weights, codes) * gain + mean).transpose(1, 0, 2)
        features = (pooled @ self.projections).transpose(1, 0, 2).reshape(len(codes), -1)
        return Trace(codes, gain, weights, pooled, features)

    def backward(self, trace: Trace, slopes: np.ndarray) -> list[np.ndarray]:
        """Return the gradients of `queries` and `projections`, given that of the features."""
        codes, gain, weights, pooled, _ = trace
        by_query = slopes.reshape(len(codes), len(self.queries), -1).transpose(1, 0, 2)
        of_pooled = (by_query @ self.projections.transpose(0, 2, 1)).transpose(1, 0, 2)
        of_scores = over_channels(of_pooled * gain, codes)
        of_scores -= (of_scores * weights).sum(axis=2, keepdims=True)
        of_scores *= weights
        of_queries = (over_positions(of_scores, codes) * gain).sum(axis=0)
        return [of_queries, pooled.transpose(0, 2, 1) @ by_query]
