"""What a column's name and first values say about its being an id."""

import re
from itertools import count

from featurelab.datasets.tables.columns import plain_name
from featurelab.datasets.tables.frames import Frame

ID_ROLES = ("patient", "id", "accession", "series", "file")

_ENDS_IN_ID = re.compile(r"([\W_][iI][dD]|[a-z]I[dD])$")
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
# What pandas, R and people call the numbers of the rows.
_ROW_NUMBERS = re.compile(
    r"|unnamed\d*|(level|index|x)?\d?|(row|s|sl|sr)?(no|nr|num|number|names?)?"
)


def is_named_as_id(frame: Frame, column: int) -> bool:
    """Tell whether a column is named as an id, and its values could be ids."""
    name, role = frame.names[column], frame.roles[column]
    plain = name[-2:].lower() == "id" and bool(role or _ENDS_IN_ID.search(name))
    if not plain and role not in ID_ROLES:
        return False
    factor = frame.factor(column)
    if not factor.levels or any(map(_FRACTION.fullmatch, factor.levels[:1000])):
        return False
    # A vague name, such as "number" or "index", may be a measurement's unless no value repeats.
    plain = plain or role == "patient" or name.lower().endswith(("sample", "file"))
    return plain or not factor.repeats


def is_row_index(frame: Frame, column: int) -> bool:
    """Tell whether a column holds the numbers that a program gave the rows, in any order."""
    if not _ROW_NUMBERS.fullmatch(plain_name(frame.names[column])):
        return False
    factor = frame.factor(column)
    if not factor.levels or not all(map(str.isdecimal, factor.levels)):
        return False
    # Rows may have been filtered out, but numbers far beyond the count of rows are real ids.
    return min(map(int, factor.levels)) <= len(factor.levels)


def counts_rows(frame: Frame, column: int) -> bool:
    """Tell whether a column runs 0, 1, 2 or 1, 2, 3, so that it says nothing but the order."""
    levels, n_rows = frame.factor(column).levels, len(frame.places)
    first = int(levels[:1] == ["1"])
    counted = map(str, count(first))
    return len(levels) == n_rows and all(map(str.__eq__, levels, counted))
