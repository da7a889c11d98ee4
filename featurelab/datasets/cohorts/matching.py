"""From a data set's images to each patient's sequences, with one mask on one grid."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np

from featurelab.base.notes import Caution
from featurelab.base.threads import worker_threads
from featurelab.datasets.cohorts.naming import is_one_picture
from featurelab.datasets.cohorts.scans import Lesion, Scan, stack_planes
from featurelab.datasets.scans.imageset import ImageSet
from featurelab.datasets.scans.stacks import Stack
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import some

_OVERLAP = 0.5  # Of the smaller volume.
_NUMBERS = re.compile(r"(\d{1,18})")


@dataclass(eq=False)
class _Candidate:
    """A scan that may stand for its sequence. `mask_name` is that of its mask's file."""

    sequence: str
    items: list[Slice]
    scan: Scan
    mask_name: str

    @property
    def name(self) -> str:
        return self.items[0].header.name

    @property
    def sides(self) -> tuple[int, ...]:
        return len(self.items), *_largest(self.items)


def rows_by_stack(data: ImageSet) -> dict[Stack, list[int]]:
    """Return the rows of each volume, run of pictures or lone picture."""
    assert data.surveyed is not None
    rows = defaultdict(list)
    for row, item in enumerate(data.surveyed):
        rows[item.volume].append(row)
    return rows


def match_scans(
    data: ImageSet,
    stacks: Mapping[Stack, tuple[str, str]],
    order: Sequence[str],
    with_masks: bool,
    notes: list[str],
) -> dict[str, dict[str, Scan]]:
    """Return each patient's scans by sequence. `stacks` gives each one's patient and sequence."""
    parts: defaultdict[tuple[str, str, object], list[int]] = defaultdict(list)
    for stack, rows in rows_by_stack(data).items():
        if stack in stacks and stacks[stack][1] in order:
            place = stack.header.path.parent if is_one_picture(stack) else stack
            parts[*stacks[stack], place] += rows
    candidates = defaultdict(list)
    with worker_threads() as pool:  # Each decodes its mask.
        made = pool.map(lambda part: _candidate(data, part[1], parts[part], with_masks), parts)
        for (patient, _, _), candidate in zip(parts, made, strict=True):
            candidates[patient].append(candidate)

    patients, unused = {}, []
    for patient, found in candidates.items():
        chosen = _choose(found, order)
        unused += [candidate.name for candidate in found if candidate not in chosen]
        anchor = next((candidate for candidate in chosen if candidate.scan.lesion), None)
        patients[patient] = {c.sequence: _beside(c, anchor) if anchor else c.scan for c in chosen}
    if unused:
        public = (
            f"Left out {len(unused):,} scan(s) of a sequence that their patient has twice or more, "
            "for the one with a mask, or else the one beside the others or with most slices; "
            "choose with --series."
        )
        notes.append(Caution(public, f"See {some(unused, 3)}."))
    return patients


def _candidate(data: ImageSet, sequence: str, rows: list[int], with_masks: bool) -> _Candidate:
    assert data.surveyed is not None
    stack, masks = data.surveyed[rows[0]].volume, data.masks if with_masks else None
    if stack.header.format != "dicom" and is_one_picture(stack):
        rows = sorted(rows, key=lambda row: _in_numeric_order(data.files[row]))
    items = list(data.surveyed[rows])
    chosen = [masks.stack_for(item) if masks else None for item in items]
    marked = next((i for i, mask in enumerate(chosen) if mask), None)
    by_slice = stack.by_frame and any(mask and not mask.grid for mask in chosen)

    volume = stack.assembly() if stack.placed and not by_slice else None
    mask, spacing = None, [1.0, 1.0, 1.0]
    if volume and volume.grid:
        spacing = volume.grid.spacing.tolist()
        mask = masks.of_volume(items[marked], volume) if masks and marked is not None else None
    else:
        if stack.grid:  # Its images have been stretched until their pixels are square.
            across, *within = stack.grid.turned(stack.turn).spacing.tolist()
            spacing = [across, min(within), min(within)]
        planes = [masks.of_slice(item) if masks else None for item in items]
        blank = np.zeros((0, 0), bool)
        mask = stack_planes([blank if p is None else p for p in planes], _largest(items))
    lesion = None if mask is None else Lesion.of(mask)
    grid = volume.grid if volume else None
    scan = Scan(tuple(data.images[rows]), volume, tuple(spacing), grid, lesion)
    return _Candidate(sequence, items, scan, next((m.name for m in chosen if m), ""))


def _largest(items: Sequence[Slice]) -> list[int]:
    return [max(item.shape[axis] for item in items) for axis in (0, 1)]


def _in_numeric_order(name: str) -> list[object]:
    return [int(part) if i % 2 else part for i, part in enumerate(_NUMBERS.split(name))]


def _choose(found: list[_Candidate], order: Sequence[str]) -> list[_Candidate]:
    """Take one scan of each sequence, from the visit that has the mask where there are several."""
    first = min(found, key=lambda c: (not c.scan.lesion, order.index(c.sequence), -len(c.items)))

    def merit(candidate: _Candidate) -> tuple[bool, int, int]:
        shared = set(PurePath(candidate.name).parents) & set(PurePath(first.name).parents)
        return bool(candidate.scan.lesion), len(shared), len(candidate.items)

    rivals = ([c for c in found if c.sequence == sequence] for sequence in order)
    return [max(alike, key=merit) for alike in rivals if alike]


def _beside(candidate: _Candidate, anchor: _Candidate) -> Scan:
    """Put a scan on the grid of the one with the mask, unless it has a mask drawn for itself."""
    scan, target = candidate.scan, anchor.scan
    if scan.lesion and candidate.mask_name != anchor.mask_name:
        return scan
    if scan.grid and target.grid:
        spaces = {each.items[0].header.space for each in (candidate, anchor)} - {""}
        overlap = max(scan.grid.share_inside(target.grid), target.grid.share_inside(scan.grid))
        together = len(spaces) < 2 and overlap >= _OVERLAP
    else:
        together = not (scan.grid or target.grid) and candidate.sides == anchor.sides
    if not together:
        return scan
    return replace(scan, grid=target.grid, spacing=target.spacing, lesion=target.lesion)


def split_channels(
    scans: Mapping[str, Scan], channels: Sequence[str], sequences: Sequence[str]
) -> dict[str, Scan]:
    """Make the chosen colours of a patient's only scan its sequences."""
    (scan,) = scans.values()
    return {name: replace(scan, channel=channels.index(name)) for name in sequences}
