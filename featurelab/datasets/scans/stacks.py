"""Stacks: the stored planes that make up one picture or volume, and the plane it is cut in."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from featurelab.base.cache.keys import hash_values
from featurelab.datasets.scans.assembly import Assembly, File, Part
from featurelab.datasets.scans.formats.common import Frame, Header, check_size, square_shape
from featurelab.datasets.scans.geometry import NO_TURN, Grid, Turn

_SAME_PLACE = 0.01  # Millimetres.
_PARALLEL = 0.02  # The difference of two slices' steps, in pixels.
_EVEN = 0.25  # How far a slice may lie from its place in an even grid, in slices.


class Member(NamedTuple):
    """One stored plane of a file."""

    header: Header
    plane: int

    @property
    def frame(self) -> Frame:
        return self.header.frames[self.plane] if self.header.frames else Frame()


@dataclass(eq=False, slots=True)
class Stack:
    """A picture, or the planes of one volume in their stored order."""

    name: str  # That of its first file. The volumes of one series or file share it.
    members: list[Member]
    grid: Grid | None = None  # As stored. Without `placed`, only its directions are known.
    placed: bool = False
    even: bool = False  # Its planes fill the grid, so it can be cut across them.
    number: int = 1  # Which of the volumes of its series or file it is.
    parted: bool = False  # Its file, or its series of single frames, has other volumes.
    sequence: str = ""
    plane: str = ""
    turn: Turn = NO_TURN
    first_index: int = 0  # That of its first slice, where a file has several volumes.

    def __len__(self) -> int:
        return self.grid.turned(self.turn).shape[0] if self.grid else len(self.members)

    @property
    def header(self) -> Header:
        """The header of its first file."""
        return self.members[0].header

    @property
    def headers(self) -> list[Header]:
        """The header of each of its files."""
        if self.header.slices > 1 or len(self.members) == 1:
            return [self.header]
        return [member.header for member in self.members]

    @property
    def recut(self) -> bool:
        """Whether its slices lie across its stored planes."""
        return self.turn[0][0] != 0

    @property
    def by_frame(self) -> bool:
        """Whether each slice is a stored plane that is read, and named, by itself."""
        return not self.recut and (self.header.format == "dicom" or len(self.headers) > 1)

    @property
    def changed(self) -> bool:
        """Whether featurelab 0.1.0 made other pictures of these files, whatever their pixels."""
        if self.header.grid:
            return self.plane != (self.header.grid.thick_plane(slabs=False) or "axial")
        turned = self.recut or self.turn[1:] != NO_TURN[1:]
        return turned or self.parted or any(member.header.unpacked for member in self.members)

    def cut(self, plane: str = "auto", usual: str = "axial") -> None:
        """Choose the slices' plane: `plane` if it can be had, or for "auto" the `usual` one."""
        if self.grid is None:
            return
        if plane == "stored" or not self.even:
            self.plane = self.grid.plane()
        elif plane == "auto" or min(self.grid.shape) == 1:
            self.plane = self.grid.thick_plane() or usual
        else:
            self.plane = plane
        self.turn = self.grid.turn_to(self.plane)

    def check_size(self) -> None:
        """Refuse a volume that would take too much memory, or whose pixels are too thin."""
        grid = self.grid and self.grid.turned(self.turn)
        if shape := grid.shape[1:] if grid else self.header.shape[:2]:
            check_size(len(self), *shape)
            aspect = grid.aspect if grid else self.header.aspect
            check_size(1, *square_shape(shape[0], shape[1], aspect))

    def without(self, names: Collection[str]) -> "Stack | None":
        """Return what is left of it without some files, if anything is."""
        members = [member for member in self.members if member.header.name not in names]
        if not members:
            return None
        grid, placed, even = _frames_grid(members)
        rest = replace(self, members=members, grid=grid, placed=placed, even=even)
        rest.cut(self.plane)
        return rest

    def assembly(self, files: Mapping[Path, File] | None = None) -> Assembly:
        """Return the whole volume's assembly. Its files are hashed unless they are given."""
        files = files or {header.path: File.at(header.path) for header in self.headers}
        return self._assemble(self.members, self.grid, self.turn, files, self.changed)

    def slices(self, files: Mapping[Path, File]) -> list[tuple[Header, int | None, Assembly, int]]:
        """List the slices in order: each one's file, index in it, assembly and place in that."""
        if not self.by_frame:
            whole, count = self.assembly(files), len(self)
            lone = count == 1 and not self.parted
            indices = [None] if lone else range(self.first_index, self.first_index + count)
            return [(self.header, index, whole, place) for place, index in enumerate(indices)]
        slices, changed, turn = [], self.changed, ((0, 1), *self.turn[1:])
        for member in self.members[:: self.turn[0][1]]:
            grid, index = self.grid, member.plane if member.header.slices > 1 else None
            if grid and self.placed:  # At its own position, since gaps may be uneven.
                steps, origin = grid.affine[:3, :3].T, np.array(member.frame.origin)
                grid = Grid.from_steps((1, *grid.shape[1:]), steps, origin)
            frame = self._assemble([member], grid, turn, files, changed)
            slices.append((member.header, index, frame, 0))
        return slices

    def _assemble(
        self,
        members: list[Member],
        grid: Grid | None,
        turn: Turn,
        files: Mapping[Path, File],
        changed: bool,
    ) -> Assembly:
        parts = []
        for path, run in groupby(members, lambda member: member.header.path):
            headers, planes = zip(*run, strict=True)
            parts.append(Part(files[path], planes, len(planes) < headers[0].slices))
        digest = parts[0].file.digest
        # Otherwise the features that 0.1.0 stored under the file's own hash still serve.
        if changed or len(parts) > 1 or members[0].header.padded:
            digest = hash_values([(part.file.digest, part.planes) for part in parts], turn)
        grid = grid and grid.turned(turn)
        aspect = grid.aspect if grid else members[0].header.aspect
        return Assembly(tuple(parts), turn, aspect, grid if self.placed else None, digest)


