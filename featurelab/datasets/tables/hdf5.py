"""HDF5 files that hold all of their own data."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading, unless reading it could open another.

    Otherwise a table from a stranger could copy any file of the user's into a model or a report.
    """
    with h5py.File(path, locking=False) as file:
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, about: links.append((name, about.type)), info=True)
        # All links come first, since finding a data set follows them.
        for name, kind in links:
            if kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
                raise _refusal(path, name.decode(errors="replace"), "an external link")
        for name, kind in links:
            if kind == h5py.h5l.TYPE_HARD and isinstance(item := file[name], h5py.Dataset):
                _check_storage(item)
        yield file


def hdf5_array(dataset: h5py.Dataset) -> np.ndarray:
    """Read a data set, unless it is past the limits; a small file can hold a vast one."""
    path = Path(dataset.file.filename)
    _check_storage(dataset)  # A reference can reach a data set that no link names.
    limits.check_limit(path, dataset.size, limits.MAX_CELLS, "cells")
    if dataset.ndim > 1:  # A sparse matrix's values are one long vector.
        limits.check_shape(path, dataset.shape, None)
    limits.check_limit(path, dataset.nbytes, limits.MAX_BYTES, "bytes once unpacked")
    return np.asarray(dataset)


def _check_storage(dataset: h5py.Dataset) -> None:
    if dataset.external or dataset.is_virtual:
        kind = "external storage" if dataset.external else "a virtual data set"
        raise _refusal(dataset.file.filename, dataset.name, kind)


def _refusal(path: str | Path, name: str, kind: str) -> InputError:
    return InputError(
        f"{path} keeps {name!r} in another file, through {kind}, and featurelab reads only the "
        "file that it is given. Save it again with its data inside."
    )
