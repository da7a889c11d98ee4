"""Each image's patient, where the user, the sheet or the headers state it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from featurelab.base.checks import check_choice
from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.datasets.scans.labels import SheetRow
from featurelab.datasets.scans.places import Place
from featurelab.datasets.scans.survey import Slice
from featurelab.datasets.tables.columns import fold_text, is_placeholder, some, unify

PATIENT_SOURCES = ("auto", "folders", "none")
_EXAMPLES = 3
_PATIENT_REMEDY = (
    "Give the ids in a label sheet's patient column, or use --patients folders if each patient "
    "has a folder, --patient-pattern if the paths hold them, or --patients none to infer groups "
    "from the images."
)


class Patients(NamedTuple):
    """Each image's patient, or "" where none is stated, and what stated them."""

    ids: list[str]
    source: str


def stated_patients(
    option: str,
    pattern: str | None,
    slices: Sequence[Slice],
    places: Sequence[Place],
    rows: Sequence[SheetRow],
    target: Sequence[str],
    notes: list[str],
) -> Patients:
    """Return the patients that need no guess."""
    check_choice("patients option", option, PATIENT_SOURCES)
    if pattern is not None and option != "auto":
        raise InputError(f"Both --patient-pattern and --patients {option} are given; keep one.")
    if pattern is not None:
        ids = unify(_matched(pattern, slices), "patient ids", notes)
        _check_ids(slices, ids, target, "what --patient-pattern matches")
        notes.append(Note("Read patients from the paths by the pattern.", examples(slices, ids)))
        return Patients(ids, "pattern")
    if option == "none":
        return Patients([""] * len(slices), "")
    if option == "folders":
        return Patients(_first_folders(slices, places, target), "folders")
    if rows and rows[0].patient is not None:
        ids = [row.patient or "" for row in rows]
        _check_ids(slices, ids, target, "the label sheet")
        return Patients(unify(ids, "patient ids", notes), "sheet")

    headers = [item.header for item in slices]
    ids = with_issuers([h.patient for h in headers], [h.issuer for h in headers])
    if tagged := [row for row, h in enumerate(headers) if h.format in ("dicom", "figshare")]:
        _check_ids([slices[r] for r in tagged], [ids[r] for r in tagged], target, "their headers")
    return Patients(ids, "headers")


def with_issuers(ids: Sequence[str], issuers: Sequence[str]) -> list[str]:
    """Tell apart the people whom two issuers gave one id.

    A file that names no issuer could be either's, so it keeps them together.
    """
    known = defaultdict(set)
    for patient, issuer in zip(ids, issuers, strict=True):
        known[patient].add(fold_text(issuer))
    shared = {
        p for p, found in known.items() if len(found) > 1 and all(found) and not is_placeholder(p)
    }
    return [
        f"{p} ({fold_text(i)})" if p in shared else p for p, i in zip(ids, issuers, strict=True)
    ]


def examples(slices: Sequence[Slice], ids: Sequence[str]) -> str:
    """Show a few paths, from first to last, with the patient that was read from each."""
    files = {
        patient: item.header.name for item, patient in zip(slices, ids, strict=True) if patient
    }
    pairs = [f"{name!r} is {patient!r}" for patient, name in files.items()]
    step = max(1, (len(pairs) - 1) // (_EXAMPLES - 1))
    return f"For example, {'; '.join(pairs[::step][:_EXAMPLES])}."


def _matched(pattern: str, slices: Sequence[Slice]) -> list[str]:
    try:
        expression = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(
            f"The patient pattern {pattern!r} is no regular expression ({error}); give one such "
            r"as '(P\d+)'."
        ) from None
    if not expression.groups:
        raise InputError(
            f"The patient pattern {pattern!r} has no group; put brackets round the patient's "
            r"part, as in '(P\d+)'."
        )
    matches = {name: expression.search(name) for name in (item.header.name for item in slices)}
    ids = {name: match[1] for name, match in matches.items() if match and match[1]}
    if missed := [name for name in matches if name not in ids]:
        raise InputError(
            f"The patient pattern {pattern!r} finds no patient in {len(missed):,} path(s), such as "
            f"{some(missed[:_EXAMPLES])}. It must find one in each, with / between the folders."
        )
    return [ids[item.header.name] for item in slices]


def _first_folders(
    slices: Sequence[Slice], places: Sequence[Place], target: Sequence[str]
) -> list[str]:
    labels = set(map(fold_text, set(target)))
    folders = [next((f for f in p.folders if fold_text(f) not in labels), "") for p in places]
    if not all(folders):
        raise InputError(
            f"{slices[folders.index('')].name} is in no patient's folder; move it into one, "
            "or leave out --patients folders."
        )
    return folders


def _check_ids(slices: Sequence[Slice], ids: list[str], target: Sequence[str], where: str) -> None:
    if blank := set(filter(is_placeholder, set(ids))):
        files = {s.header.name: None for s, p in zip(slices, ids, strict=True) if p in blank}
        raise InputError(
            f"{len(files):,} file(s), such as {some(list(files)[:3])}, have a blank or placeholder "
            f"patient id ({some(sorted(blank))}) in {where}. {_PATIENT_REMEDY}"
        )
    one_scan = not any(target) and len({item.stack for item in slices}) == 1
    if len(set(ids)) == 1 and len(slices) == len(target) and not one_scan:
        raise InputError(
            f"Every image has the same patient id, {ids[0]!r}, in {where}. {_PATIENT_REMEDY}"
        )