def make_stacks(
    headers: Iterable[Header], plane: str = "auto", usual: str = "axial"
) -> list[Stack]:
    """Gather files into volumes, and choose each one's plane as `Stack.cut` does."""
    stacks = []
    for files in _group(headers, _series):
        if files[0].slices > 1:  # Each file holds whole volumes, as mosaics and enhanced files do.
            ordered = sorted(files, key=lambda header: header.instance)
            each = [stack for header in ordered for stack in _cut([header], False, plane, usual)]
            stacks += _numbered(each)
        else:
            folders = _by_folder(files)
            parted = len(folders) > 1 and _apart(files)
            stacks += [s for part in folders for s in _numbered(_cut(part, parted, plane, usual))]
    return stacks


def _cut(files: list[Header], parted: bool, plane: str, usual: str) -> list[Stack]:
    volumes = _volumes(files)
    for stack in volumes:
        stack.parted = parted or len(volumes) > 1
        stack.cut(plane, usual)
    # Slices that are cut anew are numbered after those that are named by their frame.
    start = files[0].slices if any(stack.by_frame for stack in volumes) else 0
    for stack in volumes:
        stack.first_index, start = start, start + len(stack)
    return volumes


def _numbered(volumes: list[Stack]) -> list[Stack]:
    for number, stack in enumerate(volumes, 1):
        stack.name, stack.number = volumes[0].name, number
    return volumes


def _series(header: Header) -> Hashable:
    if header.series and header.slices > 1 and not header.grid:
        return header.issuer, header.patient, header.series, header.path.parent
    return series_key(header)


def series_key(header: Header) -> Hashable:
    """Return what the single-frame files of one DICOM series share. Any other file stands alone."""
    stacked = header.series and header.slices == 1 and not header.grid
    return (header.issuer, header.patient, header.series, header.shape) if stacked else header.name


def _group(values: Iterable, key: Callable[..., Hashable]) -> list[list]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return list(groups.values())


def _apart(files: list[Header]) -> bool:
    """Tell whether no two files have one position and one number."""
    return len({(header.frames[0].origin, header.instance) for header in files}) == len(files)


