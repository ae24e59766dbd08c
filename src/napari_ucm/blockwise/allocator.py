"""Keep freed memory between the tasks of a Dask worker.

Dask has its workers' glibc give every freed array back to the system at once. Faulting the next one in
makes a whole run take 1.15 (in 3D) to 1.4 (in 2D) times the CPU time, so that is put off while blocks keep
coming. A process without Dask's setting, such as the user's own, is never touched.
"""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
IDLE_SECONDS = 1.0

_lock, _timers = threading.Lock(), list[threading.Timer]()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    eager = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not eager.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _replace_timer(None)
    _set_thresholds(1 << 29, 1 << 25)
    try:
        yield
    finally:
        _replace_timer(threading.Timer(IDLE_SECONDS, _give_back, [int(eager)]))


def _replace_timer(timer: threading.Timer | None) -> None:
    with _lock:
        if _timers:
            _timers.pop().cancel()
        if timer is not None:
            timer.daemon = True
            timer.start()
            _timers.append(timer)


def _set_thresholds(trim: int, mmap: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(M_TRIM_THRESHOLD, trim)
    libc.mallopt(M_MMAP_THRESHOLD, mmap)


def _give_back(trim: int) -> None:
    _set_thresholds(trim, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 1 << 17)))
    ctypes.CDLL(None).malloc_trim(0)
