"""How kernels are compiled.

Never with `parallel=True`: napari runs a parallel kernel of its own when it draws labels, and under
numba's `workqueue` layer a second one aborts the process. Kernels release the GIL instead.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba import njit

# A counter that starts at a literal 0 makes numba compile each helper that takes it twice.
ZERO = cast(int, np.int64(0))

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, and cache on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder that it may write to
        return cast(Function, njit(**_OPTIONS)(function))


def awaits_caching(function: Any) -> bool:
    """Whether a kernel has a folder for its cache, and nothing there that is as new as its source."""
    if not hasattr(function, "stats") or function.stats.cache_path is None:
        return False
    source = Path(function.py_func.__code__.co_filename)
    indices = Path(function.stats.cache_path).glob(f"{source.stem}.{function.__name__}-*.nbi")
    return not any(index.stat().st_mtime >= source.stat().st_mtime for index in indices)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel: callable from compiled code only. It must neither allocate nor return an array.

    That lets it do without numba's reference counts, which are atomic and would dominate small helpers.
    """
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))
