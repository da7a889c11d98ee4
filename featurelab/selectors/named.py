"""What the selectors that come with one search share."""

from dataclasses import dataclass, field
from typing import ClassVar

from featurelab.base.checks import require
from featurelab.selectors.searches.protocol import Search
from featurelab.selectors.selector import SearchSelector

_HEADING = """Parameters
----------
search : Search, default=None
    This class's search, with other settings than the usual ones. It is keyword-only, and
    `set_params(search__NAME=...)` changes one setting.
"""


@dataclass(repr=False, eq=False)
class NamedSelector(SearchSelector):
    """A `SearchSelector` whose class gives the search.

    In a subclass's docstring, `{shared}` stands for the Parameters and Attributes.
    """

    #: The search with its usual settings, and the settings that suit the aids, if those differ.
    plain: ClassVar[Search]
    aided: ClassVar[Search | None] = None

    search: Search | None = field(default=None, kw_only=True)  # type: ignore[assignment]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__doc__ and (manual := SearchSelector.__doc__):
            indent = manual.partition("Parameters")[0].rpartition("\n")[2]
            first, last = (manual.index(text) for text in ("objective :", "See Also"))
            shared = indent.join([*_HEADING.splitlines(keepends=True), manual[first:last].rstrip()])
            cls.__doc__ = cls.__doc__.replace("{shared}", shared)

    def _search(self) -> Search:
        if self.search is not None:
            return self.search
        return self.aided if self.aided and "steps" in self._aids() else self.plain

    def _check_parameters(self) -> None:
        kind = type(self.plain)
        wanted = f"None or a {kind.__name__}; SearchSelector takes any search"
        require("search", self.search, isinstance(self._search(), kind), wanted)
        super()._check_parameters()
