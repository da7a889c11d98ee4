"""The selectors by the names that commands and recipes use."""

from featurelab import selectors
from featurelab.selectors.named import NamedSelector

_EXPORTED = [getattr(selectors, name) for name in dir(selectors) if name.endswith("Selector")]

#: Each named selector that `__init__.pyi` exports, under the name of its file in `searches/`.
SELECTORS: dict[str, type[NamedSelector]] = {
    selector.__module__.rpartition(".")[2]: selector
    for selector in _EXPORTED
    if issubclass(selector, NamedSelector)
}
