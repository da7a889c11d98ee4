"""Whether there may be a GPU, and the arrays that live on one."""

import os
import shutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_PROCESS = os.getpid()


@cache
def has_nvidia_driver() -> bool:
    """Tell, without loading any library, whether there may be a GPU."""
    return Path("/proc/driver/nvidia").exists() or bool(shutil.which("nvidia-smi"))


def device_arrays() -> ModuleType | None:
    """Return CuPy, if it is installed and this process can use it."""
    forked = os.getpid() != _PROCESS  # CUDA doesn't survive a fork.
    return None if forked or not find_spec("cupy") else import_module("cupy")
