"""Writes that leave either the whole new file or the old one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from featurelab.base.cache.locations import cache_folder
from featurelab.base.errors import WriteError


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Report a failed write in the block as a fault of this file or folder."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        choose = "point FEATURELAB_CACHE at" if place.is_relative_to(cache_folder()) else "choose"
        raise WriteError(
            f"Can't write {place}: {error.strerror or error}. Free some space, or {choose} a "
            "folder that you can write to, then run again; finished work is kept."
        ) from error


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it into place if the block succeeds.

    The temporary name starts with a dot and ends with ".part", so a listing by suffix never
    picks up what a killed process left behind.
    """
    path = Path(path)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
    finally:
        with suppress(OSError):  # On a read-only disk, even removing nothing fails.
            temporary.unlink()
