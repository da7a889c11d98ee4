"""Joining a sheet of labels to scans, by file, series, accession number or patient."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from featurelab.base.errors import InputError
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.names import (
    case_of,
    folders_of,
    stem_of,
    subject_of,
    without_suffix,
)
from featurelab.datasets.tables.columns import (
    choose_column,
    find_column,
    fold_text,
    is_missing,
    role_of,
    some,
)
from featurelab.datasets.tables.sheets import read_sheet

Lookup = Callable[[str], Sequence[Header]]

_KEYS: dict[str, Callable[[Header], Iterable[str]]] = {
    "series": lambda header: [header.series],
    "accession": lambda header: [header.accession],
    "patient": lambda header: [header.patient],
    "folder": folders_of,
    "name": lambda header: [stem_of(header), case_of(header), subject_of(header)],
}
# What a column of each role may name. Earlier roles are tried first, as they are more specific.
_JOINS = {
    "file": ("file", "folder"),
    "series": ("series",),
    "accession": ("accession", "folder"),
    "patient": ("patient", "folder", "name"),
    "id": ("file", *_KEYS),
}


class SheetRow(NamedTuple):
    """What one row says. A field is None where the sheet has no such column."""

    label: str | None
    patient: str | None
    fold: str | None
    split: str | None
    id: str
    line: int


@dataclass
class Labels:
    """Rows by the name of a file, or of one slice."""

    path: Path
    entries: dict[str, SheetRow]
    files: set[str]
    by_file: bool


def join_labels(
    path: Path,
    scans: Sequence[Header],
    notes: list[str],
    *,
    sheet: str | None,
    id_column: str | None,
    label_column: str | None,
    patient_column: str | None,
    need_label: bool,
) -> Labels:
    """Match each row of a sheet to the files that it names."""
    header, lines = read_sheet(path, sheet, notes)
    rows = list(lines)
    label = None
    if need_label:
        label = choose_column(path, header, "label", label_column, "--label-column")
    patient = choose_column(path, header, "patient", patient_column, "--patient-column")
    fold, split = (choose_column(path, header, r, None, "new names") for r in ("fold", "split"))

    ids = {
        column: [cells[column] for _, cells in rows]
        for column in range(len(header))
        if column not in (label, fold, split)
    }
    if id_column is not None:
        column = find_column(path, header, id_column)
        ids = {column: [cells[column] for _, cells in rows]}
    column, kind, matches = _choose_join(path, header, ids, scans)
    if need_label and label is None:
        label = _only_other_column(path, header, {column, patient})
    source = (
        ", with no column of labels" if label is None else f", with labels from {header[label]!r}"
    )
    notes.append(f"Joined {path.name} on {header[column]!r}, by {kind}{source}.")

    labels = Labels(path, {}, set(), kind == "file")
    unmatched, unlabelled, conflicts = [], [], []
    for (line, cells), found in zip(rows, matches, strict=True):
        fields = [None if i is None else cells[i] for i in (label, patient, fold, split)]
        entry = SheetRow(fields[0], fields[1], fields[2], fields[3], cells[column], line)
        if not found:
            unmatched.append(entry.id or f"line {line}")
        elif entry.label is not None and is_missing(entry.label):
            unlabelled.append(entry.id)
        elif labels.by_file and len(found) > 1:
            raise InputError(
                f"{path}, line {line}: {entry.id!r} could be any of "
                f"{some(scan.name for scan in found)}; give paths from the data's folder."
            )
        else:
            for scan in found:
                one_slice = labels.by_file and scan.slices > 1 and _split_slice(entry.id)[1]
                earlier = labels.entries.setdefault(scan.name + (one_slice or ""), entry)
                labels.files.add(scan.name)
                if earlier is not entry and _meaning(earlier) != _meaning(entry):
                    conflicts.append(f"{entry.id} (lines {earlier.line} and {line})")
    if conflicts:
        listed = some(dict.fromkeys(conflicts), 20)
        raise InputError(
            f"{path} has conflicting rows for {listed}; keep one row for each, or "
            "join on another column with --id-column."
        )
    if not labels.entries:
        raise InputError(f"The label column of {path} is empty for every image; fill it in.")
    for skipped, why in ((unmatched, "match no image"), (unlabelled, "have no label")):
        if skipped:
            notes.append(f"{len(skipped):,} row(s) of {path.name} {why}: {some(skipped)}.")
    return labels


def _meaning(entry: SheetRow) -> list[str]:
    return [fold_text(value or "") for value in entry[:4]]


def _choose_join(
    path: Path, header: list[str], ids: dict[int, list[str]], scans: Sequence[Header]
) -> tuple[int, str, list[Sequence[Header]]]:
    """Find the id column and what it names, and return the files that each row matches."""
    roles = {column: role_of(header[column]) for column in ids}
    tries = [([c for c in ids if roles[c] == role], kinds) for role, kinds in _JOINS.items()]
    if len(ids) == 1 or not any(columns for columns, _ in tries[:-1]):
        tries.append((list(ids), _JOINS["id"]))
    lookups: dict[str, Lookup] = {}
    for columns, kinds in tries:
        best, most = None, 0
        for column, kind in product(columns, kinds):
            if kind not in lookups:
                lookups[kind] = _file_lookup(scans) if kind == "file" else _lookup(scans, kind)
            matches = [lookups[kind](value) for value in ids[column]]
            if (count := sum(map(bool, matches))) > most:
                best, most = (column, kind, matches), count
            if count == len(matches):
                break
        if best:
            return best
    shown = next((columns[0] for columns, _ in tries if columns), None)
    example = "" if shown is None else f" ({header[shown]!r} has {some(ids[shown], 3)})"
    known = some(filter(None, (scans[0].name, scans[0].patient, scans[0].accession)))
    raise InputError(
        f"No row of {path} names a file, folder, patient, accession number or series{example}, "
        f"such as {known}. Name the column with --id-column, and keep any leading zeros."
    )


def _lookup(scans: Sequence[Header], kind: str) -> Lookup:
    index = defaultdict(list)
    for scan in scans:
        for key in set(map(fold_text, _KEYS[kind](scan))) - {""}:
            index[key].append(scan)
    return lambda value: index.get(fold_text(value), ())


def _file_lookup(scans: Sequence[Header]) -> Lookup:
    """Match paths written with fewer or more leading folders, or with no extension."""
    exact = {scan.name: scan for scan in scans}

    @cache
    def loose() -> tuple[dict[str, list[Header]], dict[str, list[Header]]]:
        whole, ends = defaultdict(list), defaultdict(list)
        for scan in scans:
            for name in {fold_text(scan.name), fold_text(without_suffix(scan.name))}:
                whole[name].append(scan)
                for end in _ends(name)[1:]:
                    ends[end].append(scan)
        return whole, ends

    def lookup(value: str) -> Sequence[Header]:
        for name in (value, _split_slice(value)[0]):
            if name in exact:
                return [exact[name]]
        whole, ends = loose()
        name = fold_text(name).replace("\\", "/").removeprefix("./")
        longer = (whole[end] for end in _ends(name) if end in whole)
        return whole.get(name) or ends.get(name) or next(longer, [])

    return lookup


def _ends(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _split_slice(value: str) -> tuple[str, str]:
    name, mark, number = value.rpartition("#")
    return (name, mark + number) if name and number.isdigit() else (value, "")


def _only_other_column(path: Path, header: list[str], used: set[int | None]) -> int | None:
    others = [
        column
        for column, name in enumerate(header)
        if column not in used and role_of(name) in (None, "group")
    ]
    if len(others) > 1:
        raise InputError(
            f"{path} has no column named 'label'; choose one of "
            f"{some((header[column] for column in others), 12)} with --label-column."
        )
    return others[0] if others else None
