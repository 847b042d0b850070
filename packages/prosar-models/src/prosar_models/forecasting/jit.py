"""How the forecaster's recursions are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numpy.typing import NDArray

type Array = NDArray[Any]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile at the first call, and cache the result where a folder is writable."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)
