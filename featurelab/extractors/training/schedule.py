"""The loss, the optimiser, and the learning rate of each step."""

import math
from dataclasses import dataclass
from typing import Any

from featurelab.base.checks import check_choice, check_count, check_number, require
from featurelab.extractors.quiet import import_keras

OPTIMIZERS = ("adam", "adamw", "sgd", "rmsprop", "adagrad")
LOSSES = ("cross_entropy", "hinge", "squared_error")
SCHEDULES = ("one_cycle", "constant", "plateau")

_WARM_UP = 1 / 6
_PLATEAU_FACTOR = 0.2


@dataclass(frozen=True)
class Schedule:
    """`FineTunedCNN`'s parameters of these names."""

    epochs: int
    head_epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    momentum: float
    schedule: str
    plateau_patience: int
    patience: int | None
    loss: str
    label_smoothing: float

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "plateau_patience"):
            check_count(name, getattr(self, name), 1)
        check_count("head_epochs", self.head_epochs, 0)
        if self.patience is not None:
            check_count("patience", self.patience, 1)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("loss", self.loss, LOSSES)
        check_number("learning_rate", self.learning_rate, 0, math.inf)
        require("learning_rate", self.learning_rate, self.learning_rate, "a number above 0")
        check_number("momentum", self.momentum, 0, 1)
        check_number("label_smoothing", self.label_smoothing, 0, 0.5)

    @property
    def needs_validation(self) -> bool:
        """Whether the validation loss decides anything."""
        return self.patience is not None or self.schedule == "plateau"

    def make_optimizer(self) -> Any:
        """Return a fresh Keras optimiser."""
        options = {"momentum": float(self.momentum)} if self.optimizer == "sgd" else {}
        return import_keras().optimizers.get({"class_name": self.optimizer, "config": options})

    def loss_of(self, truth: Any, logits: Any) -> Any:
        """Return each row's loss, given its one-hot class or its quantity."""
        keras = import_keras()
        if logits.shape[-1] == 1:
            return keras.losses.mean_squared_error(truth, logits)
        if self.loss == "hinge":
            return keras.losses.categorical_hinge(truth, logits)
        if self.loss == "squared_error":
            return keras.losses.mean_squared_error(truth, keras.ops.softmax(logits))
        return keras.losses.categorical_crossentropy(truth, logits, True, self.label_smoothing)

    def rate(self, progress: float, losses: list[float]) -> float:
        """Return the rate at `progress` (0 to 1) through a phase, after its validation `losses`."""
        if self.schedule == "plateau":
            cuts = sum(w > 0 and w % self.plateau_patience == 0 for w in _waits(losses))
            return self.learning_rate * _PLATEAU_FACTOR**cuts
        if self.schedule == "constant":
            return self.learning_rate
        return self.learning_rate * one_cycle(progress)

    def stops(self, losses: list[float]) -> bool:
        """Tell whether a phase ends early, after these validation losses."""
        return self.patience in _waits(losses)


def one_cycle(progress: float) -> float:
    """Return the share of the highest rate: it rises, then falls to zero as `progress` nears 1."""
    if progress < _WARM_UP:
        return progress / _WARM_UP
    return math.cos(math.pi / 2 * (progress - _WARM_UP) / (1 - _WARM_UP)) ** 2


def _waits(losses: list[float]) -> list[int]:
    """Count, after each epoch, the epochs since the lowest loss so far."""
    return [end - losses.index(min(losses[: end + 1])) for end in range(len(losses))]
