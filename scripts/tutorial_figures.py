"""Do the nucleus and membrane tutorials in a real window, and take their pictures."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtTest import QTest

import napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from napari_ucm.gui.work.tasks import is_working

DOCS = Path(__file__).resolve().parents[1] / "docs"


def wait() -> None:
    quiet = 0
    while quiet < 8:
        QTest.qWait(40)
        quiet = 0 if is_working() else quiet + 1


def start(viewer: Any, dock: Any, page: str, file: str) -> None:
    """Write the page's images, and open one."""
    exec(re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)[0], {})
    viewer.layers.clear()
    viewer.open(file, plugin="napari-ucm")
    dock.tabs.open("Measure")
    dock.measure.window.open(True)
    wait()


def colour_by(dock: Any, column: str) -> None:
    wait()
    dock.measure.ranges.column.value, dock.measure.ranges.colour.value = column, True
    wait()


def picture(viewer: Any, name: str) -> None:
    viewer.fit_to_view()
    wait()
    shot = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
    shot.quantize(255, Image.Quantize.FASTOCTREE).save(DOCS / "images" / name, optimize=True)


def main() -> None:
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    dock = open_dock(viewer)

    start(viewer, dock, "cells.md", "wells/well_10.ome.tif")
    dock.inputs.detector.value = "cells"
    dock.inputs.detector_options.controls["nuclei"].value = 1
    dock.segment()
    wait()
    dock.view.filter([ucm.Keep("touches_edge", high=0)])
    colour_by(dock, "nucleus_mean_intensity_GFP")
    dock.view.pointer.on_nuclei = True
    dock.view.selected = dock.view.result.ids[0]
    picture(viewer, "tutorial-nuclei.png")

    start(viewer, dock, "volumes.md", "organ.ome.tif")
    dock.inputs.detector.value = "bright-walls"
    dock.segment()
    wait()
    dock.view.delete((0, 0, 0))
    dock.measure.columns.tick("neighbours")
    colour_by(dock, "volume")
    dock.measure.add_surfaces()
    wait()
    viewer.layers[0].visible, viewer.scene.camera.angles = False, (-20, 25, 10)
    picture(viewer, "tutorial-membranes.png")
    dock.view.undo()  # so that closing does not ask to save
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
