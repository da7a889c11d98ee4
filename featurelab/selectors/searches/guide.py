"""No search at all: the control that shows what the guide's ranking does alone."""

from dataclasses import fields

from sklearn.base import clone

from featurelab.selectors.loop import Run
from featurelab.selectors.named import NamedSelector
from featurelab.selectors.searches.random_search import RandomSearch, RandomSearchSelector
from featurelab.selectors.selector import SearchSelector


class GuideSelector(NamedSelector):
    """Select features by the ranking that a search would start from, as a control.

    {shared}

    See Also
    --------
    search_controls : Makes this selector with another's settings.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from featurelab.selectors import GuideSelector
    >>> selector = GuideSelector(max_features=3, max_evaluations=100)
    >>> selector.fit_transform(*load_wine(return_X_y=True)).shape
    (178, 3)
    """

    plain = RandomSearch()

    def _aids(self) -> frozenset[str]:
        return super()._aids() | {"guide"}

    def _spend(self, run: Run) -> None:
        masks = run.begin(self.population)
        if run.guide is None:  # A function has no ranking, and its guide tries every sparsity.
            run.ledger.score(masks)
        run.ending = "It kept the guide's choice, and made no search."


def search_controls(selector: SearchSelector) -> dict[str, SearchSelector]:
    """Return the two selectors that a search must beat before it is given any credit.

    Parameters
    ----------
    selector : SearchSelector
        Each control gets every parameter of this one but the search, the seed included.

    Returns
    -------
    controls : dict of str to selector
        "guide", the ranking alone, and "random_search", with the same aids and budget. Neither
        is fitted.

    Examples
    --------
    >>> from featurelab.selectors import QGASelector, search_controls
    >>> search_controls(QGASelector(max_features=8))["guide"]
    GuideSelector(max_features=8)
    """
    names = {field.name for field in fields(SearchSelector)} - {"search"}
    settings = {name: getattr(selector, name) for name in names}
    return {
        "guide": clone(GuideSelector(**settings)),
        "random_search": clone(RandomSearchSelector(**settings)),
    }
