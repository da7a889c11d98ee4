"""Points in [0, 1] that stand for masks: a value above 0.5 keeps a feature."""

import numpy as np
from numpy.typing import NDArray


def vectors_for(masks: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.float32]:
    """Return values uniform on [0, 1] for random masks, and clear of 0.5 where the masks agree."""
    share = masks.mean(axis=0, dtype=np.float32)
    noise = rng.random(masks.shape, np.float32) - 0.5
    return 0.25 + masks * np.float32(0.5) + noise * (1.96 * share * (1 - share) + 0.01)


def matched(vectors: NDArray, masks: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Make each vector stand for the mask that earned its score, repairs included."""
    return np.where((vectors > 0.5) == masks, vectors, 0.25 + np.float32(0.5) * masks)
