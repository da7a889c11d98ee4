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


class Exclusion(Note):
    """A note that so many files, images or rows were left out, which reports tabulate."""

    n_items: int
    reason: str

    @classmethod
    def of(cls, n_items: int, reason: str, private: str = "") -> Self:
        """Make the note. `reason` names the items, as in "row(s) with no label"."""
        note = cls(f"Skipped {n_items:,} {reason}.", private)
        note.n_items, note.reason = n_items, reason
        return note


class CostlyExclusion(Exclusion, Caution):
    """An exclusion of what the user probably meant to be used."""


def warn_of(notes: Iterable[str]) -> None:
    """Give the caller of a public function each caution among its notes."""
    for note in notes:
        if isinstance(note, Caution):
            warnings.warn(note, FeaturelabWarning, stacklevel=3)
