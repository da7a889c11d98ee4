"""Content hashes: 32 hexadecimal characters of SHA-256."""

import hashlib
import json
from pathlib import Path

import numpy as np

_LENGTH = 32


def hash_file(path: str | Path) -> str:
    """Hash a file's bytes, in constant memory."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_LENGTH]


def hash_values(*values: object) -> str:
    """Hash bytes, numeric arrays and anything that JSON can hold."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype.str}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
            digest.update(f"{len(data)}:".encode())
            digest.update(data)
    return digest.hexdigest()[:_LENGTH]
