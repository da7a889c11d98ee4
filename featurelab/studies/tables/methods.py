"""The selectors of a study, from names, files and objects, and the controls that they must beat."""

import runpy
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import isclass, signature
from pathlib import Path
from typing import Any

from sklearn.base import clone

from featurelab.base.cache.keys import identity
from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.selectors import SELECTORS, QGASelector, Search, SearchSelector, search_controls

ALL_FEATURES = "all features"


@dataclass(frozen=True)
class Method:
    """A selector, or None for all features, and the names of the controls that it must beat."""

    selector: Any
    controls: tuple[str, ...] = ()


def method_name(source: str) -> str:
    """Return what tables call a selector that is given as a name or as FILE.py:NAME."""
    return source.rpartition(":")[2] if ".py:" in source else source.lower()


def make_selector(source: Any) -> Any:
    """Return a fresh selector from its name, FILE.py:NAME, a search, or any other selector."""
    if isinstance(source, str) and ".py:" in source:
        source = _load(source)
    elif isinstance(source, str):
        check_choice("method", method_name(source), SELECTORS)
        source = SELECTORS[method_name(source)]
    made = source() if isclass(source) else source
    if isinstance(made, Search):
        return SearchSelector(made)
    if not hasattr(made, "get_support"):
        raise InputError(
            f"{type(made).__name__} is neither a search, with start, ask and tell, nor a "
            "selector, with get_support."
        )
    return clone(made)


def within(budget: Mapping[str, int], selector: Any) -> Any:
    """Apply each limit that the selector has and leaves at its default."""
    given, usual = selector.get_params(), signature(type(selector)).parameters
    left = [name for name in budget if name in usual and given[name] == usual[name].default]
    return selector.set_params(**{name: budget[name] for name in left})


def with_controls(selectors: Mapping[str, Any], budget: Mapping[str, int]) -> dict[str, Method]:
    """Add the guide alone and random search, once for each different set of their settings."""
    methods = {name: Method(selector) for name, selector in selectors.items()}
    names = {identity(selector): name for name, selector in selectors.items()}
    for name, selector in selectors.items():
        like = selector if isinstance(selector, SearchSelector) else within(budget, QGASelector())
        controls = []
        for kind, control in search_controls(like).items():
            free = f"{kind} ({name})" if kind in methods else kind
            controls.append(names.setdefault(identity(control), free))
            methods.setdefault(controls[-1], Method(control))
        if name not in controls:
            methods[name] = Method(selector, tuple(controls))
    return methods


def _load(source: str) -> Any:
    file, _, name = source.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"{file} is not a file; give a search as FILE.py:CLASS.")
    defined = runpy.run_path(file)
    check_choice(f"class in {file} named", name, [key for key in defined if key[0] != "_"])
    return defined[name]
