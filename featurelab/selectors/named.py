"""A selector for each built-in search."""

from math import pi
from typing import Any, ClassVar

from featurelab.selectors.searches.de import DE
from featurelab.selectors.searches.pso import PSO
from featurelab.selectors.searches.qga import QGA
from featurelab.selectors.searches.random import RandomSearch
from featurelab.selectors.searches.sfe import SFE
from featurelab.selectors.selector import SearchSelector


class _NamedSelector(SearchSelector):
    _algorithm: ClassVar[type]

    # scikit-learn finds an estimator's parameters in its constructor's signature.
    def __init__(
        self,
        objective: Any = "auto",
        *,
        max_features: int | None = None,
        max_evaluations: int = 5000,
        max_time: float | None = None,
        cv: Any = 5,
        scoring: Any = None,
        aids: Any = True,
        population: int = 50,
        size_weight: float = 0.0,
        patience: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        parameters = dict(locals())
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    @property
    def search(self) -> Any:  # type: ignore[override]
        """The algorithm with its default settings. For others, use `SearchSelector`."""
        return self._algorithm()


class QGASelector(_NamedSelector):
    """Select by a quantum-inspired genetic algorithm. Parameters are those of `SearchSelector`."""

    @property
    def search(self) -> QGA:  # type: ignore[override]
        """The paper's QGA or, with small steps, one that learns from more than the best mask."""
        # Every small step starts from the best mask, so turning toward that alone teaches nothing.
        return QGA(0.25 * pi, mutation=0, elite=0.2) if "steps" in self._aids() else QGA()


class DESelector(_NamedSelector):
    """Select by differential evolution. Parameters are those of `SearchSelector`."""

    _algorithm = DE


class PSOSelector(_NamedSelector):
    """Select by a binary particle swarm. Parameters are those of `SearchSelector`."""

    _algorithm = PSO


class SFESelector(_NamedSelector):
    """Select by SFE. Parameters are those of `SearchSelector`."""

    _algorithm = SFE


class RandomSearchSelector(_NamedSelector):
    """Select by random search, as a control. Parameters are those of `SearchSelector`."""

    _algorithm = RandomSearch


#: The selectors by the names that commands and recipes use.
SELECTORS: dict[str, type[_NamedSelector]] = {
    "qga": QGASelector,
    "de": DESelector,
    "pso": PSOSelector,
    "sfe": SFESelector,
    "random_search": RandomSearchSelector,
}
