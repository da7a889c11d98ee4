"""Solving a positive definite system while other threads run."""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

_ROUTINES = {np.dtype(np.float32): "sposv", np.dtype(np.float64): "dposv"}


def solve_positive(matrix: NDArray, targets: NDArray) -> NDArray:
    """Return `x` such that ``matrix @ x`` is `targets`. The symmetric `matrix` may be overwritten.

    It gives what SciPy's `cho_factor` and `cho_solve` do, but those hold the interpreter's lock.
    """
    matrix = np.require(matrix, requirements=["C", "W"])
    solved = np.array(targets, matrix.dtype, order="F")
    if solved.ndim != 2 or matrix.shape != (len(solved),) * 2 or not len(solved):
        raise ValueError(f"A matrix of shape {matrix.shape} can't give targets of {solved.shape}.")
    size, count, failure = (ctypes.pointer(ctypes.c_int(n)) for n in (*solved.shape, 0))
    solve = _lapack(_ROUTINES[matrix.dtype])
    solve(b"L", size, count, matrix.ctypes.data, size, solved.ctypes.data, size, failure)
    if failure[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return solved


@cache
def _lapack(name: str) -> Callable[..., None]:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(address)
