"""Work off the main thread, with progress and cancel."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from napari.utils.notifications import show_error
from numba.core import event
from psygnal import Signal
from qtpy import QtCore
from superqt import ensure_main_thread

from ...core.progress import Progress

COMPILING = "Compiling (first use only)"

# Qt's pool has a thread for each core, so on a small machine a save would wait for a build.
_pool, _probe = ThreadPoolExecutor(64, "ucm-job"), ThreadPoolExecutor(1, "ucm-probe")
_unfinished: set[Future[None]] = set()


class Cancelled(Exception):
    """Raised inside a job at its next report of progress."""


def submit(function: Callable[[], object], pool: ThreadPoolExecutor = _pool) -> None:
    """Call a function on another thread. What it raises is raised on the main one."""

    def call() -> None:
        try:
            function()
        except Exception as error:
            _post(partial(report_error, error))

    _unfinished.add(future := pool.submit(call))
    future.add_done_callback(_unfinished.discard)


def is_working() -> bool:
    """Whether any job is still on its thread, even a cancelled one."""
    return bool(_unfinished)


def _is_exiting() -> bool:
    """Python waits for a pool's jobs before it runs any exit hook, but from then on refuses new ones."""
    try:
        _probe.submit(int)
    except RuntimeError:
        return True
    return False


def _post(function: Callable[[], object]) -> None:
    if not _is_exiting():  # else Qt may be gone
        ensure_main_thread(function)()


def report_error(error: Exception) -> None:
    """Bad input gets its message. Anything else is our fault, and gets napari's traceback."""
    if not isinstance(error, ValueError | OSError | MemoryError):
        raise error
    show_error(str(error) or "There is not enough memory.")


class _Job(NamedTuple):
    work: Callable[[Progress], Any]
    done: Callable[[Any], object]
    failed: Callable[[Exception], object]
    dropped: threading.Event


class _CompileListener(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify, self._thread = notify, threading.current_thread()

    def on_start(self, _: Any) -> None:
        thread = threading.current_thread()
        if thread is self._thread or thread.name.startswith("napari-ucm"):
            self._notify()

    def on_end(self, _: Any) -> None:
        pass


class Runner:
    """Runs one job at a time. Of those started meanwhile, only the latest runs next.

    `done`, `failed` and the signals are called on the main thread, and never for a cancelled job. If
    `done` is a generator, the window gets a turn at each `yield`, and cancelling closes it there.
    """

    progressed = Signal(str, float)
    busy_changed = Signal(bool)

    def __init__(self) -> None:
        self._running: _Job | None = None
        self._waiting: _Job | None = None

    @property
    def busy(self) -> bool:
        return self._waiting is not None or (self._running is not None and not self._running.dropped.is_set())

    def start(
        self,
        work: Callable[[Progress], Any],
        done: Callable[[Any], object],
        failed: Callable[[Exception], object] = report_error,
        cancel: bool = True,
    ) -> None:
        """Run `work(progress)`, then `done(result)`. With `cancel=False`, a running job finishes first."""
        if cancel and self._running is not None:
            self._running.dropped.set()
        self._waiting = _Job(work, done, failed, threading.Event())
        self._advance()

    def cancel(self) -> None:
        self._waiting = None
        if self._running is not None:
            self._running.dropped.set()
        self.busy_changed.emit(False)

    def _advance(self) -> None:
        if self._running is None and self._waiting is not None:
            self._running, self._waiting = self._waiting, None
            submit(partial(self._run, self._running))
        self.busy_changed.emit(self.busy)

    def _run(self, job: _Job) -> None:
        share = 0.0

        def announce(step: str) -> None:
            _post(lambda: None if job.dropped.is_set() else self.progressed.emit(step, share))

        def progress(step: str, done: float) -> None:
            nonlocal share
            if job.dropped.is_set() or _is_exiting():
                raise Cancelled
            share = done
            announce(step)

        outcome: tuple[Callable[[Any], object], Any]
        try:
            with event.install_listener("numba:compile", _CompileListener(lambda: announce(COMPILING))):
                outcome = job.done, job.work(progress)
        except Exception as error:
            outcome = job.failed, error
        _post(lambda: in_turns(self._finish(job, *outcome)))

    def _finish(self, job: _Job, callback: Callable[[Any], object], value: Any) -> Iterator[None]:
        self._running = None
        try:
            steps = None if job.dropped.is_set() else callback(value)
            if isinstance(steps, Generator):
                self._running = job
                try:
                    for _ in steps:
                        yield
                        if job.dropped.is_set():
                            steps.close()
                finally:
                    self._running = None
        finally:
            self._advance()


def in_turns(steps: Iterator[None]) -> None:
    """Run a generator on the main thread, and let the window work at each `yield`."""
    for _ in steps:
        QtCore.QTimer.singleShot(0, lambda: in_turns(steps))
        break


def waited_for(work: Callable[[Progress], Any], done: Callable[[Any], object]) -> None:
    """`Runner.start` for a caller that must have the outcome. The window goes on working meanwhile."""
    runner, loop, errors = Runner(), QtCore.QEventLoop(), list[Exception]()
    runner.start(work, done, errors.append)
    runner.busy_changed.connect(lambda is_busy: None if is_busy else loop.quit())
    loop.exec()
    runner.cancel()  # if the application has quit
    if errors:
        raise errors[0]


class JobGroup:
    """Jobs that each run to their end, whatever is started after them: saving, exporting, keeping."""

    progressed = Signal(str, float)
    busy_changed = Signal(bool)

    def __init__(self) -> None:
        self._runners: list[Runner] = []

    @property
    def busy(self) -> bool:
        return any(runner.busy for runner in self._runners)

    def start(self, work: Callable[[Progress], Any], done: Callable[[Any], object]) -> None:
        runner = Runner()
        self._runners = [*(other for other in self._runners if other.busy), runner]
        runner.progressed.connect(self.progressed.emit)
        runner.busy_changed.connect(self.busy_changed.emit)
        runner.start(work, done)

    def cancel(self) -> None:
        for runner in self._runners:
            runner.cancel()


def debounced(function: Callable[[], object], milliseconds: int) -> QtCore.QTimer:
    """A timer whose `start()` calls `function` once things have been quiet for a while."""
    timer = QtCore.QTimer()
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(function)
    return timer
