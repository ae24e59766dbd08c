"""How kernels are compiled.

Never with `parallel=True`: napari runs a parallel kernel of its own when it draws labels, and under
numba's `workqueue` layer a second one aborts the process. Kernels release the GIL instead.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# A counter that starts at a literal 0 makes numba compile each helper that takes it twice.
ZERO = cast(int, np.int64(0))

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call, and cache on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, njit(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A part of a kernel: callable from compiled code only. It must neither allocate nor return an array.

    That lets it do without numba's reference counts, which are atomic and would dominate small helpers.
    """
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))
