"""The largest tables that are read. Each is checked before the values are."""

from math import prod
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile

from featurelab.base.errors import InputError

MAX_SIDE = 2_000_000
MAX_CELLS = 500_000_000
MAX_TEXT_CELLS = 100_000_000
MAX_BYTES = 4_000_000_000
MAX_TEXT_BYTES = 2_000_000_000
MAX_EXCEL_BYTES = 1_000_000_000
MAX_STRUCT_BYTES = 500_000_000  # The largest scan in doubles, with its mask.


def check_limit(path: Path, count: int, limit: int, unit: str) -> None:
    """Refuse a count that is past its limit."""
    if count > limit:
        raise InputError(
            f"{path} has {count:,} {unit}, past the limit of {limit:,}. Use a part of it, or "
            "give a selector the matrix itself, in Python."
        )


def check_shape(path: Path, shape: tuple[int, ...], max_cells: int | None) -> None:
    """Refuse a table with too many rows, columns or cells. A sparse one has no `max_cells`."""
    if max_cells:
        check_limit(path, prod(shape), max_cells, "cells")
    check_limit(path, max(shape, default=0), MAX_SIDE, "rows or columns")


def check_unzipped(path: Path, file: Path | BinaryIO, limit: int) -> None:
    """Refuse an archive that unpacks to too much. `zipfile` never reads past the stated sizes."""
    with ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(path, size, limit, "bytes once unpacked")
