"""Joining a sheet of labels to scans, by file, series, accession number or patient."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from featurelab.base.errors import InputError
from featurelab.base.notes import CostlyExclusion, Note
from featurelab.datasets.scans.formats.common import Header
from featurelab.datasets.scans.names import case_of, folders_of, stem_of, subject_of, without_suffix
from featurelab.datasets.scans.options import ScanOptions
from featurelab.datasets.scans.stacks import Stack
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import (
    choose_column,
    find_column,
    fold_text,
    is_missing,
    role_of,
    some,
)
from featurelab.datasets.tables.sheets import Row, read_sheet, source_path

if TYPE_CHECKING:
    from pandas import DataFrame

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
    "accession": ("accession", "folder", "prefix"),
    "patient": ("patient", "folder", "name", "prefix"),
    "id": ("file", *_KEYS, "prefix"),
}
_WORD_END = re.compile(r"(?<=[^\W_])(?![^\W_])")
_NO_CLASS = ("unlabeled", "unlabelled")  # Roboflow gives these a column.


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
    label_name: str
    id_name: str
    header: list[str]
    cells: dict[int, list[str]]  # By line.

    def row_of(self, item: Slice) -> SheetRow | None:
        """Return the row that names an image or its file."""
        return self.rows.get(item.name) or self.rows.get(item.header.name)


def join_labels(
    source: "Path | DataFrame", stacks: Sequence[Stack], options: ScanOptions, notes: list[str]
) -> Labels:
    """Match each row of a sheet to the files that it names."""
    header, lines = read_sheet(source, options.sheet, notes)
    path, rows, need_label = source_path(source), list(lines), options.classes == "auto"
    named = _label_columns(path, header, options.label_column) if need_label else []
    patient = choose_column(path, header, "patient", options.patient_column, "--patient-column")
    fold, split = (choose_column(path, header, r, None, "new names") for r in ("fold", "split"))

    columns = [column for column in range(len(header)) if column not in (*named, fold, split)]
    if options.id_column is not None:
        columns = [find_column(path, header, options.id_column)]
    ids = {column: [cells[column] for _, cells in rows] for column in columns}
    scans = list({each.name: each for stack in stacks for each in stack.headers}.values())
    column, kind, matches = _choose_join(path, header, ids, scans)
    if need_label and not named:
        named = _other_columns(path, header, rows, {column, patient})
    label_name = ", ".join(header[i] for i in named)
    origin = (
        f"labels from {some((header[i] for i in named), 12)}" if named else "no column of labels"
    )
    public = f"Joined the label sheet on {header[column]!r}, by {kind}, with {origin}."
    notes.append(Note(public, f"It is {path.name}."))

    labels = Labels(path, {}, set(), kind == "file", label_name, header[column], header, dict(rows))
    unmatched, unlabelled, conflicts = [], [], []
    for (line, cells), found in zip(rows, matches, strict=True):
        person, number, side = (None if i is None else cells[i] for i in (patient, fold, split))
        label = _label_of(f"{path}, line {line}", header, cells, named)
        row = SheetRow(label, person, number, side, cells[column], line)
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
            what = f"row(s) of the label sheet that {why}"
            notes.append(CostlyExclusion.of(len(skipped), what, f"See {some(skipped)}."))
    for stack in stacks:
        _check_recut(stack, labels)
    return labels


def _check_recut(stack: Stack, labels: Labels) -> None:
    """Refuse rows that tell the files of a series apart, if its slices run across them all."""
    if stack.recut and len(headers := stack.headers) > 1:
        rows = [labels.rows.get(header.name) for header in headers]
        if len({row and tuple(_meaning(row)) for row in rows}) > 1:
            raise InputError(
                f"{labels.path} labels single files of the series of {stack.name}, which is cut "
                f"anew into {stack.plane} slices; keep its files as they are with --plane stored."
            )


def _label_columns(path: Path, header: list[str], name: str | None) -> list[int]:
    """Find the column of labels, or those that the user listed: one for each class."""
    if name and "," in name and fold_text(name) not in map(fold_text, header):
        return [find_column(path, header, each.strip()) for each in name.split(",")]
    column = choose_column(path, header, "label", name, "--label-column")
    return [] if column is None else [column]


def _bit(cell: str) -> bool | None:
    """Read a cell of a 0/1 column, where a blank is 0, or return None if it is neither."""
    text = fold_text(cell).replace(",", ".")
    try:
        return {0.0: False, 1.0: True}.get(float(text))
    except ValueError:
        return {"": False, "false": False, "true": True}.get(text)


def _label_of(place: str, header: list[str], cells: list[str], columns: list[int]) -> str | None:
    """Return a row's label: its cell, or the name of the one column of several that holds 1."""
    if len(columns) < 2:
        return cells[columns[0]] if columns else None
    bits = {header[i]: _bit(cells[i]) for i in columns}
    marked = [name for name, bit in bits.items() if bit]
    if None in bits.values() or len(marked) > 1:
        raise InputError(
            f"{place}: the columns {some(bits)} hold {some(cells[i] for i in columns)}. Give each "
            "row a single 1 among 0s, or choose one column with --label-column."
        )
    return marked[0] if marked and marked[0].lower() not in _NO_CLASS else ""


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
            if kind == "prefix":
                lookups[kind] = _prefix_lookup(scans, ids[column])
            elif kind not in lookups:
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


def _prefix_lookup(scans: Sequence[Header], ids: list[str]) -> Lookup:
    """Give each scan to the longest id whose whole words begin one of its folders or its name."""
    known, index = set(map(fold_text, ids)), defaultdict(list)
    for scan in scans:
        names = map(fold_text, [*folders_of(scan), stem_of(scan)])
        starts = (name[: end.start()] for name in names for end in _WORD_END.finditer(name))
        if longest := max(filter(known.__contains__, starts), key=len, default=""):
            index[longest].append(scan)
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


def _other_columns(
    path: Path, header: list[str], rows: list[Row], used: set[int | None]
) -> list[int]:
    """Return the only column that is left, or several that each mark one class with 0 and 1."""
    roles = {i: role_of(name) for i, name in enumerate(header) if i not in used}
    others = [column for column, role in roles.items() if role in (None, "group")]
    # A class may well be called "no", which as a column's name is usually short for "number".
    bits = [
        column
        for column, role in roles.items()
        if role in (None, "group", "id")
        and all(_bit(cells[column]) is not None for _, cells in rows)
    ]
    counts = {sum(bool(_bit(cells[i])) for i in bits) for _, cells in rows}
    if len(bits) > 1 and set(others) <= set(bits) and max(counts) == 1:
        return bits
    if len(others) > 1:
        raise InputError(
            f"{path} has no column named 'label'; choose one of "
            f"{some((header[column] for column in others), 12)} with --label-column, or list "
            "there a 0/1 column for each class, with commas between."
        )
    return others
