"""Opening a table's file, packed or not, with one refusal for whatever can't be read."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple
from zipfile import ZipFile

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import some

if TYPE_CHECKING:  # Slow to import, and `predict` on scans reads no sheet.
    import pyarrow as pa

MATRICES = (".mat", ".npz", ".h5", ".hdf5")
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".arff")
_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_BLOCK_BYTES = 1 << 24


class Content(NamedTuple):
    """A file's bytes once unpacked, the suffix that says what they are, and any worksheet."""

    path: Path
    suffix: str
    buffer: "pa.Buffer"
    sheet: str | None

    def holding(self, data: bytes) -> "Content":
        """Return the same file with other bytes."""
        import pyarrow as pa

        return self._replace(buffer=pa.py_buffer(data))


@contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    """Turn whatever the block raises while it reads `path` into one line that ends in `remedy`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = " ".join(str(error).split()).rstrip(".")
        raise InputError(f"Can't read {path}: {reason}. {remedy}") from error


def check_file(path: Path) -> None:
    """Refuse a path at which there is no file."""
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path.")


def read_content(path: Path, sheet: str | None) -> Content:
    """Read a text file or a workbook. In a .zip with several tables, `sheet` names one."""
    import pyarrow as pa

    check_file(path)
    suffix = path.suffix.lower()
    with reading(path, "Download or save it again."):
        limits.check_limit(path, path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes")
        if suffix == ".zip":
            name, data = _unzip(path, sheet)
            sheet = None if sheet and PurePosixPath(sheet).name == name else sheet
        elif suffix in _UNPACKERS:
            name, data = path.stem, _unpack(path, _UNPACKERS[suffix])
        else:
            name, data = path.name, _read_whole(path)
    kind = Path(name).suffix.lower()
    if kind in (*MATRICES, *PARQUET, *_UNPACKERS, ".tar", ".tgz", ".zst", ".7z", ".numbers"):
        remedy = "save the table as CSV" if name == path.name else "unpack it first"
        raise InputError(f"{path} holds a {kind} file, which isn't read as a sheet; {remedy}.")
    if sheet and kind not in WORKBOOKS:
        raise InputError(f"{path} is not an Excel file, so it has no {sheet!r}; leave --sheet out.")
    return Content(path, kind, pa.py_buffer(data), sheet)


def _read_whole(path: Path) -> "pa.Buffer":
    """Read into Arrow's memory, whose large pages fill several times as fast as a `bytes` does."""
    import pyarrow as pa

    with path.open("rb") as file:
        buffer = pa.allocate_buffer(path.stat().st_size)
        return buffer[: file.readinto(buffer)]


def _unpack(path: Path, open_packed: Callable[[Path], Any]) -> bytes:
    """Unpack a block at a time, since only then is the size known."""
    blocks, size = [], 0
    with open_packed(path) as stream:
        for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
            blocks.append(block)
            size += len(block)
            limits.check_limit(path, size, limits.MAX_TEXT_BYTES, "bytes or more once unpacked")
    return b"".join(blocks)


def _unzip(path: Path, member: str | None) -> tuple[str, bytes]:
    with ZipFile(path) as archive:
        files = [PurePosixPath(info.filename) for info in archive.infolist() if not info.is_dir()]
        # macOS adds a hidden twin of each file.
        files = [file for file in files if not file.name.lower().startswith((".", "readme"))]
        tables = [file for file in files if file.suffix.lower() in (*_TEXT, *WORKBOOKS)] or files
        chosen = [file for file in tables if member in (str(file), file.name)] or tables
        if len(chosen) != 1:
            raise InputError(
                f"{path} holds {len(chosen)} tables ({some(chosen)}); name one with --sheet, or "
                "unpack it first."
            )
        size = archive.getinfo(str(chosen[0])).file_size  # `zipfile` never reads past it.
        limits.check_limit(path, size, limits.MAX_TEXT_BYTES, "bytes once unpacked")
        return chosen[0].name, archive.read(str(chosen[0]))
