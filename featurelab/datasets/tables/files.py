"""One refusal for every file that is missing, or that its library can't read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from featurelab.base.errors import InputError


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Turn whatever the block raises while it reads `path` into one line that ends in `remedy`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Can't read {path}: {reason}. {remedy}") from error
