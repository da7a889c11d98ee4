"""Taking each site's own level and range out of the features."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.base.errors import InputError
from featurelab.studies.cohorts.steps import TakesGaps, column_means, varies

if TYPE_CHECKING:
    from featurelab.export.conversion.features import PendingFeatures

_ITERATIONS = 20
_TINY = 1e-12


class SiteHarmoniser(TakesGaps):
    """Move each site's features to the pooled mean and variance, as ComBat does.

    The last column of X is the site, as a number, and is dropped. Each site's shift and scale are
    learned from the training rows alone, and shrunk towards those of its other features. Labels
    play no part, so they can't leak into the features. A row's result never depends on the other
    rows that are transformed with it: one from a new site, or with NaN or a negative number for
    its site, is left as it is, since the pooled level is the best guess for it. Gaps stay gaps.

    Parameters
    ----------
    min_patients : int, default=5
        A site with fewer training rows is treated as new.

    Attributes
    ----------
    sites_ : ndarray of shape (n_sites,)
        The sites that are corrected.
    scale_, shift_ : ndarray of shape (n_sites, n_features - 1)
        A row of one of them becomes ``row * scale_[site] + shift_[site]``.

    See Also
    --------
    CohortStudy : Measures whether this helps.

    References
    ----------
    .. [1] W. Johnson, C. Li and A. Rabinovic, "Adjusting batch effects in microarray expression
           data using empirical Bayes methods", Biostatistics 8(1), 2007.

    Examples
    --------
    >>> import numpy as np
    >>> from featurelab.studies import SiteHarmoniser
    >>> site = np.arange(200) % 2
    >>> X = np.random.default_rng(0).normal(size=(200, 30)) + 3 * site[:, None]
    >>> even = SiteHarmoniser().fit_transform(np.column_stack([X, site]))
    >>> bool(abs(even[site == 1].mean() - even[site == 0].mean()) < 0.05)
    True
    """

    def __init__(self, min_patients: int = 5) -> None:
        self.min_patients = min_patients

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each site's shift and scale."""
        check_count("min_patients", self.min_patients, 2)
        X = self._numbers(X, reset=True)
        if X.shape[1] < 2:
            raise InputError("X has 1 feature(s); give the features, and then the site's number.")
        features, site = X[:, :-1], X[:, -1]
        sites, counts = np.unique(site[site >= 0], return_counts=True)
        self.sites_ = sites[counts >= self.min_patients]
        self.scale_ = np.ones((len(self.sites_), features.shape[1]))
        self.shift_ = np.zeros_like(self.scale_)
        if not len(self.sites_):
            return self
        parts = [features[site == each] for each in self.sites_]
        mean = column_means(np.vstack(parts))
        deviation = np.sqrt(column_means(np.vstack([(p - column_means(p)) ** 2 for p in parts])))
        usable = varies(deviation, mean)
        for number, part in enumerate(parts):
            columns = usable & ((~np.isnan(part)).sum(axis=0) >= self.min_patients)
            if columns.any():
                centre, unit = mean[columns], deviation[columns]
                level, variance = _shrunk_moments((part[:, columns] - centre) / unit)
                self.scale_[number, columns] = scale = 1 / np.sqrt(variance)
                self.shift_[number, columns] = centre - (centre + level * unit) * scale
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """Return the harmonised features, without the site."""
        X = self._numbers(X, reset=False)
        features = X[:, :-1].copy()
        for site, scale, shift in zip(self.sites_, self.scale_, self.shift_, strict=True):
            rows = X[:, -1] == site
            features[rows] = features[rows] * scale + shift
        return features

    def onnx_features(self, features: "PendingFeatures") -> "PendingFeatures":
        """Do the same in an exported model."""
        graph, others = features.graph, features.take(np.arange(features.width - 1))
        if not len(self.sites_):
            return others

        def correct(x: str, columns: NDArray) -> str:
            site = features.take([features.width - 1]).values(np.float64, filled=True)
            matches = graph.add("Equal", site, graph.constant(self.sites_, float))
            one_hot = graph.add("Where", matches, *(graph.constant(n, float) for n in (1, 0)))
            extra, shift = (
                graph.add("MatMul", one_hot, graph.constant(table[:, columns], float))
                for table in (self.scale_ - 1, self.shift_)
            )
            return graph.add("Add", graph.add("Add", x, graph.add("Mul", x, extra)), shift)

        return others.each(correct)


def _shrunk_moments(Z: NDArray) -> tuple[NDArray, NDArray]:
    """Return one site's mean and variance in each standardised column, by empirical Bayes.

    The priors, a normal and an inverse gamma, are fitted to all the columns by their moments.
    """
    n, means, variances = (~np.isnan(Z)).sum(axis=0), np.nanmean(Z, 0), np.nanvar(Z, 0, ddof=1)
    between, typical = means.var(), max(variances.mean(), _TINY)
    shape = 2 + typical**2 / max(variances.var(), _TINY)
    level, variance = means, variances + _TINY
    for _ in range(_ITERATIONS):
        level = (n * between * means + variance * means.mean()) / (n * between + variance)
        squares = (n - 1) * variances + n * (means - level) ** 2
        variance = (typical * (shape - 1) + squares / 2) / (n / 2 + shape - 1)
    # A site whose patients are all alike has no range to stretch.
    return level, np.where(typical > _TINY, variance, 1.0)
