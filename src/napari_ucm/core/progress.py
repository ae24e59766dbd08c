"""Progress is a plain callback, told the step that is starting and the share of the work done.

To cancel, raise from it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Progress = Callable[[str, float], None]


def silent(step: str, done: float) -> None:
    """Report nothing."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a part of the work that runs from `start` to `stop` of the whole."""
    return lambda step, done: progress(step, start + (stop - start) * done)


_check: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


def checkpoint() -> None:
    """Give the running job a chance to cancel. For long loops that have no progress to report."""
    if (check := _check.get()) is not None:
        check()


@contextmanager
def cancellable(progress: Progress) -> Iterator[Progress]:
    """Yield a callback to use in place of `progress`. Each `checkpoint` repeats its latest report."""
    latest = ("Working", 0.0)

    def report(step: str, done: float) -> None:
        nonlocal latest
        latest = step, done
        progress(step, done)

    token = _check.set(_check.get() if progress is silent else lambda: progress(*latest))
    try:
        yield report
    finally:
        _check.reset(token)
