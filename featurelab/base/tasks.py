"""Whether a target is a set of classes or a quantity."""

from typing import Literal, cast

from numpy.typing import ArrayLike

from featurelab.base.checks import check_choice
from featurelab.base.groups.splits import is_regression

Task = Literal["classification", "regression"]
TASKS = ("auto", "classification", "regression")


def decide_task(y: ArrayLike, task: str = "auto") -> Task:
    """Return `task`, or for "auto" read it from all of the target's values."""
    check_choice("task", task, TASKS)
    if task != "auto":
        return cast(Task, task)
    return "regression" if is_regression(y) else "classification"
