import gc
import subprocess
import sys
import threading

import numba
from windows import settle

from napari_ucm.core import jit
from napari_ucm.gui.work.tasks import COMPILING, Delay, JobGroup, Runner


def test_a_job_says_that_it_is_compiling_while_the_window_goes_on(qtbot):
    runner, steps, results = Runner(), [], []
    runner.changed.connect(lambda: steps.append(runner.step) if runner.busy and runner.step else None)
    fresh = numba.njit(lambda x: x + 1)
    for _ in range(2):
        runner.start(lambda _: (fresh(1), threading.current_thread()), results.append)
        settle()
    assert steps == [COMPILING]
    assert [value for value, _ in results] == [2, 2]
    assert results[0][1] is not threading.main_thread()


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])

    def double(x):
        return 2 * x

    assert jit.kernel(double)(4) == 8


def test_only_the_latest_job_reports_and_errors_become_messages(qtbot, messages):
    runner, gate, results = Runner(), threading.Event(), []
    runner.start(lambda _: gate.wait(100) and "first", results.append)
    runner.start(lambda _: "second", results.append)
    runner.start(lambda _: "third", results.append)
    gate.set()
    settle()
    assert results == ["third"]
    runner.start(lambda _: int("x"), results.append)
    settle()
    assert "invalid literal" in messages[-1]
    assert not runner.busy


def test_jobs_do_not_displace_each_other(qtbot):
    jobs, gate, results = JobGroup(), threading.Event(), []
    for name in "abc":
        jobs.start(lambda _, name=name: gate.wait(100) and name, results.append)
    gate.set()
    settle()
    assert sorted(results) == ["a", "b", "c"]


def test_python_exits_in_the_middle_of_a_job():
    script = """
import time
from napari_ucm.gui.work.tasks import Delay, Runner
from qtpy.QtCore import QCoreApplication

def endless(progress):
    while True:
        progress("Working", 0)
        time.sleep(0.01)

application = QCoreApplication([])
Runner().start(endless, print)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_delay_that_a_worker_collects_never_calls(qtbot):
    """Qt deletes the timer only later, and calling a collected function would crash."""
    calls = []

    def abandon():
        cycle = []
        cycle.append(Delay(lambda: calls.append(len(cycle)), 0))
        cycle[0].start()

    gc.collect()
    abandon()
    (worker := threading.Thread(target=gc.collect)).start()
    worker.join()
    settle()
    assert calls == []
