"""Reading and changing a search's settings, so that a search needn't be an estimator."""

import inspect
from copy import deepcopy
from typing import Any

from featurelab.base.checks import check_choice
from featurelab.selectors.searches.protocol import Search


def search_settings(search: Search) -> dict[str, Any]:
    """Return the constructor's parameters that the search keeps under their own names."""
    names = inspect.signature(type(search)).parameters
    return {name: getattr(search, name) for name in names if hasattr(search, name)}


def with_settings(search: Search, changes: dict[str, Any]) -> Search:
    """Return a new search, built afresh so that its constructor sees the changes."""
    settings = deepcopy(search_settings(search))
    for name in changes:
        check_choice(f"setting of {type(search).__name__} called", name, settings)
    return type(search)(**settings | changes)
