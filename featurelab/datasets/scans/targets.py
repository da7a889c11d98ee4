"""The images' labels as classes, or as the numbers of a regression."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from featurelab.datasets.scans.labels import Labels, SheetRow
from featurelab.datasets.tables.columns import unify

if TYPE_CHECKING:
    from featurelab.base.tasks import Task


def read_target(
    cells: list[str], rows: Sequence[SheetRow], sheet: Labels | None, task: str, notes: list[str]
) -> tuple[np.ndarray, "Task"]:
    """Decide the task, and return each image's value. `sheet` is given if the cells are its own."""
    if task == "classification" or not (task == "regression" or (sheet and _mostly_digits(cells))):
        return np.array(unify(cells, "classes", notes)), "classification"
    from featurelab.datasets.tables.targets import parse_target  # It imports Arrow.

    # A row counts once, or a patient's many slices would make every age look like a class.
    sources = [row.line for row in rows] if sheet else cells
    distinct = dict(zip(sources, cells, strict=True))
    names, said = list(distinct), list[str]()
    values, decided = parse_target(
        list(distinct.values()),
        task=task,
        name=sheet.label_name if sheet else "",
        where=lambda i: f"{sheet.path}, line {names[i]}" if sheet else f"The class {names[i]!r}",
        notes=said,
    )
    if decided == "classification":  # Classes keep the sheet's spelling.
        return np.array(unify(cells, "classes", notes)), decided
    notes += said
    numbers = dict(zip(names, values.astype(float).tolist(), strict=True))
    return np.array([numbers[source] for source in sources]), decided


def _mostly_digits(cells: list[str]) -> bool:
    distinct = set(cells)
    return 2 * sum(any(map(str.isdigit, cell)) for cell in distinct) >= len(distinct) > 2
