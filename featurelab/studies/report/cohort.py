"""Who is in a study, and what was left out of it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from featurelab.base.notes import Exclusion
from featurelab.base.tasks import Task


def cohort_table(target: NDArray, groups: NDArray | None, task: Task, unit: str) -> pd.DataFrame:
    """Count the rows, which are `unit`, and the groups: by class, or beside a quantity's range."""
    rows = pd.DataFrame(
        {"Class": target, "group": np.arange(len(target)) if groups is None else groups}
    )
    total = {unit: [len(rows)], "Patients or groups": [rows["group"].nunique()]}
    if task == "regression":
        quartiles = np.percentile(target, [0, 25, 50, 75, 100])
        names = ("Least", "Lower quartile", "Median", "Upper quartile", "Most")
        return pd.DataFrame(total | {n: [q] for n, q in zip(names, quartiles, strict=True)})
    by_class = rows.groupby("Class")["group"].agg(["size", "nunique"]).set_axis(list(total), axis=1)
    return pd.concat([by_class.reset_index(), pd.DataFrame({"Class": ["(all)"], **total})])


def exclusion_table(notes: Iterable[str]) -> pd.DataFrame:
    """Count what the loaders left out, by reason."""
    found = [(note.reason, note.n_items) for note in notes if isinstance(note, Exclusion)]
    table = pd.DataFrame(found, columns=["Left out", "Count"])
    return table.groupby("Left out", sort=False, as_index=False).sum()
