"""After installing, a second process compiles the later steps of `construct` while this one does the first.

numba compiles under one lock, so a thread cannot help. The kernels come over through numba's cache.
"""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from ..core.arrays import frozen
from ..core.jit import awaits_caching
from ..core.progress import checkpoint
from ..core.threads import thread_count
from .graph import FixedPoint, region_graph
from .merging.mean_merging import merge_in_order
from .merging.rules import RULES

PATIENCE = 600  # tenths of a second; after that, this process compiles for itself


def begin() -> None:
    compile_elsewhere(__name__, merge_in_order)


def compile_elsewhere(module: str, last_kernel: Callable[..., object]) -> subprocess.Popen[bytes] | None:
    """Run a module in a second process, once, unless the last kernel that it compiles is in the cache."""
    return _helper(module, last_kernel) if thread_count() > 1 else None


def finish() -> None:
    """Wait for the kernels. If the helper has failed, they are compiled here when they are called."""
    if (helper := compile_elsewhere(__name__, merge_in_order)) and helper.poll() is None:
        for _ in range(PATIENCE):
            with suppress(subprocess.TimeoutExpired):
                helper.wait(0.1)
                return
            checkpoint()
        helper.kill()


@cache
def _helper(module: str, last_kernel: Callable[..., object]) -> subprocess.Popen[bytes] | None:
    # In a frozen program, the executable is no Python.
    if getattr(sys, "frozen", False) or not awaits_caching(last_kernel):
        return None
    nowhere = subprocess.DEVNULL
    with suppress(OSError):  # -P keeps modules in the user's folder from being imported
        command = [sys.executable, "-P", "-m", module]
        return subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    return None


if __name__ == "__main__":
    leaves, relief = np.array([[1, 2, 3]], np.int32), frozen(np.ones((1, 3), np.float32))
    graph = region_graph(leaves, 3, relief, FixedPoint.fitting(1, leaves.shape, (1, 1)))
    RULES["mean"].apply(graph)[0].table(1)
