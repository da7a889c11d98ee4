"""From folders to the headers of scans and masks, with a log of what was left out."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from featurelab.base.errors import InputError
from featurelab.base.notes import CostlyExclusion, Exclusion, Note
from featurelab.datasets.scans.archives import is_archive, open_folder, unpacked_folder
from featurelab.datasets.scans.formats import UnreadableImageError, describe, format_of
from featurelab.datasets.scans.formats.common import MASKS, SCREENSHOTS, Header
from featurelab.datasets.tables.columns import some

Files = list[tuple[Path, str]]

_STRAY = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "dicomdir"}
SHEETS = (".csv", ".tsv", ".xlsx")


@dataclass
class Log:
    """What a load left out or changed. `dropped` is what the user may have meant to keep."""

    notes: list[str] = field(default_factory=list)
    skipped: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    dropped: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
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
        """Return everything as notes for the user."""
        dropped = {**self.dropped, "unreadable file(s)": sorted(self.unreadable)}
        counts: list[str] = []
        for kind, lists in ((Exclusion, self.skipped), (CostlyExclusion, dropped)):
            for what, names in lists.items():
                examples = f"See {some(names, 3)}."
                if names and what == MASKS:  # They are no images, but they are used.
                    counts.append(Note(f"Skipped {len(names):,} {what}.", examples))
                elif names:
                    counts.append(kind.of(len(names), what, examples))
        return counts + self.notes


def list_files(root: Path, log: Log, prefix: str = "") -> Files:
    """List each file in a folder or zip file with its name, which starts with `prefix`.

    Zip files in a folder are opened only if it has no other images, which may be their contents.
    """
    if not root.exists():
        raise InputError(f"{root} does not exist; check the path.")
    folder = open_folder(root).absolute()
    if folder.is_file():
        return [(folder, prefix or root.name)]
    files = list(_walk(folder, prefix and f"{prefix.rstrip('/')}/", frozenset()))
    archives = [(path, name) for path, name in files if is_archive(path)]
    if archives and any(path.exists() and format_of(path) for path, _ in files):
        archives = []
    for path, name in archives:
        files.remove((path, name))
        files += _walk(open_folder(path), f"{name[: -len('.zip')]}/", frozenset())
    if archives or is_archive(root):
        place = f"They are in {unpacked_folder()}."
        log.notes.append(Note("Unpacked the zipped scans into the cache folder.", place))
    return files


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


def files_beside(files: Files) -> Files:
    """List the other files in the folders of these."""
    given = {path for path, _ in files}
    folders = {path.parent: name.removesuffix(path.name) for path, name in files}
    return [
        (path, prefix + path.name)
        for folder, prefix in folders.items()
        for path in sorted(folder.glob("[!.]*"))
        if path not in given and path.is_file()
    ]


def read_headers(files: Iterable[tuple[Path, str]], log: Log) -> list[Header]:
    """Return the headers of the files that hold scans or masks."""
    headers = []
    for path, name in files:
        if name.lower().endswith(SHEETS):
            continue
        try:
            header = describe(path)
        except UnreadableImageError as error:
            log.unreadable[name] = error.reason
            continue
        header.name = name
        if header.skipped_as in ("", MASKS):
            headers.append(header)
        else:
            log.skipped[header.skipped_as].append(name)

    # Some data sets are wholly pictures wrapped as DICOM, so only those beside real scans go.
    scanned = {h.patient for h in headers if h.frames and h.frames[0].steps}
    screenshots = {h.name: None for h in headers if h.capture and h.patient in scanned}
    log.skipped[SCREENSHOTS] += screenshots
    return [header for header in headers if header.name not in screenshots]
