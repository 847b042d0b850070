"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Serial and free of the GIL: numba's own threading layers hang or abort after a fork.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile at the first call, and cache beside the source or else in the user's cache."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither place is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call and that allocates nothing.

    Without a Python wrapper and reference counts it compiles sooner and costs less to call.
    """
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))
