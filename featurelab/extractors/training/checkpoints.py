"""The state of a run of training, on disk."""

from pathlib import Path
from typing import NamedTuple

from featurelab.base.cache.arrays import load_arrays, save_arrays


class Epoch(NamedTuple):
    """One row of the history, as `FineTunedCNN.history_` names it."""

    epoch: float
    head_only: float
    seconds: float
    learning_rate: float
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


class State:
    """Lists of arrays, read from a checkpoint. Where that is missing or damaged, all are empty.

    Attributes
    ----------
    history : one `Epoch` an epoch
    variables, optimizer : every variable of the model and of its optimiser, until the run ends
    best : the model's variables at the lowest validation loss
    tails, head : what the run leaves: the tails' weights, and each folded layer's weights and bias
    """

    _LISTS = ("history", "variables", "optimizer", "best", "tails", "head")

    def __init__(self, path: Path | None) -> None:
        self.path, saved = path, (path and load_arrays(path)) or {}
        self.history, self.variables, self.optimizer, self.best, self.tails, self.head = (
            [saved[name] for name in saved if name.startswith(kind)] for kind in self._LISTS
        )

    def save(self) -> None:
        """Replace the checkpoint as a whole."""
        if self.path:
            arrays = {f"{k}.{n}": a for k in self._LISTS for n, a in enumerate(getattr(self, k))}
            save_arrays(self.path, arrays)

    def validation_losses(self, head_only: bool) -> list[float]:
        """Return the validation loss after each epoch of one phase."""
        epochs = map(Epoch._make, self.history)
        return [epoch.validation_loss for epoch in epochs if epoch.head_only == head_only]
