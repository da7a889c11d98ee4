"""Attention on several networks as one classifier, by the mean of their heads' scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from featurelab.base.dense import Layers, dense_probabilities
from featurelab.selectors import SerialFusion


class FusedHeads(ClassifierMixin, SerialFusion):
    """A fusion of `AttentionExtractor`s that also predicts.

    Each head fits its training images all but perfectly, so a classifier that is fitted after
    them can't tell which to trust, and does worse than weighing them alike.
    """

    @property
    def classes_(self) -> NDArray:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.transformer_list[0][1].classes_

    @property
    def head_(self) -> Layers:
        """The one linear layer from `transform`'s features to the mean of the heads' logits."""
        weights, biases = zip(*(part.head_[0] for _, part in self.transformer_list), strict=True)
        return [(np.vstack(weights) / len(weights), np.mean(biases, axis=0))]

    def predict_proba(self, X: Any) -> NDArray:
        """Return, for each image of `X`, the probability of each of `classes_`."""
        return dense_probabilities(self.head_, np.asarray(self.transform(X)))

    def predict(self, X: Any) -> NDArray:
        """Return, for each image of `X`, the likeliest class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on held-out images. Training images are refused."""
        self.transformer_list[0][1].check_held_out(X)
        return super().score(X, y, sample_weight)
