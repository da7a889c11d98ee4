"""The dense layers on top of the pooled features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from featurelab.base.checks import check_count, check_number, require
from featurelab.base.dense import Layers
from featurelab.extractors.quiet import import_keras


@dataclass
class Head:
    """`FineTunedCNN`'s parameters of these names."""

    dense: Any
    dropout: Any
    batch_norm: Any

    def __post_init__(self) -> None:
        dense = np.ravel(self.dense).tolist()
        places = max(1, len(dense))
        dropout = np.ravel(self.dropout).tolist() * (1 if np.ndim(self.dropout) else places)
        batch_norm = np.ravel(self.batch_norm).tolist()
        for units in dense:
            check_count("dense", units, 1)
        require("dropout", self.dropout, len(dropout) == places, f"one rate, or {places}")
        for rate in dropout:
            check_number("dropout", rate, 0, 0.99)
        valid = set(batch_norm) <= set(range(len(dense) + 1))
        require("batch_norm", self.batch_norm, valid, f"a list of places from 0 to {len(dense)}")
        self.dense, self.dropout, self.batch_norm = dense, dropout, batch_norm

    def build(self, width: int, n_scores: int, rng: np.random.Generator) -> Any:
        """Return a Keras model from features to logits."""
        keras = import_keras()
        layers, rates = [], [0, *self.dropout] if self.dense else self.dropout
        for place, (units, rate) in enumerate(zip([0, *self.dense], rates, strict=True)):
            if units:
                start = keras.initializers.GlorotUniform(int(rng.integers(2**31)))
                layers.append(keras.layers.Dense(units, "relu", kernel_initializer=start))
            if rate:
                # Without a seed, PyTorch would ignore the state that the trainer gives it.
                layers.append(keras.layers.Dropout(rate, seed=0))
            if place in self.batch_norm:
                # Keras's 0.99 would leave the statistics far from the data's after a short run.
                layers.append(keras.layers.BatchNormalization(momentum=0.9))
        # From zeros, the first steps send no noise back into pretrained weights.
        start = keras.initializers.GlorotUniform(int(rng.integers(2**31)))
        last = keras.layers.Dense(n_scores, kernel_initializer=start if self.dense else "zeros")
        return keras.Sequential([keras.Input((width,)), *layers, last])


def fold_head(model: Any) -> Layers:
    """Return each dense layer's weights and bias, with the normalisation before it folded in."""
    kinds = import_keras().layers
    layers, scale, shift = [], np.ones(1), np.zeros(1)
    for layer in model.layers:
        if isinstance(layer, kinds.BatchNormalization):
            gamma, beta, mean, variance = layer.get_weights()
            scale = gamma / np.sqrt(variance + layer.epsilon)
            shift = beta - mean * scale
        elif isinstance(layer, kinds.Dense):
            weights, bias = layer.get_weights()
            bias = bias + (shift[:, None] * weights).sum(axis=0)
            layers.append(((scale[:, None] * weights).astype(np.float32), bias.astype(np.float32)))
            scale, shift = np.ones(1), np.zeros(1)
    return layers
