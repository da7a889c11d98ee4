"""Sentences for the user, which travel with the data into the report."""

import warnings
from collections.abc import Iterable
from typing import Self

from featurelab.base.errors import FeaturelabWarning


class Note(str):
    """A decision that was made. Reports get shared, so they show only its `public` part.

    The `private` part follows it, and holds any file names and patient ids.
    """

    public: str

    def __new__(cls, public: str, private: str = "") -> Self:
        note = super().__new__(cls, f"{public} {private}".strip())
        note.public = public
        return note


class Caution(Note):
    """A note on something that may make a result wrong."""


def warn_of(notes: Iterable[str]) -> None:
    """Give the caller of a public function each caution among its notes."""
    for note in notes:
        if isinstance(note, Caution):
            warnings.warn(note, FeaturelabWarning, stacklevel=3)
