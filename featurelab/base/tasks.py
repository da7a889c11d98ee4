"""Whether a target is a set of classes or a quantity."""

import re
from numbers import Real
from typing import Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError

Task = Literal["classification", "regression"]
TASKS = ("auto", "classification", "regression")

_FEW_VALUES = 10  # Up to here, whole numbers that repeat are classes, whatever they are.
_USUAL_CLASSES = 20  # Up to here, they are classes unless something speaks against it.
_TREND = 12  # Chi-squared with two degrees of freedom passes this once in 400 times.
_CLASS_WORDS = re.compile(r"\b(class|classes|category|code|id|type|diagnosis|species|cluster)\b")
_QUANTITY_WORDS = re.compile(
    r"\b(age|(day|week|month|year|hour|minute)s|score|count|total|time|duration|survival|volume"
    r"|size|length|weight|height|price)\b"
)


def decide_task(y: ArrayLike, task: str = "auto", name: str = "") -> Task:
    """Decide whether a target holds classes or a quantity.

    Call it once, on the whole target: a fold's rows are weaker evidence.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The target.
    task : {"auto", "classification", "regression"}, default="auto"
        Anything but "auto" is returned as it is.
    name : str, default=""
        The target's name, such as "age", which can settle what the values leave open.

    Returns
    -------
    {"classification", "regression"}

    Examples
    --------
    >>> decide_task([34, 51, 67, 45, 70, 62])
    'regression'
    >>> decide_task(2 * list(range(40)))
    'classification'
    """
    check_choice("task", task, TASKS)
    if task == "regression" and _numbers(y) is None:
        raise InputError(
            f"A regression needs numbers, and the target holds {str(np.ravel(y)[0])!r}. Choose "
            "another target, or give task='classification' (--task classification)."
        )
    if task != "auto":
        return cast(Task, task)
    if guess := guess_task(y, name):
        return guess
    values = np.unique(np.asarray(y, dtype=float))
    raise InputError(
        f"The target has {len(values):,} whole numbers from {values[0]:g} to "
        f"{np.nanmax(values):g}, which could be the codes of as many classes, or a quantity. Say "
        "which with task='classification' or task='regression' (--task on the command line)."
    )


def guess_task(y: ArrayLike, name: str = "") -> Task | None:
    """Return what `decide_task` would for "auto", or None where it would stop."""
    numbers = _numbers(y)
    dtype = getattr(y, "dtype", None)
    if numbers is None or getattr(dtype, "name", "") == "category":
        return "classification"
    numbers = numbers[np.isfinite(numbers)]
    if (numbers != np.round(numbers)).any():
        return "regression"
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= 2:
        return "classification"
    if len(values) > _FEW_VALUES:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\d_]", " ", name or str(getattr(y, "name", "")))
        words = spaced.lower()
        classes, quantity = _CLASS_WORDS.search(words), _QUANTITY_WORDS.search(words)
        if quantity and not classes:
            return "regression"
        if classes and not quantity and counts.max() > 1:
            return "classification"
    # Codes start at 0 or 1, but chance can leave out the first few where classes have few rows.
    n_rows, first, last = counts.sum(), values[0], values[-1]
    if -1 <= first <= 1 + 4 * last / n_rows and last <= n_rows:
        return _counted_from_one(values, counts)
    return _starting_elsewhere(values, counts)


def _numbers(y: ArrayLike) -> np.ndarray | None:
    values = np.ravel(np.asarray(y))
    if values.dtype == object and all(isinstance(value, Real) for value in values):
        return values.astype(float)
    return values.astype(float, copy=False) if values.dtype.kind in "iufb" else None


def _counted_from_one(values: np.ndarray, counts: np.ndarray) -> Task | None:
    """Tell the usual codes of classes from a count or a score."""
    if len(values) > _FEW_VALUES and counts.max() == 1:
        return "regression"
    if len(values) <= _USUAL_CLASSES and values[-1] <= 2 * _USUAL_CLASSES:
        return "classification"
    filled = len(values) / (values[-1] - values[0] + 1)
    even = filled == 1 and np.ptp(counts) <= 2
    if not even and _follows_order(values, counts):
        # Without gaps or thin ends, these may be classes that were numbered by their size.
        thin_ends = max(counts[0], counts[-1]) < counts.max() / 3
        return "regression" if filled < 1 or thin_ends else None
    return "classification" if filled >= 0.6 else _starting_elsewhere(values, counts)


def _starting_elsewhere(values: np.ndarray, counts: np.ndarray) -> Task | None:
    """Tell ages, prices and the like from the codes of a catalogue."""
    lone, half = np.count_nonzero(counts == 1), counts.sum() / 2
    if lone > half or max(half, 5) < len(values) <= _USUAL_CLASSES:
        return "regression"
    # Only a design gives every value as many rows.
    if len(values) <= _FEW_VALUES or (not lone and np.ptp(counts) <= 1):
        return "classification"
    if len(values) >= (values[-1] - values[0]) / 2:
        in_hundreds = re.fullmatch(r"10+[01]", f"{values[0]:.0f}")
        return None if in_hundreds and _could_be_many_codes(values, counts) else "regression"
    # With room between them, measurements seldom repeat, unless they were rounded.
    if lone >= len(values) / 3:
        return "regression"
    if len(values) <= _USUAL_CLASSES:
        return "classification"
    return None if _could_be_many_codes(values, counts) else "regression"


def _could_be_many_codes(values: np.ndarray, counts: np.ndarray) -> bool:
    return len(values) > _USUAL_CLASSES and not _follows_order(np.arange(len(values)), counts)


def _follows_order(values: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether the counts rise or fall along the values, as a histogram's do."""
    heights = np.sqrt(np.bincount((values - values[0]).astype(int), counts))
    if not heights.var():
        return False
    places = np.linspace(-1, 1, len(heights))
    curve = np.polyval(np.polyfit(places, heights, 2), places)
    return bool(len(heights) * curve.var() / heights.var() > _TREND)
