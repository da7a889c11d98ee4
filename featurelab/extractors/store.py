"""One data set's features in one self-contained HDF5 file."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import ArrayLike

from featurelab.base.atomic import atomic_file
from featurelab.base.errors import InputError
from featurelab.base.spreadsheet import write_csv
from featurelab.datasets.tables.files import reading
from featurelab.datasets.tables.hdf5 import open_hdf5
from featurelab.datasets.tables.stored import (
    FORMAT,
    FORMAT_VERSION,
    PER_ROW,
    check_lengths,
    read_store,
)

EXPORTS = (".csv", ".mat")

_MAT_BYTES = 2**31


@dataclass(frozen=True)
class StoredFeatures:
    """The contents of a `FeatureStore`.

    Attributes
    ----------
    features : float32 ndarray of shape (n_images, n_features)
        One row an image.
    feature_names : ndarray of shape (n_features,)
        One name a column.
    files, labels, groups : ndarray of shape (n_images,)
        Each image's path within the data's folder, its class, and its patient or other group.
    folds : ndarray of shape (n_images,) or None
        The label sheet's folds, if it had any.
    unreadable : ndarray
        The files that were left out.
    provenance : dict
        The network and settings that made the features.
    """

    features: np.ndarray
    feature_names: np.ndarray
    files: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    folds: np.ndarray | None
    unreadable: np.ndarray
    provenance: dict[str, Any]


class FeatureStore:
    """A file of features that h5py or MATLAB opens without featurelab.

    Parameters
    ----------
    path : str or Path
        The HDF5 file. It need not exist until it is read.

    See Also
    --------
    featurelab.datasets.load_table : Reads the same file as a table, for a selection study.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from featurelab.extractors import FeatureStore
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     store = FeatureStore(f"{folder}/features.h5")
    ...     store.write(np.eye(2), ["a", "b"], ["1.png", "2.png"], ["yes", "no"], ["P1", "P2"])
    ...     store.read().labels.tolist()
    ['yes', 'no']
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def write(
        self,
        features: np.ndarray | Iterable[np.ndarray],
        feature_names: ArrayLike,
        files: ArrayLike,
        labels: ArrayLike,
        groups: ArrayLike,
        *,
        folds: ArrayLike | None = None,
        unreadable: Sequence[str] = (),
        provenance: Mapping[str, Any] | None = None,
    ) -> None:
        """Replace the file as a whole, or leave it as it was.

        Parameters
        ----------
        features : ndarray of shape (n_images, n_features), or an iterable of chunks of its rows
            Chunks are written as they come, so the matrix need not fit in memory.
        feature_names : array-like of shape (n_features,)
            One name a column.
        files, labels, groups : array-like of shape (n_images,)
            Each image's path, its class, and its patient or other group.
        folds : array-like of shape (n_images,), default=None
            Each image's fold, where the folds are fixed.
        unreadable : sequence of str, default=()
            The files that were left out.
        provenance : dict, default=None
            What made the features: anything that JSON can hold.
        """
        given = zip(PER_ROW, (files, labels, groups, folds), strict=True)
        lists = {name: _encode(values) for name, values in given if values is not None}
        lists |= {"feature_names": _encode(feature_names), "unreadable": _encode(unreadable)}
        shape = len(lists["files"]), len(lists["feature_names"])
        check_lengths(str(self.path), shape, lists)
        chunks = [np.asarray(features)] if hasattr(features, "shape") else features
        # Through a Python file, because HDF5's own writer recovers badly from a full disk.
        with (
            atomic_file(self.path) as temporary,
            temporary.open("wb+") as stream,
            h5py.File(stream, "w") as file,
        ):
            file.attrs.update(
                format=FORMAT,
                format_version=FORMAT_VERSION,
                featurelab_version=version("featurelab"),
                provenance=json.dumps(dict(provenance or {})),
            )
            file.update(lists)
            _fill(file.create_dataset("features", shape, np.float32), chunks)

    def read(self) -> StoredFeatures:
        """Read the whole file, and verify its version and checksum.

        Returns
        -------
        StoredFeatures
            The features, with their names, files, labels, groups and folds.
        """
        remedy = "It is damaged or not a file of features; make one with `featurelab extract`."
        if not self.path.is_file():
            raise InputError(f"{self.path} is missing. Make one with `featurelab extract`.")
        with reading(self.path, remedy), open_hdf5(self.path) as file:
            arrays, provenance = read_store(file), json.loads(file.attrs["provenance"])
        return StoredFeatures(folds=arrays.pop("folds", None), provenance=provenance, **arrays)

    def export(self, path: str | Path) -> None:
        """Write the features as CSV or as a MATLAB file, by the suffix of `path`.

        Parameters
        ----------
        path : str or Path
            The file to write, ending in ``.csv`` or ``.mat``.
        """
        suffix = check_export(path)
        table = self.read()
        columns = {name: getattr(table, name) for name in PER_ROW}
        columns = {name: values for name, values in columns.items() if values is not None}
        if suffix == ".csv":
            header = [*(PER_ROW[name] for name in columns), *table.feature_names]
            rows = zip(*columns.values(), table.features, strict=True)
            write_csv(path, header, ([*about, *values] for *about, values in rows))
            return

        from scipy.io import savemat

        if table.features.nbytes >= _MAT_BYTES:
            raise InputError(
                f"A .mat file holds up to 2 GB a matrix, and {self.path} has more. "
                "Open it in MATLAB with h5read."
            )
        variables = {"features": table.features, "feature_names": table.feature_names, **columns}
        with atomic_file(path) as temporary, temporary.open("wb") as file:
            savemat(file, variables, oned_as="column")


def check_export(path: str | Path) -> str:
    """Return the suffix of a file to export to, or refuse it."""
    suffix = Path(path).suffix.lower()
    if suffix not in EXPORTS:
        raise InputError(f"Can't export to {path}; end its name with {' or '.join(EXPORTS)}.")
    return suffix


def _fill(matrix: h5py.Dataset, chunks: Iterable[np.ndarray]) -> None:
    n_rows, n_columns = matrix.shape
    rule = "Give one row a file, and one name a column."
    filled = checksum = 0
    for chunk in chunks:
        if np.shape(chunk)[1:] != (n_columns,) or filled + len(chunk) > n_rows:
            raise InputError(
                f"Features of shape {np.shape(chunk)} at row {filled} don't fit {n_rows} files "
                f"and {n_columns} names. {rule}"
            )
        rows = matrix[filled : filled + len(chunk)] = np.ascontiguousarray(chunk, np.float32)
        filled, checksum = filled + len(rows), zlib.crc32(rows.data, checksum)
    if filled < n_rows:
        raise InputError(f"There are {filled} rows of features for {n_rows} files. {rule}")
    # HDF5's own checksums need chunked storage, which crashes the process when the disk is full.
    matrix.attrs["crc32"] = np.uint32(checksum)


def _encode(values: ArrayLike) -> np.ndarray:
    """Leave numbers as they are, and turn the rest into UTF-8 of any length."""
    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    items = array.ravel().tolist()
    if items and all(isinstance(item, int | float | np.number) for item in items):
        return np.array(items).reshape(array.shape)
    # A file name that isn't UTF-8 gets escapes, so that every reader can decode the file.
    words = (os.fsdecode(item) if isinstance(item, bytes) else str(item) for item in items)
    text = [word.encode(errors="backslashreplace") for word in words]
    return np.array(text, dtype=h5py.string_dtype()).reshape(array.shape)
