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
from featurelab.datasets.scans.names import case_of, folders_of, stem_of, subject_of, without_suffix
from featurelab.datasets.scans.options import ScanOptions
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
    rows: dict[str, SheetRow]
    files: set[str]
    by_file: bool


def join_labels(
    path: Path, scans: Sequence[Header], options: ScanOptions, notes: list[str]
) -> Labels:
    """Match each row of a sheet to the files that it names."""
    header, lines = read_sheet(path, options.sheet, notes)
    rows, label, need_label = list(lines), None, options.classes == "auto"
    if need_label:
        label = choose_column(path, header, "label", options.label_column, "--label-column")
    patient = choose_column(path, header, "patient", options.patient_column, "--patient-column")
    fold, split = (choose_column(path, header, r, None, "new names") for r in ("fold", "split"))

    columns = [column for column in range(len(header)) if column not in (label, fold, split)]
    if options.id_column is not None:
        columns = [find_column(path, header, options.id_column)]
    ids = {column: [cells[column] for _, cells in rows] for column in columns}
    column, kind, matches = _choose_join(path, header, ids, scans)
    if need_label and label is None:
        label = _only_other_column(path, header, {column, patient})
    source = "no column of labels" if label is None else f"labels from {header[label]!r}"
    notes.append(f"Joined {path.name} on {header[column]!r}, by {kind}, with {source}.")

    labels = Labels(path, {}, set(), kind == "file")
    unmatched, unlabelled, conflicts = [], [], []
    for (line, cells), found in zip(rows, matches, strict=True):
        fields = [None if i is None else cells[i] for i in (label, patient, fold, split)]
        row = SheetRow(fields[0], fields[1], fields[2], fields[3], cells[column], line)
        if not found:
            unmatched.append(row.id or f"line {line}")
        elif row.label is not None and is_missing(row.label):
            unlabelled.append(row.id)
        elif labels.by_file and len(found) > 1:
            raise InputError(
                f"{path}, line {line}: {row.id!r} could be any of "
                f"{some(scan.name for scan in found)}; give paths from the data's folder."
            )
        else:
            for scan in found:
                one_slice = labels.by_file and scan.slices > 1 and _split_slice(row.id)[1]
                earlier = labels.rows.setdefault(scan.name + (one_slice or ""), row)
                labels.files.add(scan.name)
                if earlier is not row and _meaning(earlier) != _meaning(row):
                    conflicts.append(f"{row.id} (lines {earlier.line} and {line})")
    if conflicts:
        listed = some(dict.fromkeys(conflicts), 20)
        raise InputError(
            f"{path} has conflicting rows for {listed}; keep one row for each, or "
            "join on another column with --id-column."
        )
    if not labels.rows:
        raise InputError(f"The label column of {path} is empty for every image; fill it in.")
    for skipped, why in ((unmatched, "match no image"), (unlabelled, "have no label")):
        if skipped:
            notes.append(f"{len(skipped):,} row(s) of {path.name} {why}: {some(skipped)}.")
    return labels


def _meaning(row: SheetRow) -> list[str]:
    return [fold_text(value or "") for value in row[:4]]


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
