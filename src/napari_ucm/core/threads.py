"""One shared thread pool for kernels that release the GIL."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any

import numba

SMALLEST_SPAN = 1 << 15  # pixels; below this, waking a thread costs more than it saves
CACHED_SPAN = 1 << 17  # pixels whose few arrays stay in a core's own cache

_limit: ContextVar[int] = ContextVar("threads", default=numba.config.NUMBA_NUM_THREADS)


def thread_count() -> int:
    return _limit.get()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads inside the `with` block. Results never depend on the count.

    Examples
    --------
    >>> with limit_threads(1):
    ...     thread_count()
    1
    """
    if count < 1:
        raise ValueError(f"The number of threads must be at least 1, not {count}.")
    token = _limit.set(count)
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="napari-ucm")


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`map` on all cores, in order. Calls nested inside `function` stay on their thread.

    The caller works too, so a slider step never waits for a pool that a long build occupies.
    """
    helpers = min(thread_count(), len(items)) - 1
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        try:
            with limit_threads(1):
                for index in waiting:
                    results[index] = function(items[index])
        finally:
            list(waiting)  # after an error, leave nothing for the others

    futures = [_pool(os.getpid()).submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return results


def spans(length: int, pixels_each: int, span: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into runs of about `span` pixels, the same number for each thread."""
    pixels = length * pixels_each
    threads = max(1, min(thread_count(), pixels // SMALLEST_SPAN))
    count = max(1, min(length, threads * -(-pixels // (span * threads))))
    return list(pairwise(length * index // count for index in range(count + 1)))


def map_spans[Result](
    function: Callable[[int, int], Result], length: int, pixels_each: int = 1, span: int = CACHED_SPAN
) -> list[Result]:
    """Call `function(start, stop)` on each of the `spans`."""
    return parallel_map(lambda run: function(*run), spans(length, pixels_each, span))


def map_slabs(function: Callable[[slice], Any], shape: tuple[int, ...], halo: int, out: Any) -> Any:
    """Fill `out` slab by slab along the first of the axes `shape`, which are its last axes.

    `function` gets the planes to read, `halo` more on each side, and returns its result for all of
    them. Temporary arrays then stay small, and in cache.
    """
    plane = math.prod(shape[1:])
    rest = (slice(None),) * (len(shape) - 1)

    def fill(start: int, stop: int) -> None:
        first = max(start - halo, 0)
        result = function(slice(first, stop + halo))
        out[..., start:stop, *rest] = result[..., start - first : stop - first, *rest]

    map_spans(fill, shape[0], plane, max(CACHED_SPAN, 8 * halo * plane))
    return out