def _by_folder(files: list[Header]) -> list[list[Header]]:
    """Part a series by folder where its files repeat, as when an anonymiser reuses one UID."""
    numbers = [header.instance for header in files if header.instance]
    if len(files) == 1 or (len(set(numbers)) == len(numbers) and _apart(files)):
        return [files]
    return _group(files, lambda header: header.path.parent)


def _volumes(files: list[Header]) -> list[Stack]:
    first = files[0]
    if first.grid:
        count = first.grid.shape[0]
        volumes = [range(start, start + count) for start in range(0, first.slices, count)]
        return [
            Stack(first.name, [Member(first, k) for k in planes], first.grid, True, True)
            for planes in volumes
        ]
    ordered = sorted(files, key=lambda header: header.instance)
    members = [Member(header, plane) for header in ordered for plane in range(header.slices)]
    if not first.frames:
        return [Stack(first.name, members)]
    parts = [volume for parallel in _parallel(members) for volume in _one_at_each_place(parallel)]
    return [Stack(part[0].header.name, part, *_frames_grid(part)) for part in parts]


def _parallel(members: list[Member]) -> list[list[Member]]:
    """Part frames by their orientation and spacing."""
    kinds: list[tuple[float, ...]] = []

    def kind_of(member: Member) -> tuple[float, ...]:
        if not (steps := member.frame.steps) or steps in kinds:
            return steps
        slack = _PARALLEL * np.abs(steps).max()
        near = next((kind for kind in kinds if np.allclose(kind, steps, 0, slack)), None)
        if near is None:
            kinds.append(steps)
        return near or steps

    return _group(members, kind_of)


def _normal(frame: Frame) -> np.ndarray:
    normal = np.cross(frame.steps[3:], frame.steps[:3])
    return normal / np.linalg.norm(normal)


def _places(members: list[Member]) -> np.ndarray:
    """Rank parallel frames along their normal. Frames with no position all have one place."""
    if not all(member.frame.origin for member in members):
        return np.zeros(len(members), int)
    depths = np.array([member.frame.origin for member in members]) @ _normal(members[0].frame)
    distinct, ranks = np.unique(depths, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=distinct[0]) > _SAME_PLACE)[ranks]


def _one_at_each_place(members: list[Member]) -> list[list[Member]]:
    """Part frames that share positions: by echo, phase or time, and then by their order."""
    kinds = [members]
    if _places(members).max() + 1 < len(members):
        kinds = _group(sorted(members, key=lambda m: m.frame.kind), lambda m: m.frame.kind)
    volumes: list[list[Member]] = []
    for alike in kinds:
        places = _places(alike)
        if not places.any():
            volumes.append(alike)
            continue
        seen: Counter[int] = Counter()
        rounds = defaultdict(list)
        for row in np.argsort(places, kind="stable"):
            rounds[seen[places[row]]].append(alike[row])
            seen[places[row]] += 1
        volumes += rounds.values()
    return volumes


def _frames_grid(members: list[Member]) -> tuple[Grid | None, bool, bool]:
    """Return the grid of parallel frames in order, whether it is placed, and whether it is even."""
    first, count = members[0].frame, len(members)
    if not first.steps:
        return None, False, False
    step, origin, even = _normal(first) * first.thickness, np.zeros(3), False
    if placed := bool(first.origin) and _places(members).max() + 1 == count:
        origins = np.array([member.frame.origin for member in members])
        origin, step = origins[0], (origins[-1] - origins[0]) / (count - 1) if count > 1 else step
        strays = np.linalg.norm(origins - origin - np.outer(range(count), step), axis=1)
        # Slices that were sorted into folders, such as classes, must stay the slices they are.
        together = len({member.header.path.parent for member in members}) == 1
        even = together and bool(strays.max() < _EVEN * np.linalg.norm(step))
    steps = np.vstack([step, np.reshape(first.steps, (2, 3))])
    return Grid.from_steps((count, *members[0].header.shape[:2]), steps, origin), bool(placed), even
