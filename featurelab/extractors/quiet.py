"""Keras without its backend's log noise."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any


@contextmanager
def silenced() -> Iterator[None]:
    """Drop warnings, logs and what native code prints to standard error. Errors still raise."""
    sys.stderr.flush()
    stderr, level = os.dup(2), logging.root.manager.disable
    try:
        with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 2)
            logging.disable(logging.ERROR)
            yield
    finally:
        sys.stderr.flush()
        logging.disable(level)
        os.dup2(stderr, 2)
        os.close(stderr)


@cache
def import_keras() -> Any:
    """Import Keras. TensorFlow prints some lines before it reads its log level."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Faster kernels, left off on AVX2.
    with silenced():
        import keras

    return keras
