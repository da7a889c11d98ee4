"""MATLAB files, v5 and v7.3, as one mapping of arrays."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from struct import unpack
from typing import Any

import h5py
import numpy as np

from featurelab.datasets.tables import limits
from featurelab.datasets.tables.hdf5 import hdf5_array, open_hdf5

_COMPRESSED = 15
_PACKED_TAG_BYTES = 1024  # Ample for a deflate block's tables and eight bytes of content.


@contextmanager
def open_matlab(path: Path, struct: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield a file's variables, or the fields of one struct, for `matlab_array` to read.

    v7.3 variables stay on disk until then, so their shapes can be checked first.
    """
    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            group = file.get(struct, {}) if struct else file
            yield {name: group[name] for name in group if not name.startswith("#")}
        return

    from scipy.io import loadmat, whosmat

    listed, sizes = whosmat(path), _unpacked_sizes(path)
    if struct is None:
        for _, shape, kind in listed:
            limits.check_shape(path, shape, None if kind == "sparse" else limits.MAX_CELLS)
        limits.check_limit(path, sum(sizes), limits.MAX_BYTES, "bytes once unpacked")
    for (name, *_), size in zip(listed, sizes, strict=False):
        if name == struct and size > limits.MAX_STRUCT_BYTES:
            raise ValueError(
                f"it unpacks to {size:,} bytes, past the limit of {limits.MAX_STRUCT_BYTES:,}"
            )
    variables = loadmat(path, variable_names=[struct] if struct else None)
    if struct in variables:
        record = variables[struct]
        variables = {name: record[name].item() for name in record.dtype.names or ()}
    yield {name: value for name, value in variables.items() if not name.startswith("__")}


def _unpacked_sizes(path: Path) -> list[int]:
    """Return the bytes in each v5 variable, since a struct's or cell's shape hides its size."""
    sizes = []
    with path.open("rb") as file:
        layout = {b"IM": "<II", b"MI": ">II"}.get(file.read(128)[126:])  # v4 has no such header.
        while layout and len(tag := file.read(8)) == 8:
            kind, size = unpack(layout, tag)
            end = file.tell() + size
            if kind == _COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(_PACKED_TAG_BYTES), 8)
            sizes.append(unpack(layout, tag)[1])
            file.seek(end)
    return sizes


def matlab_array(variable: Any) -> Any:
    """Return numbers in MATLAB's own orientation, and text as an array of strings."""
    if isinstance(variable, h5py.Group):
        if "MATLAB_sparse" not in variable.attrs:
            raise ValueError(f"{variable.name} is a struct, not an array")
        from scipy.sparse import csc_array

        data, rows, starts = (hdf5_array(variable[name]) for name in ("data", "ir", "jc"))
        shape = (int(variable.attrs["MATLAB_sparse"]), len(starts) - 1)
        return csc_array((data, rows, starts), shape=shape)
    if isinstance(variable, h5py.Dataset):
        if "MATLAB_object_decode" in variable.attrs:
            raise ValueError(f"{variable.name} is a MATLAB object, not numbers or a cellstr")
        if variable.attrs.get("MATLAB_empty"):
            return np.array([""])
        values = hdf5_array(variable).T
        if variable.attrs.get("MATLAB_class") == b"char":
            return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in values])
        if values.dtype != object:
            return values
        cells = [matlab_array(variable.file[cell]) for cell in values.flat]
    elif variable.dtype == object:
        cells = list(variable.flat)
    else:
        return variable
    return np.array([cell.item() if cell.size else "" for cell in cells])
