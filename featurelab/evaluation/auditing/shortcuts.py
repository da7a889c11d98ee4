"""Labels that can be predicted without looking at the anatomy."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from featurelab.base.groups.splits import GroupedFolds, group_codes
from featurelab.datasets.scans.survey import Slice

_MIN_GAIN = 0.1
_MIN_ERRORS = 3
_MAX_LEAVES = 64


class Shortcut(NamedTuple):
    """How well one trait predicts held-out labels, and whether that is clearly above chance."""

    balanced_accuracy: float
    chance: float
    found: bool


def find_shortcuts(
    slices: Iterable[Slice], target: np.ndarray, groups: np.ndarray
) -> dict[str, Shortcut]:
    """Score each trait that varies, by a small tree cross-validated over whole groups."""
    y, codes = group_codes(target, len(target)), group_codes(groups, len(target))
    if y.max() == 0 or codes.max() == 0:
        return {}
    # A patient's slices share their traits, so a group counts once in each class that it has.
    cells, cell, sizes = np.unique([y, codes], axis=1, return_inverse=True, return_counts=True)
    groups_in_class = np.bincount(cells[0])
    weights = 1 / (sizes[cell.ravel()] * groups_in_class[y])
    chance = 1 / len(groups_in_class)
    error = chance * np.sqrt(np.sum(chance * (1 - chance) / groups_in_class))

    shapes, file_types, scanners, sequences = zip(*map(_traits, slices), strict=True)
    columns = {
        "image size": np.array([(height, width, height / width) for height, width, _ in shapes]),
        "file type": _codes(file_types),
        "scanner": _codes(scanners),
        "sequence": _codes(sequences),
    }
    if list(sequences) == target.tolist():
        del columns["sequence"]  # Telling sequences apart is then the task itself.
    splits = list(GroupedFolds().split(y, y, codes))
    shortcuts = {}
    for name, X in columns.items():
        if np.ptp(X, axis=0).any():
            right = np.empty(len(y), dtype=bool)
            for train, test in splits:
                tree = DecisionTreeClassifier(max_leaf_nodes=_MAX_LEAVES, random_state=0)
                right[test] = (
                    tree.fit(X[train], y[train], weights[train]).predict(X[test]) == y[test]
                )
            score = float(np.average(right, weights=weights))
            found = bool(score - chance > max(_MIN_GAIN, _MIN_ERRORS * error))
            shortcuts[name] = Shortcut(score, chance, found)
    return shortcuts


def _traits(item: Slice) -> tuple[tuple[int, ...], str, str, str]:
    """Return an image's shape, file type, scanner and sequence."""
    header = item.header
    kind = header.path.suffix.lower() if header.format == "pictures" else header.format
    sequence = item.sequence or header.description
    return item.shape, f"{kind} {item.shape[2]}", header.scanner, sequence


def _codes(values: tuple[str, ...]) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1][:, None]
