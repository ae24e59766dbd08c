"""Progress is a plain callback, told the step that is starting and the share of the work done.

To cancel, raise from it.
"""

from collections.abc import Callable

Progress = Callable[[str, float], None]


def silent(step: str, done: float) -> None:
    """Report nothing."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """The callback for a part of the work that runs from `start` to `stop` of the whole."""
    return lambda step, done: progress(step, start + (stop - start) * done)
