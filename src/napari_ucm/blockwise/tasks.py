"""Run Dask tasks with progress and cancel: on a cluster if there is one, else on threads.

Dask has its workers' glibc give every freed array back to the system at once. Faulting the next one in
makes a whole run take 1.15 (in 3D) to 1.4 (in 2D) times the CPU time, so that is put off while blocks keep
coming. A process without Dask's setting, such as the user's own, is never touched.
"""

import ctypes
import os
import platform
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from ..core.progress import Progress, silent
from ..core.threads import limit_threads, thread_count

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


CONNECT_SECONDS = 10


@contextmanager
def connected(address: str | None, timeout: float = CONNECT_SECONDS) -> Iterator[Any]:
    """Yield a client that all Dask work in the `with` block uses; or None for no address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A cluster needs dask.distributed: pip install 'napari-ucm[cluster]'") from error
    try:
        client = Client(address, timeout=timeout)
    except OSError as error:
        raise OSError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield client


LONGEST_WAIT = 60  # seconds, for cancelled tasks to end


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, or None.

    It is None inside a worker's task too: tasks that wait for more tasks can take every thread there is.
    """
    from dask.base import get_scheduler

    with suppress(KeyError, ValueError):  # there is no cluster, or this is not its worker
        sys.modules["distributed"].get_worker()
        return None
    return getattr(get_scheduler(), "__self__", None)


def run_each[Value](
    function: Callable[..., Value],
    items: Iterable[Any],
    progress: Progress = silent,
    step: str = "Working",
    inputs: Sequence[Sequence[Any]] | None = None,
) -> list[Value]:
    """`[function(item) for item in items]` as Dask tasks. With `inputs`, each also gets its delayed values.

    After an error, or a cancel from `progress`, the tasks under way end before this does.
    """
    import dask

    name, items = f"{step.lower().replace(' ', '-')}-{secrets.token_hex(8)}", list(items)
    # `partial` keeps Dask from searching through the arguments, and from hashing them.
    tasks = [
        dask.delayed(partial(_alone, function, item), name=f"call-{name}-{number}")(
            *(inputs[number] if inputs else ()), dask_key_name=(name, number)
        )
        for number, item in enumerate(items)
    ]
    progress(step, 0)
    finished = iter(range(1, len(tasks) + 1))
    client = current_client()
    run = _on_threads if client is None else partial(_on_cluster, client)
    return run(tasks, name, lambda: progress(step, next(finished) / len(tasks))) if tasks else []


def _alone[Value](function: Callable[..., Value], *arguments: Any) -> Value:
    with limit_threads(1), keeping_freed_memory():  # the other cores have tasks of their own
        return function(*arguments)


def _on_threads(tasks: list[Any], name: str, tick: Callable[[], None]) -> list[Any]:
    import dask

    def after_task(key: Any, *_: Any) -> None:
        if key[0] == name:
            tick()

    synchronous = dask.base.get_scheduler() is dask.get
    threads = 1 if synchronous else dask.config.get("num_workers", None) or thread_count()
    with ThreadPoolExecutor(threads, thread_name_prefix="napari-ucm-block") as pool:
        callbacks = [(None, None, None, after_task, None)]
        return list(dask.compute(*tasks, scheduler="threads", pool=pool, callbacks=callbacks))


def _on_cluster(client: Any, tasks: list[Any], name: str, tick: Callable[[], None]) -> list[Any]:
    from distributed import as_completed

    futures, results = client.compute(tasks), {}
    try:
        for future in as_completed(futures, loop=client.loop):
            results[future.key] = future.result()
            tick()
    except BaseException:
        if client.status == "running":
            client.cancel(futures)
            deadline = time.monotonic() + LONGEST_WAIT
            is_running = partial(client.run, _has_tasks, name, on_error="ignore")
            while any(is_running().values()) and time.monotonic() < deadline:
                time.sleep(0.05)
        raise
    return [results[future.key] for future in futures]


def _has_tasks(name: str, dask_worker: Any) -> bool:
    return any(key[0] == name for key in dask_worker.state.tasks)
