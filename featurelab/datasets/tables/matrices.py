"""Files of named arrays: MATLAB, NumPy, and featurelab's own HDF5."""

import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import h5py
import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import as_text, role_of, some
from featurelab.datasets.tables.files import reading
from featurelab.datasets.tables.matlab import hdf5_array, matlab_array, open_matlab
from featurelab.datasets.tables.stored import FORMAT, read_store

SUFFIXES = (".mat", ".npz", ".h5", ".hdf5")


class Matrix(NamedTuple):
    """A matrix, and whatever its file says of its rows and columns."""

    X: Any
    names: list[str]
    target: list[str] | None
    groups: list[str] | None
    ids: list[str] | None


def read_matrix(
    path: Path, target: str | None, groups: str | None, transpose: bool, notes: list[str]
) -> Matrix:
    """Read `X`, with `Y`, groups and names where the file has them."""
    with _open(path) as (variables, read):

        def pick(named: str | None, usual: Sequence[str], roles: Sequence[str] = ()) -> str | None:
            if named and named not in variables:
                raise InputError(f"{path} has no {named!r}; choose from {some(variables, 12)}.")
            by_name = [name for key in usual for name in variables if name.lower() == key]
            by_role = [name for role in roles for name in variables if role_of(name) == role]
            return named or next(iter(by_name + by_role), None)

        def vector(name: str | None, length: int) -> list[str] | None:
            return None if name is None else _vector(path, name, read(variables[name]), length)

        matrix = pick(None, ("x", "features", "data", "fea"))
        if matrix is None:
            raise InputError(f"{path} holds {some(variables, 12)}; name the features' matrix X.")
        X = _numbers(path, matrix, read(variables[matrix]))
        X = X.T if transpose else X
        labels = pick(target, ("y", "labels", "gnd"), ["label"])
        grouping = pick(groups, ("groups",), ("patient", "group"))
        ids, names = pick(None, ("files", "ids")), pick(None, ("feature_names",))
        if grouping:
            notes.append(f"Rows with the same {grouping!r} stay together in every split.")
        if unused := [v for v in variables if v not in (matrix, labels, grouping, ids, names)]:
            notes.append(f"Left out other variables: {some(unused)}.")
        per_row = [vector(name, X.shape[0]) for name in (labels, grouping, ids)]
        columns = vector(names, X.shape[1]) or [f"x{index}" for index in range(X.shape[1])]
        return Matrix(X.tocsr() if sparse.issparse(X) else X, columns, *per_row)


@contextmanager
def _open(path: Path) -> Iterator[tuple[Mapping[str, Any], Callable[[Any], Any]]]:
    """Yield a file's variables, and the function that turns one into an array."""
    with reading(path, "Save it again, with plain arrays of numbers or strings."):
        if path.suffix.lower() == ".mat":
            with open_matlab(path) as variables:
                yield variables, matlab_array
        elif path.suffix.lower() == ".npz":
            _check_members(path)
            with np.load(path, allow_pickle=False) as archive:
                yield archive, np.asarray
        else:
            with h5py.File(path, locking=False) as file:
                if file.attrs.get("format") == FORMAT:
                    limits.check_shape(path, file["features"].shape, limits.MAX_CELLS)
                    yield read_store(file), np.asarray
                else:
                    yield file, hdf5_array


def _check_members(path: Path) -> None:
    """Check each array's header, by which NumPy allocates before it reads."""
    limits.check_unzipped(path, limits.MAX_BYTES)
    with ZipFile(path) as archive:
        for name in fnmatch.filter(archive.namelist(), "*.npy"):
            with archive.open(name) as member:
                first = npy.read_magic(member) == (1, 0)
                header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(member)
            limits.check_shape(path, header[0], limits.MAX_CELLS)


def _numbers(path: Path, name: str, values: Any) -> Any:
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise InputError(
            f"{name} in {path} is {values.dtype} of shape {values.shape}; give a matrix of numbers."
        )
    limits.check_shape(path, values.shape, None if sparse.issparse(values) else limits.MAX_CELLS)
    return values.astype(np.result_type(values.dtype, np.float32), copy=False)


def _vector(path: Path, name: str, values: Any, length: int) -> list[str]:
    values = values.toarray() if sparse.issparse(values) else values
    if values.size != length or length not in values.shape:
        raise InputError(
            f"{name} in {path} has shape {values.shape}, but {length} values are needed. Give a "
            "vector; if the matrix has its samples in columns, add --transpose."
        )
    return as_text(values.ravel().tolist())
