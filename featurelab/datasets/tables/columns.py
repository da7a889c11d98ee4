"""What a column's name and values say about it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from featurelab.base.errors import InputError
from featurelab.base.notes import Note

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "?"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
)
# These name the target in some tables, and a coordinate in others.
WEAK_LABELS = ("y", "dx")
_PLACEHOLDER = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none|removed|redacted|no.?id|x{3,}|\W*")

_ID_WORDS = "id|ids|uid|no|nr|num|number|code|name|names|identifier"
_ROLES = {
    "label": "(class|tumou?r|true|target)?(labels?|class|target|diagnosis|category|outcome)"
    "|y|dx|tumou?rtype",
    "file": "(image|img|file|scan|slice)+(path)?|files|images|path",
    "series": "series(instance)?",
    "accession": "acc(ession)?",
    "patient": "patients?|subjects?|u?subj|participant|case|person|donor|pid|mrn"
    r"|brats\d*(subject)?|(pat|pt)id",
    "group": "groups?",
    "fold": "(cv|k)?folds?",
    "split": "split",
    "id": f"{_ID_WORDS}|sample|record|row|index|unnamed0|",
}
_ROLE = re.compile(
    "|".join(f"(?P<{role}>(?:{names})(?:{_ID_WORDS})?)" for role, names in _ROLES.items())
)
_PUNCTUATION = re.compile(r"[\W_]+")


def role_of(name: str) -> str | None:
    """Return what a column of this name usually holds: one of the keys of `_ROLES`, or None."""
    found = _ROLE.fullmatch(plain_name(name))
    return found.lastgroup if found else None


def plain_name(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return _PUNCTUATION.sub("", name.casefold())


def is_missing(cell: str) -> bool:
    """Tell whether a cell says that it has no value."""
    return cell.casefold() in MISSING


def as_text(values: Iterable[object]) -> list[str]:
    """Return values as text: whole numbers without a fraction, and gaps as empty strings."""
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    known = ("" if value is None or value != value else value for value in whole)
    return [(value.decode() if isinstance(value, bytes) else str(value)).strip() for value in known]


def fold_text(text: str) -> str:
    """Return the form in which two spellings of one name compare equal."""
    return unicodedata.normalize("NFKC", " ".join(text.split())).casefold()


def find_column(path: Path, header: Sequence[str], name: str) -> int:
    """Find the column that the user named."""
    found = [i for i, other in enumerate(header) if other == name] or [
        i for i, other in enumerate(header) if fold_text(other) == fold_text(name)
    ]
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} columns named {name!r}; rename all but one.")
    if not found:
        raise InputError(f"{path} has no column {name!r}; choose from {some(header, 12)}.")
    return found[0]


def choose_column(
    path: Path, header: Sequence[str], role: str, name: str | None, option: str
) -> int | None:
    """Find the column that the user named, or else the only one with this role."""
    if name is not None:
        return find_column(path, header, name)
    found = [i for i, other in enumerate(header) if role_of(other) == role]
    found = [i for i in found if header[i].lower() not in WEAK_LABELS] or found
    if len(found) > 1:
        names = some(header[i] for i in found)
        raise InputError(f"{path} has several {role} columns ({names}); choose with {option}.")
    return found[0] if found else None


def unify(values: Sequence[str], what: str, notes: list[str]) -> list[str]:
    """Give one spelling to values that differ only in case, spacing or a full stop."""
    spellings: dict[str, str] = {}
    counts = Counter(values).most_common()
    usual = {
        value: spellings.setdefault(fold_text(value).rstrip("."), value) for value, _ in counts
    }
    if changed := [value for value in usual if usual[value] != value]:
        notes.append(merging_note(what, changed))
    return [usual[value] for value in values]


def merging_note(what: str, spellings: Sequence[str]) -> Note:
    """Say which spellings were given up for a commoner one."""
    return Note(f"Merged {what} with others that are spelt nearly alike.", f"{some(spellings)}.")


def is_placeholder(patient: str) -> bool:
    """Tell whether a patient id is blank, or a word that anonymisers leave."""
    text = fold_text(patient)
    return text in MISSING or bool(_PLACEHOLDER.fullmatch(text))


def some(values: Iterable[object], limit: int = 5) -> str:
    """Quote the first few values, for a message."""
    values = list(values)
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(repr(str(value)) for value in values[:limit]) + more
