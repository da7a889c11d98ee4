"""Rankings of the features, from which a search starts."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2

from featurelab.selectors.kernel_ridge import feature_gains
from featurelab.selectors.problem import Problem, centred
from featurelab.selectors.workers import blocks, map_threads

_MAX_GRAM_COLUMNS = 4096
_KERNEL_ROWS = 650
_INTERACTING = 32


def forward_ridge(
    problem: Problem, n_features: int, alpha: float, threads: int = 1
) -> tuple[NDArray[np.intp], int]:
    """Add, one at a time, the feature that most lowers a ridge regression's loss.

    Returns the first `n_features` in order, and how many of them come before the first whose
    gain the best of as many columns of noise would match. The forced features go in first, and
    are not returned.
    """
    n, n_forced, roots = problem.n_samples, problem.n_forced, np.sqrt(problem.weights)
    Z, targets = problem.joined().columns, centred(problem.targets, problem.weights) * roots
    if np.ptp(roots):
        Z = centred(Z, problem.weights) * roots
    residual = targets @ Z.T / n
    kept, n_features = np.arange(len(Z)), min(n_forced + n_features, len(Z))
    if len(Z) > max(_MAX_GRAM_COLUMNS, n_features):
        strength = np.where(kept < n_forced, np.inf, (residual**2).sum(axis=0))
        kept = np.argsort(-strength, kind="stable")[: max(_MAX_GRAM_COLUMNS, n_features)]
        Z, residual = Z[kept], residual[:, kept]
    # A whole product costs about as much as one in thirty of its rows computed singly.
    gram = _gram(Z, threads) if len(Z) <= min(30 * n_features, 4 * n) else None

    # A Cholesky factorisation of the Gram matrix, whose pivot is the most useful feature.
    variance = np.vecdot(Z, Z) / n + np.float32(alpha)
    # On a wide table, each of its rows is kept as the shorter vector that Z turns into it.
    wide = gram is None and 2 * n < len(Z)
    factor = np.empty((n_features, n if wide else len(Z)), np.float32)
    order, gains = np.empty(n_features, np.intp), np.empty(n_features)
    for step in range(n_features):
        gain = np.einsum("ij,ij->j", residual, residual) / np.maximum(variance, alpha)
        gain[order[:step]] = -1
        best = order[step] = step if step < n_forced else gain.argmax()
        gains[step] = gain[best]
        scale, earlier = np.sqrt(max(variance[best], alpha)), factor[:step]
        if wide:
            factor[step] = (Z[best] / n - earlier @ Z[best] @ earlier) / scale
            row = Z @ factor[step]
        else:
            products = Z @ Z[best] if gram is None else gram[best]
            row = factor[step] = (products / n - earlier[:, best] @ earlier) / scale
        residual -= residual[:, best, None] / scale * row
        variance -= row**2

    left = float(np.vecdot(targets, targets).sum()) / n - np.cumsum(gains)
    freedom = max(1, len(targets) - 1)
    chance = chi2.isf(0.05 / problem.n_features, freedom) / freedom * left / n / (1 + alpha)
    sure = (gains > chance)[n_forced:]
    return kept[order[n_forced:]] - n_forced, int(np.append(sure, False).argmin())


def _gram(Z: NDArray[np.float32], threads: int) -> NDArray[np.float32]:
    gram = np.empty((len(Z), len(Z)), np.float32)

    def fill(part: slice) -> None:
        gram[part, : part.stop] = product = Z[part] @ Z[: part.stop].T
        gram[: part.stop, part] = product.T

    map_threads(fill, blocks(len(Z), 256)[::-1], threads)
    return gram


def kernel_elimination(
    problem: Problem, n_features: int, rng: np.random.Generator, threads: int = 1
) -> NDArray[np.intp]:
    """Rank features by repeatedly dropping those that a kernel machine uses least.

    On a wide table it starts from two short lists: forward ridge's, which has little redundancy,
    and that of a quick elimination, which sees features that matter only together.
    """

    def sort(features: NDArray[np.intp], n_parts: int) -> NDArray[np.intp]:
        part = problem.with_features(features).sample(n_parts * _KERNEL_ROWS, rng)
        rows = np.array_split(rng.permutation(part.n_samples), -(-part.n_samples // _KERNEL_ROWS))
        gains = sum(map_threads(feature_gains, list(map(part.with_rows, rows)), threads))
        return features[np.argsort(-gains, kind="stable")]

    order, listed = np.arange(problem.n_features), max(128, n_features + min(2 * n_features, 256))
    if len(order) > listed + _INTERACTING:
        while len(order) > _INTERACTING:
            order = sort(order, 2)[: max(_INTERACTING, len(order) // 2)]
        order = np.union1d(order, forward_ridge(problem, listed, 0.3, threads)[0])
    size = len(order)
    while size > 2:
        careful = size > n_features // 2
        order[:size] = sort(order[:size], 4 if careful else 2)
        size = int(size * (0.8 if careful else 0.65))
    return order[:n_features]
