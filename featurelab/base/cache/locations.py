"""Where downloads, exported graphs and the commands' feature store are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Return `FEATURELAB_CACHE`, or the user's cache folder for featurelab."""
    return Path(os.environ.get("FEATURELAB_CACHE") or user_cache_path("featurelab"))


def default_store() -> Path:
    """Return the feature store that the commands share."""
    return cache_folder() / "store"
