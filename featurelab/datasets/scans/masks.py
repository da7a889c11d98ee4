"""Each image's lesion mask, on the image's own grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from featurelab.base.errors import InputError
from featurelab.datasets.scans.assembly import Assembly, File, take_planes
from featurelab.datasets.scans.discovery import Files, Log, files_beside, list_files, read_headers
from featurelab.datasets.scans.formats import decode, reading
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.geometry import NO_TURN, Grid, Turn, resample, turn_values
from featurelab.datasets.scans.intensity import find_window
from featurelab.datasets.scans.pairing import (
    Match,
    match_masks,
    may_be_mask,
    names_brain,
    names_lesion,
    split_masks,
)
from featurelab.datasets.scans.stacks import Stack, make_stacks
from featurelab.datasets.scans.survey import Slice

_BRAIN_SHARE = 0.3  # Of the head. Large tumours take a sixth of the brain.
_MAX_LABELS = 16


class Masks:
    """Pairs a data set's scans with masks. Nothing is read until a mask is asked for.

    `masks` lie among the scans, and more may lie beside the `lone` files that were named one by
    one. A `folder` of masks, as its files, is used in place of both.
    """

    def __init__(
        self, scans: Sequence[Header], masks: Sequence[Header], folder: Files | None, lone: Files
    ) -> None:
        self._scans, self._among, self._folder, self._lone = scans, masks, folder, lone
        self._chosen: dict[Stack | str, Stack | None] = {}

    def in_folder(self, folder: str | Path) -> "Masks":
        """Return the pairing of the same scans with the masks in a folder."""
        return Masks(self._scans, (), list_files(Path(folder).expanduser(), Log()), [])

    def of_slice(self, item: Slice) -> np.ndarray | None:
        """Return a boolean mask with the height and width of the image's pixels, or None."""
        if (volume := self.of_volume(item, item.assembly)) is None:
            return None
        plane = volume[item.place]
        height, width, _ = item.shape
        if plane.shape == (height, width):
            return plane.copy()
        return np.array(Image.fromarray(plane).resize((width, height), Image.Resampling.NEAREST))

    def of_volume(self, item: Slice, assembly: Assembly) -> np.ndarray | None:
        """Return the mask of `assembly.values()`, which is the slice's own or its stack's."""
        if item.header.format == "figshare" and self._folder is None:
            return _inside_figshare(item.header.path)
        mask = self.stack_for(item)
        return _on_grid(mask, item.header.name, item.shape, assembly) if mask else None

    def stack_for(self, item: Slice) -> Stack | None:
        """Return the file or files of a slice's mask, unless it has none or holds its own."""
        name = item.header.name
        choice = item.volume if self._are_volumes(name) else name
        if choice not in self._chosen:
            self._chosen[choice] = self._choose(item)
        return self._chosen[choice]

    @cached_property
    def _stacks(self) -> dict[str, Stack]:
        log = Log()
        if self._folder is None:
            beside = read_headers((f for f in files_beside(self._lone) if may_be_mask(f[0])), log)
            masks = [*self._among, *(split_masks([*self._scans, *beside])[1] if beside else ())]
        else:
            masks = read_headers(self._folder, log)
            log.check_readable(skip=False)
        return {stack.header.name: stack for stack in make_stacks(masks, "stored")}

    @cached_property
    def _matches(self) -> dict[str, list[Match]]:
        headers = [stack.header for stack in self._stacks.values()]
        return match_masks(self._scans, headers, apart=self._folder is not None)

    def _are_volumes(self, name: str) -> bool:
        """Tell whether the masks in question serve the whole stack, so one choice does too."""
        matches = self._matches.get(name, ())
        return bool(matches) and all(self._stacks[match.mask.name].grid for match in matches)

    def _choose(self, item: Slice) -> Stack | None:
        scan = item.header
        matches = [m for m in self._matches.get(scan.name, ()) if not names_brain(m.mask, scan)]
        near = [m for m in matches if not _lies_elsewhere(self._stacks[m.mask.name], item.volume)]
        if stray := [m.mask.name for m in matches if not near and not m.mask.segments]:
            raise InputError(
                f"The mask {stray[0]} lies wholly outside {scan.name}, by their headers; save it "
                "with the scan's geometry, or register it to the scan."
            )
        matches = near
        # A picture's only mask, or one that the user pointed to, is taken on trust.
        if len(matches) > 1 or (item.volume.grid and self._folder is None):
            matches = [m for m in matches if names_lesion(m.mask) or not self._fills_head(m, item)]
        if not matches:
            return None
        best, *others = sorted(matches, key=lambda match: match.rank, reverse=True)
        if tie := [m.mask.name for m in others if m.rank == best.rank and m.mask is not best.mask]:
            raise InputError(
                f"{best.mask.name} and {tie[0]} both fit {scan.name}; keep one mask, or put the "
                "right ones in a folder and give it with --masks."
            )
        if best.rival:
            raise InputError(
                f"The mask {best.mask.name} fits both {scan.name} and {best.rival}; name it after "
                "its scan, in folders like the scan's."
            )
        return self._stacks[best.mask.name]

    def _fills_head(self, match: Match, item: Slice) -> bool:
        mask = self._stacks[match.mask.name]
        whole = item.volume.assembly() if mask.grid and item.volume.by_frame else item.assembly
        values = whole.values()
        low, high = find_window(values)
        head = np.count_nonzero(values > low + 0.1 * (high - low)) / values.size
        share = _on_grid(mask, item.header.name, item.shape, whole).mean()
        return bool(share > _BRAIN_SHARE * head > 0)


