"""How long the window stands still while a dropped `.ucm` file opens. It needs a display: try `xvfb-run -a`.

A timer ticks all the while, with the window's drawing switched off. The figure is the longest gap between two
ticks, by the clock and in the main thread's CPU time.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from qtpy.QtCore import QEventLoop, QTimer
from timing import print_table
from viewer import IMAGES

import napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from napari_ucm.gui.work.tasks import is_working


def longest_gaps(viewer: napari.Viewer, path: Path) -> np.ndarray:
    loop, timer, ticks, quiet = QEventLoop(), QTimer(), [], []

    def tick() -> None:
        ticks.append((time.perf_counter(), time.thread_time()))
        quiet[:] = [] if is_working() or not viewer.layers else [*quiet, True]
        if len(quiet) > 100:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(2)
    QTimer.singleShot(50, lambda: viewer.open(path, plugin="napari-ucm"))
    viewer.window._qt_window.setUpdatesEnabled(False)
    loop.exec()
    timer.stop()
    viewer.layers.clear()
    return np.diff(ticks, axis=0).max(axis=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NAPARI_UCM_AUTOSAVE"] = str(Path(folder, "autosave"))
        window, rows, work = napari.Viewer(), [], Path(folder, "work.ucm")
        open_dock(window)
        for name in sys.argv[1:] or IMAGES:
            document = ucm.segment(IMAGES[name](), "gradient").document
            document.saves_image = True
            ucm.Series(document).save(work)
            gaps = [longest_gaps(window, work) for _ in range(4)][1:]
            rows.append([name, *np.round(1e3 * np.median(gaps, axis=0))])
        print_table(["Longest turn (ms)", "Clock", "CPU"], rows)
        window.close()
