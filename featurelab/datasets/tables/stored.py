"""The one reader of `features.h5`, behind both `FeatureStore` and `load_table`."""

import zlib
from collections.abc import Mapping

import h5py
import numpy as np

from featurelab.base.errors import InputError

FORMAT = "featurelab.features"
FORMAT_VERSION = 1
# The datasets with a value for each image, and what a column of each is called.
PER_ROW = {"files": "file", "labels": "label", "groups": "group", "folds": "fold"}


def read_store(file: h5py.File) -> dict[str, np.ndarray]:
    """Return a store's datasets, once its version, checksum and lengths are found right."""
    if (found := file.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{file.filename} has format version {found}, and this featurelab reads up to "
            f"{FORMAT_VERSION}. Upgrade featurelab."
        )
    names = ["features", "feature_names", "unreadable", *PER_ROW]
    arrays = {name: _decode(file[name]) for name in names if name != "folds" or name in file}
    if zlib.crc32(arrays["features"].data) != file["features"].attrs["crc32"]:
        raise OSError("it is damaged, since its features fail their checksum")
    check_lengths(file.filename, arrays["features"].shape, arrays)
    return arrays


def check_lengths(source: str, shape: tuple[int, ...], arrays: Mapping[str, np.ndarray]) -> None:
    """Refuse names, labels or groups that are out of step with features of this shape."""
    expected = dict.fromkeys(PER_ROW, shape[:1]) | {"feature_names": shape[1:]}
    for name, length in expected.items():
        if name in arrays and arrays[name].shape != length:
            raise InputError(
                f"{source}: {name} has shape {arrays[name].shape}, but the features have "
                f"shape {shape}. Give one value a row, and one name a column."
            )


def _decode(dataset: h5py.Dataset) -> np.ndarray:
    return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()]
