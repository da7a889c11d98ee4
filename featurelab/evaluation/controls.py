"""The controls that a selection is scored beside."""

from featurelab.selectors.baselines import BaselineSelector

__all__ = ["BaselineSelector"]
