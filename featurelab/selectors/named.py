"""What the selectors that come with one search share."""

from dataclasses import dataclass
from typing import ClassVar

from featurelab.selectors.searches.protocol import Search
from featurelab.selectors.selector import SearchSelector


@dataclass(repr=False, eq=False)
class NamedSelector(SearchSelector):
    """A `SearchSelector` whose class gives the search.

    In a subclass's docstring, `{shared}` stands for the Parameters and Attributes.
    """

    search: ClassVar[Search]  # type: ignore[misc]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__doc__ and (manual := SearchSelector.__doc__):
            shared = manual[manual.index("objective :") : manual.index("See Also")].rstrip()
            indent = manual.partition("Parameters")[0].rpartition("\n")[2]
            heading = f"Parameters\n{indent}----------\n{indent}"
            cls.__doc__ = cls.__doc__.replace("{shared}", heading + shared)
