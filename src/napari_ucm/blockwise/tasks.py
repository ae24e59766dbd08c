"""Run Dask tasks with progress and cancel: on the user's cluster if there is one, else on threads."""

import secrets
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from ..core.progress import Progress, silent
from ..core.threads import limit_threads, thread_count
from .allocator import keeping_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

LONGEST_WAIT = 60  # seconds, for cancelled tasks to end


def current_client() -> Any:
    """The `distributed.Client` that Dask would use, or None.

    It is None inside a worker's task too: tasks that wait for more tasks can take every thread there is.
    """
    from dask.base import get_scheduler

    return None if _in_worker() else getattr(get_scheduler(), "__self__", None)


def _in_worker() -> bool:
    if "distributed" not in sys.modules:
        return False
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return False
    return True


def run_each(
    function: Callable[..., Result],
    items: Iterable[Any],
    progress: Progress = silent,
    step: str = "Working",
    inputs: Sequence[Sequence[Any]] | None = None,
) -> list[Result]:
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


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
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
            while (
                any(client.run(_has_tasks, name, on_error="ignore").values()) and time.monotonic() < deadline
            ):
                time.sleep(0.05)
        raise
    return [results[future.key] for future in futures]


def _has_tasks(name: str, dask_worker: Any) -> bool:
    return any(key[0] == name for key in dask_worker.state.tasks)