def marked(values: np.ndarray, lossy: bool = False) -> np.ndarray:
    """Tell a mask's marks from the noise that interpolation and compression leave around them."""
    top = np.nanmax(values, initial=0)
    if top < 100:  # Labels or probabilities.
        return values >= 0.5
    levels = np.unique(values[values > 0])
    if lossy or len(levels) > _MAX_LABELS:  # One bright mark with a blurred edge.
        return values > top / 2
    return values > (top / 50 if top == 255 else 0.5)


def _inside_figshare(path: Path) -> np.ndarray | None:
    from featurelab.datasets.scans.formats.figshare import decode_mask

    with reading(path):
        values = decode_mask(path)
    return None if values is None else marked(values)


@dataclass(frozen=True)
class _Picture:
    """A mask's picture, which equals any other with the same bytes."""

    digest: str
    lossy: bool
    path: Path = field(compare=False)


@lru_cache(maxsize=2)
def _drawn(picture: _Picture) -> np.ndarray:
    """Most slices hold no lesion, and their masks are copies of one blank file."""
    values = decode(picture.path)
    return marked(values.max(axis=3) if values.ndim == 4 else values, picture.lossy)


@lru_cache(maxsize=2)
def _stored(mask: Stack) -> np.ndarray:
    """Return a mask as it is stored. The volumes of a 4-D one are joined, but for a background."""
    header = mask.header
    if header.format == "figshare":
        if (inside := _inside_figshare(header.path)) is None:
            raise InputError(f"{header.path} has no cjdata.tumorMask; remove it from the masks.")
        return inside
    if header.format == "pictures":
        lossy = header.path.suffix.lower() in (".jpg", ".jpeg", ".jpe", ".jfif")
        return _drawn(_Picture(File.at(header.path).digest, lossy, header.path))
    files = {each.name: decode(each.path) for each in mask.headers}
    if header.grid:
        volumes = marked(files[header.name]).reshape(-1, *header.grid.shape)
        return volumes[0] if len(volumes) == 1 else volumes[volumes.mean((1, 2, 3)) < 0.5].any(0)
    values = np.stack([files[member.header.name][member.plane] for member in mask.members])
    return marked(values.max(axis=3) if values.ndim == 4 else values)


def _is_bare(mask: Grid, scan: Grid, turn: Turn) -> bool:
    """Tell whether a mask is the scan's array of voxels, saved with the identity as its affine."""
    identity = np.array_equal(mask.affine[:, [2, 1, 0, 3]], np.eye(4))
    if not identity or mask.turned(turn).shape != scan.shape:
        return False
    return min(mask.share_inside(scan), scan.share_inside(mask)) < 0.9


def _lies_elsewhere(mask: Stack, scan: Stack) -> bool:
    """Tell whether the headers put a mask wholly outside a scan. One slice may well miss it."""
    if not (mask.grid and scan.grid and mask.placed and scan.placed) or len(scan.members) == 1:
        return False
    return not mask.grid.share_inside(scan.grid) and not _is_bare(mask.grid, scan.grid, NO_TURN)


@lru_cache(maxsize=2)
def _on_grid(mask: Stack, name: str, shape: tuple[int, ...], scan: Assembly) -> np.ndarray:
    """Return a mask for the values of `scan`, whose pixels have `shape`."""
    values, planes = _stored(mask), [plane for part in scan.parts for plane in part.planes]
    if mask.grid and mask.placed and scan.grid and not _is_bare(mask.grid, scan.grid, scan.turn):
        return resample(values, mask.grid, scan.grid)
    surplus = len(values) > len(planes) and not scan.parts[0].shared
    if len(scan.parts) > 1 or max(planes) >= len(values) or surplus:
        raise InputError(
            f"The mask {mask.header.name} has {len(values)} slice(s), which don't match those of "
            f"{name}, and no geometry to pair them by; resample the mask to the scan."
        )
    values = turn_values(take_planes(values, tuple(planes)), scan.turn)
    height, width = values.shape[1:]
    if abs(height * scan.aspect / width / (shape[0] / shape[1]) - 1) > 0.03:
        raise InputError(
            f"The mask {mask.header.name} has {height} x {width} pixels, and {name} has "
            f"{shape[0]} x {shape[1]}; resample the mask to the scan."
        )
    return values
