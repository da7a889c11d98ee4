"""Named arrays in one file, for finished folds and checkpoints. Nothing in it is a pickle."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from featurelab.base.atomic import atomic_file
from featurelab.base.cache.keys import hash_values
from featurelab.base.errors import WriteError


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Replace the file as a whole. Arrays of objects become text."""
    plain: dict[str, Any] = {name: np.asarray(values) for name, values in arrays.items()}
    plain |= {name: array.astype(str) for name, array in plain.items() if array.dtype == object}
    with atomic_file(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **plain)


def load_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """Return what `save_arrays` kept, in its order, or None if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, BadZipFile, NotImplementedError):
        return None


def stored_arrays(
    store: str | Path | None,
    kind: str,
    given: Sequence[np.ndarray],
    make: Callable[[], dict[str, np.ndarray]],
) -> dict[str, np.ndarray]:
    """Return what `make` finds from the `given` arrays, unless the store has that already."""
    if store is None:
        return make()
    path = Path(store) / kind / f"{hash_values(*given)}.npz"
    if not (found := load_arrays(path)):
        found = make()
        with suppress(WriteError):  # A store that is only to be read still serves its features.
            save_arrays(path, found)
    return found
