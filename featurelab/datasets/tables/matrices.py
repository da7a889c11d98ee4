"""Files of named arrays: MATLAB, NumPy, and featurelab's own HDF5."""

import fnmatch
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from scipy import sparse

from featurelab.base.errors import InputError
from featurelab.base.notes import Note
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import as_text, role_of, some
from featurelab.datasets.tables.files import check_file, reading
from featurelab.datasets.tables.frames import Frame
from featurelab.datasets.tables.hdf5 import hdf5_array, open_hdf5
from featurelab.datasets.tables.matlab import matlab_array, open_matlab
from featurelab.datasets.tables.stored import FORMAT, read_store


class Matrix(NamedTuple):
    """A matrix and its columns' names, with the vectors that describe its rows.

    `target` and `groups` name vectors of `frame`. `names` is None where the file gives none.
    """

    X: np.ndarray | sparse.csr_array
    names: list[str] | None
    frame: Frame
    target: str | None
    groups: str | None

    def column_names(self) -> list[str]:
        """Return the file's names, or else x0, x1 and so on."""
        return self.names or [f"x{index}" for index in range(self.X.shape[1])]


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

        matrix = pick(None, ("x", "features", "data", "fea"))
        if matrix is None:
            raise InputError(f"{path} holds {some(variables, 12)}; name the features' matrix X.")
        X = _numbers(path, matrix, read(variables[matrix]))
        X = X.T if transpose else X
        target = pick(target, ("y", "labels", "gnd"), ["label"])
        groups = pick(groups, ("groups",), ("patient", "group"))
        ids, listed = pick(None, ("files", "ids")), pick(None, ("feature_names",))
        per_row = [name for name in dict.fromkeys((target, groups, ids)) if name]
        if unused := [name for name in variables if name not in (matrix, listed, *per_row)]:
            notes.append(Note(f"Left out other variables: {some(unused)}."))
        vectors = [_vector(path, name, read(variables[name]), X.shape[0]) for name in per_row]
        names = _vector(path, listed, read(variables[listed]), X.shape[1]) if listed else None
    columns = [pa.array(vector, pa.string()) for vector in vectors]
    frame = Frame(path, per_row, columns, range(1, X.shape[0] + 1), "row", n_measured=0)
    return Matrix(X.tocsr() if sparse.issparse(X) else X, names, frame, target, groups)


@contextmanager
def _open(path: Path) -> Iterator[tuple[Mapping[str, Any], Callable[[Any], Any]]]:
    """Yield a file's variables, and the function that turns one into an array."""
    check_file(path)
    with reading(path, "Save it again, with plain arrays of numbers or strings."):
        if path.suffix.lower() == ".mat":
            with open_matlab(path) as variables:
                yield variables, matlab_array
        elif path.suffix.lower() == ".npz":
            _check_members(path)
            with np.load(path, allow_pickle=False) as archive:
                yield archive, np.asarray
        else:
            with open_hdf5(path) as file:
                if file.attrs.get("format") == FORMAT:
                    limits.check_shape(path, file["features"].shape, limits.MAX_CELLS)
                    yield read_store(file), np.asarray
                else:
                    yield file, hdf5_array


def _check_members(path: Path) -> None:
    """Check each array's header, by which NumPy allocates before it reads."""
    limits.check_unzipped(path, path, limits.MAX_BYTES)
    with ZipFile(path) as archive:
        for name in fnmatch.filter(archive.namelist(), "*.npy"):
            with archive.open(name) as member:
                first = npy.read_magic(member) == (1, 0)
                header = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(member)
            limits.check_shape(path, header[0], limits.MAX_CELLS)


def _numbers(path: Path, name: str, values: Any) -> Any:
    if values.ndim != 2 or 0 in values.shape or values.dtype.kind not in "buif":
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
