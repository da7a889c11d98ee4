"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL.

    Numba's cache misses edits to a callee in another file, so keep each kernel with its callees.
    """
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return njit(**_OPTIONS)(function)


@kernel
def start_numba() -> None:
    """Do nothing. Numba's first call is slow, and forks that follow it are spared that."""
