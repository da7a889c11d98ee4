"""Where each file lies among the folders."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.names import SIDES, folders_of


class Place(NamedTuple):
    """Where a file lies: its side of a given split, if any, and the folders that tell it apart."""

    side: str
    folders: tuple[str, ...]


def find_places(headers: Sequence[Header]) -> list[Place]:
    """Set aside the folders that all files share, and those that name a side."""
    paths = [tuple(folders_of(header)) for header in headers]
    sides = {SIDES.get(folder.lower()) for path in set(paths) for folder in path}
    named = SIDES if "train" in sides and len(sides - {None}) > 1 else {}
    plain = {path: [f for f in path if f.lower() not in named] for path in set(paths)}
    # Files beside the folders, such as a stray figure, don't count against a shared parent.
    levels = zip(*filter(None, plain.values()), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    shared = min(shared, max(map(len, plain.values())) - 1)  # The last may be the only class.
    places = {
        path: Place(
            next((named[f.lower()] for f in path if f.lower() in named), ""),
            tuple(folders[max(shared, 0) :]),
        )
        for path, folders in plain.items()
    }
    return [places[path] for path in paths]
