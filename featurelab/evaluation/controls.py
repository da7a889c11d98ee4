"""The controls that a selection is scored beside."""

from featurelab.selectors.baselines import BaselineSelector


def control(method: str, n_features: int, seed: int | None) -> BaselineSelector:
    """Return a baseline that keeps as many features as a selection did in the same fold."""
    return BaselineSelector(method, n_features, random_state=seed)
