"""The parts of a path that could be an id, each read from every file in the same way."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from featurelab.datasets.scans.names import SEQUENCE_WORDS, word

_DATE = (
    r"(?:19|20)\d\d[-_.]?(?:0\d|1[0-2])[-_.]?[0-3]\d(?:t?\d{6})?|\d\d[-_.]\d\d[-_.](?:19|20)\d\d"
)
_UID = r"\d+(?:\.\d+){4,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_CHUNK = re.compile(rf"(?:{_UID}|{_DATE})(?![^\W_])|[^\W_]+", re.IGNORECASE)
_WHOLE = re.compile(rf"{_UID}|{_DATE}|[\da-f]{{6,}}", re.IGNORECASE)
_RUN_ON = re.compile(r"([^\W\d_]*\d+)([^\W\d_]+)")
_NUMBER = re.compile(r"(\D*)0*(\d.*)")
_LATER_T = word(r"t0*([3-9]|[1-9]\d+)")
_MIN_COVERAGE = 0.9
_COMMON = 0.15

# Words only break ties that the layout leaves, so none has to be listed for its names to be read.
_PERSON = re.compile(r"p|pa?t|patient(id)?|sub(j|ject)?|case|participant|person|animal|pid|mrn")
_PART = re.compile(
    r"slices?|z|frame|visit|ses(sion)?|time(point)?|tp|day|week|month|run|echo|seq(uence)?|series"
    r"|site|cent(er|re)|hospital|scanner|fold|batch"
)
_PLANE = re.compile("ax(ial)?|cor(onal)?|sag(ittal)?")


class Hint(IntEnum):
    """What the word before a number suggests that it counts."""

    PART = -1
    NONE = 0
    PERSON = 1


class Token(NamedTuple):
    """A word or a number, such as P017, with the word before it and the text that would name it."""

    text: str
    word: str
    name: str
    position: tuple[int, int]
    is_number: bool


@dataclass(frozen=True, eq=False)
class Field:
    """One token of each file's path, or None. Files with one key share it, and "" is no key."""

    tokens: list[Token | None]
    keys: list[str]
    sizes: Counter[str]
    hint: Hint
    position: tuple[int, int]
    is_number: bool
    is_last: bool  # The last number in a file's own name.


def _hint(text: str) -> Hint:
    """Tell whether a word is known to stand for a person, or for something else."""
    return Hint(bool(_PERSON.fullmatch(text)) - bool(_PART.fullmatch(text)))


@lru_cache(maxsize=1024)
def _is_kind_of_scan(text: str) -> bool:
    return bool(SEQUENCE_WORDS.fullmatch(text) or _PLANE.fullmatch(text))


def find_fields(paths: Sequence[tuple[str, ...]], labels: Sequence[str]) -> list[Field]:
    """Return, from left to right, the fields that nearly all of these equally deep paths have."""
    whole = ["/".join(path) for path in paths]
    joints, counts_with_t = _common_joints(whole), any(map(_LATER_T.search, whole))
    tokenise = cache(lambda text, level: _tokens(text, level, joints, counts_with_t))
    slots: defaultdict[Hashable, dict[int, Token]] = defaultdict(dict)
    for row, path in enumerate(paths):
        for level, text in enumerate(path):
            for slot, token in _slots(tokenise(text, level), level):
                slots[slot].setdefault(row, token)
    last = slots.get((len(paths[0]) - 1, "number", True, -1), {})
    fields: dict[tuple[str, ...], Field] = {}
    seen: list[dict[int, Token]] = []
    for found in slots.values():
        if len(found) >= _MIN_COVERAGE * len(paths) and found not in seen:
            seen.append(found)
            is_last = sum(last.get(row) is token for row, token in found.items()) > 0.9 * len(found)
            field = _field([found.get(row) for row in range(len(paths))], labels, is_last)
            if not all(re.fullmatch(_DATE, key) for key in field.sizes):
                fields.setdefault(tuple(field.keys), field)
    return sorted(fields.values(), key=lambda field: field.position)


def _common_joints(paths: list[str]) -> set[str]:
    """Find the words that run on from a number, as "slice" does in P017slice03.

    Rare ones are part of a code, as in A5TP.
    """
    counts = Counter(
        joint for path in paths for joint in {found for _, found in _RUN_ON.findall(path.lower())}
    )
    return {joint for joint, count in counts.items() if count >= _COMMON * len(paths)}


def _spans(text: str, joints: set[str]) -> Iterator[tuple[int, int]]:
    for chunk in _CHUNK.finditer(text):
        start, end = chunk.span()
        if not (_WHOLE.fullmatch(chunk[0]) or _is_kind_of_scan(chunk[0])):
            while (run := _RUN_ON.match(text, start, end)) and run[2].lower() in joints:
                yield run.span(1)
                start = run.end(1)
        yield start, end


def _tokens(text: str, level: int, joints: set[str], counts_with_t: bool) -> list[Token]:
    tokens: list[Token] = []
    for start, end in _spans(text, joints):
        piece, position = text[start:end], (level, start)
        before = tokens[-1] if tokens and not tokens[-1].is_number else None
        number = _NUMBER.fullmatch(piece)
        # T1 is a word, like FLAIR, unless there is a T3 too.
        if not number or (not counts_with_t and _is_kind_of_scan(piece)):
            token = Token(piece, piece.lower(), text, position, False)
        elif number[1]:
            token = Token(piece, number[1].lower(), piece, position, True)
        elif before and _is_kind_of_scan(before.word):
            token = Token(piece, "", piece, position, True)
        elif before and len(before.word) > 1:
            begin = before.position[1] if _hint(before.word) == Hint.PERSON else 0
            token = Token(piece, before.word, text[begin:end], position, True)
        else:
            token = Token(piece, "", text[:end], position, True)
        tokens.append(token)
    return tokens


def _slots(tokens: list[Token], level: int) -> Iterator[tuple[Hashable, Token]]:
    """Yield each way to point at a token: by its place, or by the word before it."""
    numbers = [token for token in tokens if token.is_number]
    words = [token for token in tokens if not token.is_number]
    # Counted from both ends, since the other parts of a name may vary in number.
    for kind, alike in (("number", numbers), ("word", words), ("any", tokens)):
        for place, token in enumerate(alike):
            yield (level, kind, token.is_number, place), token
            yield (level, kind, token.is_number, place - len(alike)), token
    yield from ((token.word, token) for token in numbers if token.word)


def _field(tokens: list[Token | None], labels: Sequence[str], is_last: bool) -> Field:
    present = [token for token in tokens if token]
    parts = list(map(_letters_and_number, tokens))
    # Y12 and N12 are two people, but adc12 and flair12, which recur in one class, may be one.
    spellings = Counter((n, label) for (_, n), label in set(zip(parts, labels, strict=True)) if n)
    bare = sum(count > 1 for count in spellings.values()) > len(spellings) / 2
    keys = [number if bare else letters + number for letters, number in parts]
    is_number, hints = present[0].is_number, Counter[Hint]()
    for text, count in Counter(token.word for token in present).items():
        hints[_hint(text) if is_number else Hint(-_is_kind_of_scan(text))] += count
    hint = hints.most_common(1)[0][0]
    position = Counter(token.position for token in present).most_common(1)[0][0]
    sizes = Counter(filter(None, keys))
    return Field(tokens, keys, sizes, hint, position, is_number, is_last)


def _letters_and_number(token: Token | None) -> tuple[str, str]:
    text = token.text.lower() if token else ""
    number = _NUMBER.fullmatch(text) if token and token.is_number else None
    return (number[1], number[2]) if number and not re.fullmatch(_DATE, text) else (text, "")
