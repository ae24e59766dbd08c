"""How long the window stands still when layers come and go. It needs a display: try `xvfb-run -a`.

Each figure is the longest turn of the event loop during an action, with the window's drawing switched off.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from qtpy.QtWidgets import QApplication
from timing import photos, print_table, seconds

from napari_ucm.gui.launch import open_dock, open_viewer
from napari_ucm.gui.work.tasks import is_working

ROUNDS = 7


def longest_turn(action: Callable[[], object]) -> float:
    turns, quiet = [seconds(action, 1, warm=False)], 0
    while quiet < 150:
        turns.append(seconds(QApplication.processEvents, 1, warm=False))
        quiet = 0 if is_working() else quiet + 1
        time.sleep(0.004)
    return max(turns)


def main(folder: Path) -> None:
    for path in photos()[: ROUNDS + 1]:
        shutil.copy(path, folder)
    viewer = open_viewer(photos()[0])
    dock, times = open_dock(viewer), {}

    def measure(name: str, action: Callable[[], object]) -> None:
        longest_turn(lambda: None)
        viewer.window._qt_window.setUpdatesEnabled(False)
        times.setdefault(name, []).append(1e3 * longest_turn(action))
        viewer.window._qt_window.setUpdatesEnabled(True)

    for _ in range(ROUNDS):
        measure("Segment, until its layer is in", dock.inputs.run.native.click)
        measure("Paint seeds, which adds a layer", dock.toolbar.buttons["seeds"].native.click)
        measure("The first tool, which adds a layer", dock.toolbar.buttons["split"].native.click)
        measure("Keep as a layer", dock.level.keep.native.click)
        measure("napari alone: delete a labels layer", viewer.layers.pop)
        measure("napari alone: add a labels layer", lambda: viewer.add_labels(np.ones((321, 481), np.uint16)))
        viewer.layers.pop()
        dock.view.close()
    dock.steps.open_folder(folder)
    longest_turn(lambda: None)
    longest_turn(dock.toolbar.buttons["seeds"].native.click)
    for _ in range(ROUNDS):
        measure("Next in a folder, with the brush in hand", dock.steps.next.native.click)
    rows = [[name, round(np.median(each)), round(max(each))] for name, each in times.items()]
    print_table(["Milliseconds", "Median", "Longest"], rows)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["NAPARI_UCM_AUTOSAVE"] = str(Path(temporary, ".autosave"))
        main(Path(temporary))
