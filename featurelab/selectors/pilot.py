"""A quick trial, on held-out training rows, of which objective and size suit a table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from featurelab.base.groups.splits import Split
from featurelab.selectors.kernel_ridge import cubic_kernel, gaussian_kernel, held_out_losses
from featurelab.selectors.objectives.base import FastObjective
from featurelab.selectors.problem import Problem, centred
from featurelab.selectors.workers import map_threads

#: The most features that a trial considers when the user sets no ceiling.
DEFAULT_CEILING = 256
_MAX_ROWS = 4000
_JUDGED_ROWS = 800
_MAX_TARGETS = 48
_MAX_CUBIC_CLASSES = 32
#: The share of what a Gaussian kernel explains that a cubic one must explain too.
_CUBIC_SHARE = 0.72


def choose(
    problem: Problem,
    candidates: Sequence[FastObjective],
    floor: int,
    ceiling: int | None,
    usual: int | None,
    seed: int,
    threads: int,
) -> tuple[FastObjective, int]:
    """Return the objective and the number of features that do best on held-out rows.

    Each candidate ranks the features on part of the rows, and a kernel machine judges the top of
    that ranking on the rest. The trial is noisy, so the first candidate and the user's ceiling
    stand unless another is clearly better. Without a ceiling, so does a `usual` size.
    """
    largest = min(ceiling or max(floor, DEFAULT_CEILING), problem.n_features)
    favourite, errors = (largest, 3.5) if ceiling else (usual, 2.0)
    sizes = sorted({max(floor, round(largest * 0.64**step)) for step in range(12)})
    problem = _with_few_targets(problem.sample(_MAX_ROWS, np.random.default_rng(seed)), seed)
    splits = _splits(problem, seed)

    def judge(task: tuple[FastObjective, Split]) -> NDArray:
        objective, (train_rows, test_rows) = task
        train = problem.with_rows(train_rows)
        ranking, _ = clone(objective).set_params(n_jobs=1).rank(train, largest)
        train = train.with_features(ranking).sample(_JUDGED_ROWS, np.random.default_rng(seed))
        test = problem.with_features(ranking).with_rows(test_rows)
        tops = map(np.arange, sizes)
        return np.array(
            [held_out_losses(train.with_features(t), test.with_features(t)) for t in tops]
        )

    tasks = [(objective, split) for objective in candidates for split in splits]
    losses = np.hstack(map_threads(judge, tasks[::-1], threads)[::-1])
    losses = np.stack(np.hsplit(losses, len(candidates)))
    groups = problem.groups[np.concatenate([test for _, test in splits])]

    holder = int(np.abs(np.subtract(sizes, favourite)).argmin()) if favourite else None
    picks = [_pick_size(by_size, groups, holder, errors) for by_size in losses]
    picked = losses[np.arange(len(candidates)), picks]
    best = int(picked.mean(axis=1).argmin())
    best = best if _beats(picked[best], picked[0], groups, 1.0) else 0
    return candidates[best], sizes[picks[best]]


def cubic_suits(problem: Problem, seed: int) -> bool:
    """Tell whether a cubic kernel sees enough of what these features hold.

    It is blind to four features that matter only together, so a search by it would lose them.
    """
    if len(problem.targets) > _MAX_CUBIC_CLASSES:
        return False
    problem = problem.sample(2 * _JUDGED_ROWS, np.random.default_rng(seed))
    halves = [[problem.with_rows(rows) for rows in split] for split in problem.splits(2, seed)]
    total = (centred(problem.targets, problem.weights) ** 2 @ problem.weights).sum()
    cubic, gaussian = (
        total - sum(held_out_losses(train, test, kernel).sum() for train, test in halves)
        for kernel in (cubic_kernel, gaussian_kernel)
    )
    return bool(cubic > _CUBIC_SHARE * max(gaussian, 0))


def _with_few_targets(problem: Problem, seed: int) -> Problem:
    """Mix many classes' indicators into a few. Squared errors stay the same, on average."""
    if len(problem.targets) <= _MAX_TARGETS:
        return problem
    signs = np.random.default_rng(seed).choice([-1, 1], (_MAX_TARGETS, len(problem.targets)))
    mixer = (signs / np.sqrt(_MAX_TARGETS)).astype(np.float32)
    return replace(problem, targets=mixer @ problem.targets)


def _pick_size(losses: NDArray, groups: NDArray, holder: int | None, errors: float) -> int:
    """Return the row of `losses`, which runs from the smallest size to the largest, to go by."""
    best = int(losses.mean(axis=1).argmin())
    return (
        best if holder is None or _beats(losses[best], losses[holder], groups, errors) else holder
    )


def _splits(problem: Problem, seed: int) -> list[Split]:
    """Return enough folds to hold out about 1,000 rows: some of four, or two rounds of them."""
    splits = problem.splits(4, seed)
    if problem.n_samples < 200:
        return splits + problem.splits(4, seed + 1)
    return splits[: max(2, -(-4000 // problem.n_samples))]


def _beats(challenger: NDArray, holder: NDArray, groups: NDArray, errors: float) -> bool:
    """Tell whether the loss is lower by so many standard errors, counting each group once."""
    gain = (holder - challenger).astype(float)
    return bool(gain.sum() > errors * np.linalg.norm(np.bincount(groups, gain - gain.mean())))
