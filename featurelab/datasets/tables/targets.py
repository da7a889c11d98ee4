"""A table's target: which rows have one, its values, and the task."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.notes import Caution, Note
from featurelab.base.tasks import TASKS, Task, decide_task, guess_task
from featurelab.datasets.tables.columns import WEAK_LABELS, choose_column, merging_note, some
from featurelab.datasets.tables.encoding import learn_codes
from featurelab.datasets.tables.factors import Cells, Factor, factorize
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.numbers import GAP_WORDS, is_numeral, parse_columns, plain_floats

_PADDED = re.compile(r"0\d")


@dataclass
class Target:
    """What is to be predicted, for the rows that say.

    Attributes
    ----------
    values : ndarray of shape (n_labelled,)
    rows : ndarray of shape (n_labelled,)
        The rows that have a label.
    codes : ndarray of shape (n_labelled,)
        The distinct values, numbered from 0; if they are numbers, in their order.
    """

    name: str
    task: Task
    values: np.ndarray
    rows: np.ndarray
    codes: np.ndarray


def choose_target(frame: Frame, name: str | None) -> int | None:
    """Find the column that the user named, or else the only one that is named like a target."""
    if name is not None:
        return choose_column(frame.path, frame.names, "label", name, "--target")
    likely = [column for column, role in enumerate(frame.roles) if role == "label"]
    names = [frame.names[column] for column in likely]
    if frame.usual_target is not None and all(name.lower() in WEAK_LABELS for name in names):
        return frame.usual_target
    found = choose_column(frame.path, names, "label", None, "--target")
    return None if found is None else likely[found]


def read_target(
    cells: Cells,
    task: str,
    name: str,
    where: Callable[[int], str],
    notes: list[str],
    factor: Callable[[], Factor] | None = None,
) -> Target:
    """Read a column as numbers if its labels are, and otherwise as text, and decide the task.

    `factor` returns the column's levels, where the caller may have found them already.
    """
    check_choice("task", task, TASKS)
    if task == "auto" and pa.types.is_dictionary(cells.type):
        task = "classification"  # The file declares it.
    numbers = _fractions(cells) if task != "classification" else None
    if numbers is None:
        labels = factor() if factor else factorize(cells)
        numbers = _as_numbers(labels, task, name, where)
    if numbers is not None:
        numbers = _without_codes(numbers, task, name, where, notes)
        rows = np.flatnonzero(~np.isnan(numbers))
        values = numbers[rows]
        codes = np.unique(values, return_inverse=True)[1]
        if (values == np.round(values)).all() and np.abs(values).max(initial=0) < 2**53:
            values = values.astype(int)
        elif task == "classification":  # scikit-learn takes no fractions for classes.
            values = values.astype(str)
    else:
        rows = np.flatnonzero(labels.codes >= 0)
        codes = labels.codes[rows] if labels.n_gaps else labels.codes
        values = np.array(list(labels.levels), dtype=str).take(codes)
        if labels.merged:
            notes.append(merging_note("labels", labels.merged))

    decided = decide_task(values, task, name)
    reading = "a quantity" if decided == "regression" else "classes"
    other = "classification" if decided == "regression" else "regression"
    in_doubt = task == "auto" and values.dtype.kind == "i" and len(rows) and np.ptp(values) > 2
    remedy = f" If that is wrong, give --task {other}." if in_doubt else ""
    notes.append(Note(f"The target is {name!r}, read as {reading}.{remedy}"))
    return Target(name, decided, values, rows, codes)


def parse_target(
    cells: Sequence[str],
    task: str = "auto",
    *,
    name: str,
    where: Callable[[int], str],
    notes: list[str],
) -> tuple[np.ndarray, Task]:
    """Return the values and the task of a target that must have a label in every cell."""
    target = read_target(pa.array(cells, pa.string()), task, name, where, notes)
    if len(target.rows) < len(cells):
        row = min(set(range(len(cells))) - set(target.rows))
        raise InputError(
            f"{where(row)}: {cells[row]!r} is no label; correct it, or empty the cell."
        )
    return target.values, target.task


def _fractions(cells: Cells) -> np.ndarray | None:
    """Convert a plain column of measurements at once, rather than a distinct value at a time."""
    if not re.fullmatch(r"-?\d+\.\d*[1-9]\d*", str(cells[0].as_py())):
        return None
    return plain_floats([cells])[0]


def _as_numbers(
    labels: Factor, task: str, name: str, where: Callable[[int], str]
) -> np.ndarray | None:
    """Return each row's number, or None for labels that are text. Codes such as 007 stay text."""

    def where_level(level: int) -> str:
        return where(int(np.argmax(labels.codes == level)))

    def parse(levels: Sequence[int]) -> np.ndarray:
        cells = pa.array([labels.levels[level] for level in levels], pa.string())
        (found,) = parse_columns([cells], lambda _, i: where_level(levels[i]), only_numbers=True)
        numbers = np.full(len(labels.levels) + 1, np.nan)
        numbers[levels] = found
        return numbers[labels.codes]

    is_digits = list(map(is_numeral, labels.levels))
    if task != "regression" and not any(is_digits):
        return None
    numerals = [level for level, digits in enumerate(is_digits) if digits]
    others = [level for level, digits in enumerate(is_digits) if not digits]
    n_others, n_numerals = labels.counts[others].sum(), labels.counts[numerals].sum()
    if task != "regression" and (n_others >= n_numerals or any(map(_PADDED.match, labels.levels))):
        return None
    if task == "classification" and others:
        return None
    numbers = parse(numerals) if numerals else np.full(len(labels.codes), np.nan)
    if not others:
        return numbers

    # Classes can mix, as stages 1, 2, 3a and 3b do. A quantity can't, and a lone word is a slip.
    quantity = task == "regression" or guess_task(numbers, name) != "classification"
    if not quantity and (n_others > 1 or n_numerals < 10):
        return None
    if odd := [level for level in others if labels.levels[level].lower() not in GAP_WORDS]:
        raise InputError(
            f"{where_level(odd[0])}: {labels.levels[odd[0]]!r} is not a number, as the target's "
            "other values are. Correct it or empty the cell; if the values name classes, give "
            "task='classification' (--task classification)."
        )
    return numbers


def _without_codes(
    numbers: np.ndarray, task: str, name: str, where: Callable[[int], str], notes: list[str]
) -> np.ndarray:
    """Put NaN for codes such as -9999. Among classes, 999 may be a class."""
    if np.isinf(numbers).any():
        raise InputError(f"{where(int(np.isinf(numbers).argmax()))} is infinite; correct it.")
    known = numbers.astype(float)
    if learn_codes(known[:, None])[1]:
        if (guess_task(known, name) if task == "auto" else task) == "classification":
            known = np.where(numbers > 0, numbers, known)
        if codes := [f"{code:g}" for code in np.unique(numbers[known != numbers]) if code == code]:
            notes.append(Caution(f"Took {some(codes)} in the target to mean that there is none."))
    return known
