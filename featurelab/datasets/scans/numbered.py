"""Numbered pictures in a patient's folder, which are the slices of one volume."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.names import SEQUENCE_WORDS, stem_of
from featurelab.datasets.scans.stacks import Member, Stack
from featurelab.datasets.scans.survey import Slice

_LAST_NUMBER = re.compile(r"(\d{1,18})\D*$")


def patient_folders(items: Sequence[Slice], patients: Iterable[str]) -> set[Path]:
    """Return the folders whose images all have one known patient."""
    found = defaultdict(set)
    for item, patient in zip(items, patients, strict=True):
        found[item.header.path.parent].add(patient)
    return {folder for folder, ids in found.items() if len(ids) == 1 and "" not in ids}


def numbered_stacks(pictures: Iterable[Stack], folders: Collection[Path]) -> list[Stack]:
    """Join the pictures of each folder whose names differ only by their last number."""
    runs: defaultdict[tuple[object, ...], list[tuple[int, Stack]]] = defaultdict(list)
    for picture in pictures:
        header = picture.header
        if header.format == "pictures" and header.slices == 1 and header.path.parent in folders:
            stem = stem_of(header)
            # The digit of "t1" or "t2" numbers nothing.
            plain = SEQUENCE_WORDS.sub(lambda found: "-" * len(found[0]), stem)
            if number := _LAST_NUMBER.search(plain):
                around = stem[: number.start(1)], stem[number.end(1) :], header.path.suffix
                runs[header.path.parent, *around].append((int(number[1]), picture))
    ordered = ([p for _, p in sorted(run, key=lambda pair: pair[0])] for run in runs.values())
    return [_joined([p.header for p in run], run[0].sequence) for run in ordered if len(run) > 1]


def _joined(headers: list[Header], sequence: str) -> Stack:
    return Stack(headers[0].name, [Member(header, 0) for header in headers], sequence=sequence)
