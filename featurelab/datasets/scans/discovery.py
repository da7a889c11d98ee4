"""From folders to stacks: the files that make up each picture, volume or series."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats import UnreadableImageError, describe
from featurelab.datasets.scans.formats.common import MASKS, Header
from featurelab.datasets.scans.names import in_series, is_mask, sequence_of, stem_of
from featurelab.datasets.tables.columns import some

Stack = list[Header]

_STRAY = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "dicomdir"}
SHEETS = (".csv", ".tsv", ".xlsx")


@dataclass
class Log:
    """What a load left out or changed."""

    notes: list[str] = field(default_factory=list)
    skipped: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unreadable: dict[str, str] = field(default_factory=dict)

    def check_readable(self, skip: bool) -> None:
        """Stop with every unreadable file, unless they may be skipped."""
        if self.unreadable and not skip:
            files = "; ".join(f"{name} ({why})" for name, why in sorted(self.unreadable.items()))
            raise InputError(
                f"Can't read {len(self.unreadable)} file(s): {files}. Replace or remove them, "
                "or leave them out with --skip-unreadable."
            )

    def sentences(self) -> list[str]:
        """Return everything as sentences for the user."""
        skipped = {**self.skipped, "unreadable file(s)": sorted(self.unreadable)}
        counts = [f"Skipped {len(v):,} {what}: {some(v, 3)}." for what, v in skipped.items() if v]
        return counts + self.notes


def walk(root: Path, prefix: str = "") -> list[tuple[Path, str]]:
    """List each file under `root` with its name, which starts with `prefix`."""
    if not root.exists():
        raise InputError(f"{root} does not exist; check the path.")
    if root.is_file():
        return [(root.absolute(), prefix or root.name)]
    return list(_walk(root.absolute(), prefix and f"{prefix.rstrip('/')}/", frozenset()))


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[Path, str]]:
    real = folder.resolve()
    if real in above:  # A link back to a parent.
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "~$")) or entry.name.lower() in _STRAY:
            continue
        # Bytes that are no UTF-8 become escapes, so that every name can be written out again.
        name = prefix + os.fsencode(entry.name).decode(errors="backslashreplace")
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{name}/", above | {real})
        elif entry.is_file() or not (folder / entry.name).exists():  # A broken link is a fault.
            yield folder / entry.name, name


def read_headers(
    files: Iterable[tuple[Path, str]], log: Log, series: str | None
) -> tuple[list[Header], list[Header]]:
    """Return the scans in the chosen series, and the masks."""
    scans, masks = [], []
    for path, name in files:
        if name.lower().endswith(SHEETS):
            continue
        try:
            header = describe(path)
        except UnreadableImageError as error:
            log.unreadable[name] = error.reason
            continue
        header.name = name
        if header.skipped_as:
            log.skipped[header.skipped_as].append(name)
        elif is_mask(header):
            log.skipped[MASKS].append(name)
            masks.append(header)
        else:
            scans.append(header)
    if not series or not scans:
        return scans, masks

    chosen = []
    for header in scans:
        if in_series(header, series):
            chosen.append(header)
        else:
            log.skipped["file(s) of other series"].append(header.name)
    if not chosen:
        names = {header.description or sequence_of(header) or stem_of(header) for header in scans}
        raise InputError(f"No series matches {series!r}; choose from {some(sorted(names), 12)}.")
    return chosen, masks


def make_stacks(headers: Iterable[Header]) -> list[Stack]:
    """Gather the files of each DICOM series, in order. Any other file stands alone."""
    stacks: defaultdict[object, Stack] = defaultdict(list)
    for header in headers:
        stacked = header.series and header.slices == 1
        key = (header.patient, header.series, header.shape) if stacked else header.name
        stacks[key].append(header)
    return [part for stack in stacks.values() for part in _separate(stack)]


def _separate(stack: Stack) -> list[Stack]:
    """Part a series by folder where positions repeat, as when an anonymiser reuses one UID."""
    if len(stack) == 1:
        return [stack]
    repeated = max(Counter(header.position for header in stack).values()) > 1
    parts = defaultdict(list)
    for header in sorted(stack, key=lambda header: header.position):
        parts[header.path.parent if repeated else None].append(header)
    return list(parts.values())
