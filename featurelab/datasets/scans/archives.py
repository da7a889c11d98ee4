"""Zipped data sets, which are unpacked once into the cache folder."""

import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from featurelab.base.atomic import writing
from featurelab.base.cache.keys import hash_values
from featurelab.base.cache.locations import cache_folder
from featurelab.base.errors import InputError

MAX_FILES = 2_000_000
MAX_BYTES = 200 * 10**9


def is_archive(path: Path) -> bool:
    """Tell whether the path is a zip file."""
    return path.suffix.lower() == ".zip" and path.is_file()


def unpacked_folder() -> Path:
    """Return the folder that holds every unpacked archive."""
    return cache_folder().absolute() / "unpacked"


def open_folder(path: Path) -> Path:
    """Return `path`, or for a zip file the folder of its contents, less any that wraps them."""
    if not is_archive(path):
        return path
    folder = _unpack(path)
    inside = [entry for entry in folder.glob("[!.]*") if entry.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _unpack(path: Path) -> Path:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            content = [(member.filename, member.CRC, member.file_size) for member in members]
            folder = unpacked_folder() / hash_values(content)
            if not folder.is_dir():
                with writing(folder.parent):
                    _extract(path, archive, folder)
            return folder
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise InputError(
            f"{path} is cut short, damaged, encrypted or packed in an unusual way; unpack it "
            "yourself, and give the folder."
        ) from error


def _extract(path: Path, archive: zipfile.ZipFile, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    count, size = len(archive.infolist()), sum(member.file_size for member in archive.infolist())
    room = min(MAX_BYTES, shutil.disk_usage(folder.parent).free)
    if count > MAX_FILES or size > room:
        raise InputError(
            f"{path} unpacks to {count:,} files of {size:,} bytes, past the limit of {MAX_FILES:,} "
            f"files or the {room:,} bytes of room; unpack it yourself, and give the folder."
        )

    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as temporary:
        (whole := Path(temporary) / "whole").mkdir(mode=0o700)  # These are patients' scans.
        archive.extractall(whole)
        with suppress(OSError):  # Another process may have finished first.
            whole.rename(folder)
    folder.stat()
