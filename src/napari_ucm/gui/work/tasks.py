"""Work off the main thread, with progress and cancel."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from napari.utils.notifications import show_error
from numba.core import event
from psygnal import Signal
from qtpy import QtCore
from superqt import ensure_main_thread

from ...core.progress import Progress

Work = Callable[[Progress], Any]
Then = Callable[[Any], object]  # it gets the outcome, or the error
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


def message_of(error: Exception) -> str:
    """Bad input has a message. Anything else is our fault, and is raised to get napari's traceback."""
    if not isinstance(error, ValueError | OSError | MemoryError):
        raise error
    return str(error) or "There is not enough memory."


def report_error(error: Exception) -> None:
    show_error(message_of(error))


@contextmanager
def reporting() -> Iterator[None]:
    """Bad input in the block becomes a message."""
    try:
        yield
    except (ValueError, OSError) as error:
        report_error(error)


def reported(action: Callable[..., object]) -> Callable[..., Any]:
    """For Qt to call. Bad input becomes a message."""
    return reporting()(action)


class _Job(NamedTuple):
    work: Work
    done: Then
    failed: Then
    dropped: threading.Event


class _CompileListener(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._notify, self._thread = notify, threading.current_thread()

    def on_start(self, _: Any) -> None:
        thread = threading.current_thread()
        if thread is self._thread or thread.name.startswith("napari-ucm"):
            _post(self._notify)

    def on_end(self, _: Any) -> None:
        pass


class Runner:
    """Runs one job at a time. Of those started meanwhile, only the latest runs next.

    `done`, `failed` and the signal are called on the main thread, and never for a cancelled job. If
    `done` is a generator, the window gets a turn at each `yield`, and cancelling closes it there.
    """

    changed = Signal()  # whether it is `busy`, or its job's `step` and `share`

    def __init__(self) -> None:
        self.step, self.share = "", 0.0
        self._running: _Job | None = None
        self._waiting: _Job | None = None

    @property
    def busy(self) -> bool:
        return self._waiting is not None or (self._running is not None and not self._running.dropped.is_set())

    def start(self, work: Work, done: Then, failed: Then = report_error, cancel: bool = True) -> None:
        """Run `work(progress)`, then `done(result)`. With `cancel=False`, a running job finishes first."""
        if cancel and self._running is not None:
            self._running.dropped.set()
        self._waiting = _Job(work, done, failed, threading.Event())
        self._advance()

    def cancel(self) -> None:
        self._waiting = None
        if self._running is not None:
            self._running.dropped.set()
        self.changed.emit()

    def _advance(self) -> None:
        if self._running is None and self._waiting is not None:
            self._running, self._waiting = self._waiting, None
            self.step, self.share = "", 0.0
            submit(partial(self._run, self._running))
        self.changed.emit()

    def _run(self, job: _Job) -> None:
        def show(step: str, share: float | None = None) -> None:
            if not job.dropped.is_set():
                self.step, self.share = step, self.share if share is None else share
                self.changed.emit()

        def progress(step: str, share: float) -> None:
            if job.dropped.is_set() or _is_exiting():
                raise Cancelled
            _post(partial(show, step, share))

        outcome: tuple[Then, Any]
        try:
            with event.install_listener("numba:compile", _CompileListener(partial(show, COMPILING))):
                outcome = job.done, job.work(progress)
        except Exception as error:
            outcome = job.failed, error
        _post(lambda: in_turns(self._finish(job, *outcome)))

    def _finish(self, job: _Job, callback: Then, value: Any) -> Iterator[None]:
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


def waited_for(work: Work, done: Then) -> None:
    """`Runner.start` for a caller that must have the outcome. The window goes on working meanwhile."""
    runner, loop, errors = Runner(), QtCore.QEventLoop(), list[Exception]()
    runner.start(work, done, errors.append)
    runner.changed.connect(lambda: None if runner.busy else loop.quit())
    loop.exec()
    runner.cancel()  # if the application has quit
    if errors:
        raise errors[0]


class JobGroup:
    """Jobs that each run to their end, whatever is started after them: saving, exporting, keeping."""

    changed = Signal()  # any of the `runners`

    def __init__(self) -> None:
        self.runners: list[Runner] = []

    def start(self, work: Work, done: Then) -> None:
        self.runners = [*(other for other in self.runners if other.busy), runner := Runner()]
        runner.changed.connect(self.changed.emit)
        runner.start(work, done)


class Delay(QtCore.QTimer):
    """It calls `function` once, a while after it is started. Any signal may start it."""

    def __init__(self, function: Callable[[], object], milliseconds: int) -> None:
        super().__init__(singleShot=True, interval=milliseconds)
        # Qt holds a method weakly. A function it would still call after a worker had collected it, and crash.
        self._function = function
        self.timeout.connect(self._call)

    def _call(self) -> None:
        self._function()

    def restart(self) -> None:
        """The call waits until things have been quiet."""
        self.start()

    def keep_up(self) -> None:
        """A call that is waiting is not put off."""
        if not self.isActive():
            self.start()
