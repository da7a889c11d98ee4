"""The state of a run of training, on disk."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from featurelab.base.atomic import atomic_file


@dataclass
class State:
    """Lists of arrays. Until the first epoch ends, all are empty.

    Attributes
    ----------
    history : one row of `CURVES` an epoch
    variables, optimizer : every variable of the model and of its optimiser, until the run ends
    best : the model's variables at the lowest validation loss
    tails, head : what the run leaves: the tails' weights, and each folded layer's weights and bias
    """

    history: list[np.ndarray] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    optimizer: list[np.ndarray] = field(default_factory=list)
    best: list[np.ndarray] = field(default_factory=list)
    tails: list[np.ndarray] = field(default_factory=list)
    head: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path | None) -> "State":
        """Read a checkpoint. A missing or damaged one gives an empty state."""
        state = cls()
        if path is None:
            return state
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                for name in arrays:
                    getattr(state, name.split(".")[0]).append(arrays[name])
        except (OSError, ValueError, EOFError, AttributeError, zipfile.BadZipFile):
            return cls()
        return state

    def save(self, path: Path | None) -> None:
        """Replace the checkpoint as a whole."""
        if path is None:
            return
        arrays = {f"{k}.{n}": a for k, values in vars(self).items() for n, a in enumerate(values)}
        with atomic_file(path) as temporary, temporary.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
