"""The first `cells` and the first Pick after installing, in a window that has been open for 10 s.

    xvfb-run -a python benchmarks/first_use.py

Each runs in a new process with an empty cache of kernels.
"""

import os
import subprocess
import sys
import tempfile
import time

from qtpy.QtWidgets import QApplication
from skimage import data
from timing import print_table

OPEN_FOR = 10  # seconds


def wait(least: float = 0) -> float:
    from napari_ucm.gui.work.tasks import is_working

    start = time.perf_counter()
    while is_working() or time.perf_counter() - start < least:
        QApplication.processEvents()
        time.sleep(0.004)
    return time.perf_counter() - start


def first(job: str) -> float:
    from napari_ucm.gui.launch import open_dock, open_viewer

    viewer = open_viewer(None)
    viewer.add_image(data.coffee() if job == "pick" else data.coins())
    dock = open_dock(viewer)
    wait(OPEN_FOR)
    dock.inputs.detector.value = "photo" if job == "pick" else "cells"
    dock.segment()
    taken = wait(0.05)
    if job == "pick":
        dock.toolbar.buttons["pick"].native.click()
        taken = wait(0.05)
    return taken


def in_new_process(job: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        settings = os.environ | {"NUMBA_CACHE_DIR": empty, "NAPARI_UCM_AUTOSAVE": empty}
        return float(subprocess.check_output([sys.executable, __file__, job], env=settings))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(first(sys.argv[1]))
    else:
        print_table(["First", "Seconds"], [[job, in_new_process(job)] for job in ("cells", "pick")])
