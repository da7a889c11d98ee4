"""The one reader of model files. It runs no code from a file, and reads no other file."""

import re
from base64 import b64decode
from pathlib import Path
from typing import Any

from featurelab.base.errors import InputError
from featurelab.export.metadata import FORMAT_VERSION, KEY, Metadata, network_key
from featurelab.extractors.runtimes.onnx import open_session

_MAX_BYTES = 2**31  # Protobuf's own limit.
_FILE_KEY = b"location"
# Protobuf's "field 1, of 8 bytes", with any padding of either number.
_KEY_HEADER = re.compile(rb"(\x0a|\x8a[\x80-\xff]*[\x00-\x7f])(\x08|\x88[\x80-\xff]*[\x00-\x7f])\Z")


def read_model(path: str | Path) -> tuple[bytes, str]:
    """Return the content and the name of a model file, or of the one in a run's folder."""
    path = Path(path, "model.onnx") if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file; give the model.onnx that featurelab wrote.")
    if path.stat().st_size >= _MAX_BYTES:
        raise InputError(f"{path} is over 2 GB, which no model file is; check the path.")
    return path.read_bytes(), str(path)


def open_model(content: bytes, name: str, quick_start: bool = False) -> tuple[Any, Metadata]:
    """Return a model's session and its metadata, having checked that they agree."""
    _check_whole(content, name)
    try:
        session = open_session(content, batch=1, quick_start=quick_start)
        metadata = Metadata.from_json(session.get_modelmeta().custom_metadata_map[KEY])
        tensors = [*session.get_inputs(), *session.get_outputs()]
        if {tensor.name: tensor.shape[1:] for tensor in tensors} != metadata.shapes():
            raise ValueError(f"The graph doesn't have the tensors {metadata.shapes()}.")
    except (ImportError, MemoryError):
        raise
    except NotImplementedError as version:
        raise InputError(
            f"{name} has model format {version}, and this featurelab reads formats up to "
            f"{FORMAT_VERSION}; upgrade featurelab."
        ) from None
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise damaged(name) from error
    return session, metadata


def inner_networks(session: Any, count: int, name: str) -> list[bytes | None]:
    """Return the network, if any, of each of a cohort model's extractors, checked as a model is."""
    entries = session.get_modelmeta().custom_metadata_map
    try:
        networks = [b64decode(entries.get(network_key(index), "")) for index in range(count)]
    except ValueError as error:
        raise damaged(name) from error
    for network in networks:
        _check_whole(network, name)
    return [network or None for network in networks]


def _check_whole(content: bytes, name: str) -> None:
    if _names_a_file(content):
        raise InputError(
            f"{name} keeps weights in another file (ONNX external data), and a featurelab model "
            "is read from one file alone; write it anew with export_model."
        )


def damaged(name: str) -> InputError:
    """Return the error for a file that isn't as `export_model` wrote it."""
    return InputError(
        f"{name} is cut off, damaged or not a featurelab model; "
        "copy it again, or write it anew with export_model."
    )


def _names_a_file(content: bytes) -> bool:
    """Tell whether any tensor has external data: in the graph, a subgraph, a node or a function.

    Wherever it is, such a tensor names its file under the key "location". Looking for that key's
    bytes needs no `onnx`, which is slow to import and absent from the `predict` extra.
    """
    at = -1
    while (at := content.find(_FILE_KEY, at + 1)) >= 0:
        if _KEY_HEADER.search(content[max(0, at - 20) : at]):
            return True
    return False
