"""How well each row's nearest neighbours, from other groups, predict it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from featurelab.base.checks import check_count
from featurelab.base.errors import InputError
from featurelab.base.threads import thread_count
from featurelab.selectors.guides import kernel_elimination
from featurelab.selectors.objectives import knn_kernels as kernels
from featurelab.selectors.objectives.base import FastObjective, Masks, Scores
from featurelab.selectors.problem import Problem
from featurelab.selectors.workers import blocks, map_threads, shares

_MAX_STORED_DIFFERENCES = 2**26


@dataclass(repr=False, eq=False)
class KNNObjective(FastObjective):
    """A leave-one-group-out nearest-neighbour score between 0 and 1.

    Calls look only at a shortlist of each row's neighbours, found with all features or by the
    last `focus`. `exact` finds the neighbours anew.

    Parameters
    ----------
    smooth : bool, default=True
        Score each row by how much nearer its own class is than the others, weighing rare classes
        up. This ranks masks even where all are 100% accurate. If False, plain 1-NN accuracy.
    n_neighbors : int, default=None
        Rows of the same class, and of other classes, in each shortlist. By default 4, or up to
        32 for the 1-NN accuracy of a small table, where a longer list costs little.
    max_rows : int, default=5000
        A taller table is sampled down to this.
    clip : bool, default=True
        Whether to clip standard scores at 2.5.
    random_state : int, default=0
        Seeds the sampling of rows.
    n_jobs : int, default=None
        Threads. None is one a core.

    Attributes
    ----------
    n_features_in_ : int
        The length of a mask.
    task_ : {"classification", "regression"}
        How the target was read.

    See Also
    --------
    LinearObjective : Steadier where there are few rows.

    References
    ----------
    .. [1] R. Gilad-Bachrach, A. Navot and N. Tishby, "Margin based feature selection: theory and
       algorithms", ICML, 2004.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from featurelab.selectors import KNNObjective
    >>> objective = KNNObjective().fit(*load_iris(return_X_y=True))
    >>> objective.exact([0, 0, 1, 1]) > objective.exact([1, 1, 0, 0])
    True
    """

    smooth: bool = True
    n_neighbors: int | None = None
    max_rows: int = 5000
    clip: bool = True
    random_state: int = 0
    n_jobs: int | None = None

    approximate = True

    def describe(self) -> str:
        """Name the objective, and say if it is plain accuracy."""
        return "knn" if self.smooth else "knn (1-NN accuracy)"

    def rank(self, problem: Problem, n_features: int) -> tuple[NDArray[np.intp], int]:
        """Rank by backward elimination under a kernel machine."""
        rng = np.random.default_rng(self.random_state)
        return kernel_elimination(problem, n_features, rng, thread_count(self.n_jobs)), 0

    def _prepare(self, problem: Problem) -> None:
        usual = 4 if self.smooth else min(32, max(4, 10_000 // problem.n_samples))
        self._side = usual if self.n_neighbors is None else self.n_neighbors
        check_count("n_neighbors", self._side, 1)
        check_count("max_rows", self.max_rows, 4)
        problem = problem.sample(self.max_rows, np.random.default_rng(self.random_state))
        self._problem = problem = problem.with_rows(np.argsort(problem.classes, kind="stable"))
        counts = np.bincount(problem.classes)[problem.classes]
        _, pair, sizes = np.unique(
            problem.groups * (problem.classes.max() + 1) + problem.classes,
            return_inverse=True,
            return_counts=True,
        )
        alike = counts - sizes[pair]
        others = problem.n_samples - np.bincount(problem.groups)[problem.groups] - alike
        weights = problem.balanced_weights if self.smooth else problem.weights
        weights = weights * ((alike > 0) & (others > 0))
        if not weights.any():
            raise InputError(
                "No row has neighbours of both its own and another class outside its group. "
                'Check y and groups, or use objective="linear".'
            )
        self._weights = (weights / weights.sum()).astype(np.float32)
        self._last: tuple[bytes, NDArray, NDArray] | None = None
        self._anchor: Masks = np.empty(0, bool)

    def _neighbours(self, mask: Masks) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """Return a mask's true shortlist, with its distances."""
        if self._last and self._last[0] == mask.tobytes():
            return self._last[1:]
        problem, features = self._problem, np.flatnonzero(mask)
        Z = problem.columns[features]
        norms = np.einsum("ij,ij->j", Z, Z) / 2
        shortlist = np.empty((2 * self._side, problem.n_samples), np.uint32)
        distances = np.zeros(shortlist.shape, np.float32)

        def find(rows: slice) -> None:
            products = Z[:, rows].T @ Z
            kernels.fill_shortlist(
                products, rows.start, norms, problem.classes, problem.groups, shortlist
            )

        def measure(slots: slice) -> None:
            kernels.add_features(problem.columns, features, 1.0, shortlist[slots], distances[slots])

        map_threads(find, blocks(problem.n_samples, 256), self._threads)
        map_threads(measure, shares(len(shortlist), self._threads), self._threads)
        self._last = mask.tobytes(), shortlist, distances
        return shortlist, distances

    def exact(self, mask: Masks) -> float:
        """Score one mask by its true nearest neighbours."""
        distances = self._neighbours(np.asarray(mask) > 0.5)[1]
        return kernels.score_distances(distances, self._weights, self.smooth)

    def focus(self, masks: Masks) -> None:
        """Shortlist the rows that are nearest in the features that these masks usually keep."""
        share = (np.atleast_2d(masks) > 0.5).mean(axis=0)
        self._anchor = share >= share.max() / 4
        self._shortlist, self._distances = self._neighbours(self._anchor)
        self._differences: dict[int, NDArray] = {}

    def scores(self, masks: Masks) -> Scores:
        if not self._anchor.size:
            self.focus(np.ones(self.n_features_in_, bool))
        work = np.minimum(masks.sum(axis=1), (masks ^ self._anchor).sum(axis=1))
        # A matrix product handles a feature about 20 times faster than a look-up does.
        far = work > 16 + self.n_features_in_ // 20
        scores = np.empty(len(masks))
        for chosen, score in ((far, self._score_by_product), (~far, self._score_changes)):
            if chosen.any():
                scores[chosen] = score(masks[chosen])
        return scores

    def _score_changes(self, masks: Masks) -> Scores:
        shared = (self._anchor, self._distances, self._problem.columns, self._shortlist)

        def score(part: slice) -> Scores:
            return kernels.score_changes(masks[part], *shared, self._weights, self.smooth)

        return np.concatenate(map_threads(score, shares(len(masks), self._threads), self._threads))

    def _score_by_product(self, masks: Masks) -> list[float]:
        columns, chosen = self._problem.columns, masks.astype(np.float32)
        distances = np.empty((len(masks), *self._shortlist.shape), np.float32)

        def multiply(slot: int) -> None:
            differences = self._differences.get(slot)
            if differences is None:
                differences = columns.take(self._shortlist[slot], axis=1)
                differences -= columns
                differences *= differences
                if (slot + 1) * columns.size <= _MAX_STORED_DIFFERENCES:
                    self._differences[slot] = differences
            distances[:, slot] = chosen @ differences

        map_threads(multiply, range(len(self._shortlist)), self._threads)
        return [kernels.score_distances(each, self._weights, self.smooth) for each in distances]
