"""The names under which the scans of different patients count as one sequence."""

import re
from collections.abc import Sequence

from featurelab.datasets.scans.formats.common import VOLUME_FORMATS
from featurelab.datasets.scans.names import folders_of, stem_of
from featurelab.datasets.scans.sequences import channel_name
from featurelab.datasets.scans.stacks import Stack

#: The sequence of a cohort with one scan a patient, of no known kind.
ONLY_SCAN = "scan"
_WORD = re.compile(r"[^\W_]+")
#: nnU-Net's number of a channel, after a case's own number.
CHANNEL_NUMBER = re.compile(r"(?<=\d)_(00\d\d)$")


def words_of(text: str) -> list[str]:
    """Split a name at its spaces and punctuation."""
    return _WORD.findall(text.casefold())


def is_one_picture(stack: Stack) -> bool:
    """Tell whether a stack's slices are files that only their folder and names hold together."""
    return stack.header.slices == 1 and not stack.placed


def training_names(stacks: Sequence[Stack], patients: Sequence[str], classes: str) -> list[str]:
    """Name each stack by its sequence, or else by what its names say besides patient and class.

    A sequence that was named after a class would give that class away by being there.
    """
    pairs = zip(stacks, patients, strict=True)
    names = [_stated(stack) or _described(stack, f"{person} {classes}") for stack, person in pairs]
    one_each = len(set(zip(names, patients, strict=True))) == len(set(patients))
    if one_each and not any(map(_stated, stacks)):
        return [ONLY_SCAN] * len(names)
    return names


def trained_name(stack: Stack, known: Sequence[str]) -> str:
    """Return the one of a model's sequences that a new stack is, or ""."""
    if list(known) == [ONLY_SCAN]:
        return ONLY_SCAN
    if stated := _stated(stack):
        return stated if stated in known else ""
    for words in map(set, _name_words(stack)):
        if fitting := [name for name in known if words.issuperset(words_of(name))]:
            return max(fitting, key=len)
    return ONLY_SCAN if ONLY_SCAN in known else ""


def _stated(stack: Stack) -> str:
    header = stack.header
    if stack.sequence or header.format not in VOLUME_FORMATS:
        return stack.sequence
    if name := "_".join(words_of(channel_name(header, stack.number))):
        return name
    if number := CHANNEL_NUMBER.search(stem_of(header)):
        return f"channel{int(number[1])}"
    return f"channel{stack.number - 1}" if stack.parted else ""


def _described(stack: Stack, personal_words: str) -> str:
    personal = set(words_of(personal_words))
    ids = {word for word in personal if len(word) > 2 and any(map(str.isdigit, word))}

    def is_personal(word: str) -> bool:
        return word in personal or word.isdigit() or any(number in word for number in ids)

    for words in _name_words(stack):
        if rest := [word for word in words if not is_personal(word)]:
            return "_".join(rest)
    return ONLY_SCAN


def _name_words(stack: Stack) -> list[list[str]]:
    """List the words that may say what a stack is, with the likeliest place first."""
    header = stack.header
    stem = "" if header.format == "dicom" else stem_of(header)
    folder = "".join(folders_of(header)[-1:])
    if is_one_picture(stack):  # The number is the slice's, and the folder often says the rest.
        return [words_of(f"{header.description} {folder} {stem.rstrip('0123456789')}")]
    return [words_of(text) for text in (header.description, stem, folder)]
