"""A progress bar on the terminal, for the length of a `with` block."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from ..core.progress import Progress


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    with progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)
        yield lambda step, done: bar.update(task, description=step, completed=done)
