"""Do the tutorials on cells, volumes, movies and photos in a real window, and take their pictures."""

import contextlib
import re
import tempfile
from pathlib import Path
from typing import Any

import napari
from PIL import Image
from qtpy.QtTest import QTest
from skimage import data

import napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from napari_ucm.gui.work.tasks import is_working

DOCS = Path(__file__).resolve().parents[1] / "docs"


def wait() -> None:
    quiet = 0
    while quiet < 8:
        QTest.qWait(40)
        quiet = 0 if is_working() else quiet + 1


def start(dock: Any, page: str, file: str, detector: str, **options: int) -> None:
    """Write the page's images, and segment one."""
    exec(re.findall(r"^```python\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)[0], {})
    dock.viewer.open(file, plugin="napari-ucm")
    wait()
    dock.inputs.detector.value = detector
    for name, value in options.items():
        dock.inputs.detector_options.controls[name].value = value
    dock.segment()
    wait()


def colour_by(dock: Any, column: str) -> None:
    dock.tabs.open("Measure")
    dock.measure.window.open(True)
    wait()
    dock.measure.ranges.column.value, dock.measure.ranges.colour.value = column, True
    wait()


def cells(dock: Any) -> None:
    start(dock, "cells.md", "wells/3.ome.tif", "cells", nuclei=0)
    colour_by(dock, "nucleus_mean_intensity_GFP")
    dock.view.pointer.on_nuclei = True
    dock.view.selected = dock.view.result.ids[0]


def volumes(dock: Any) -> None:
    start(dock, "volumes.md", "organ.ome.tif", "bright-walls")
    dock.view.delete((0, 0, 0))
    dock.measure.columns.tick("neighbours")
    colour_by(dock, "volume")
    dock.measure.add_surfaces()
    wait()
    dock.viewer.layers[0].visible, dock.viewer.scene.camera.angles = False, (-20, 25, 10)


def movies(dock: Any) -> None:
    start(dock, "movies.md", "movie.tif", "cells")
    dock.tabs.open("Track")
    dock.track.on.native.click()
    wait()
    tracking = dock.view.tracking
    tracking.go_to(int(tracking.tracks.numbers.argmax()) + 8)
    wait()
    dock.track.column.value = "mean_intensity"


def photos(dock: Any) -> None:
    dock.viewer.add_image(photo := data.astronaut(), name="astronaut")
    wait()
    dock.segment()
    wait()
    view, picker = dock.view, ucm.Picker(photo)
    view.fill = "nothing"
    person = (330, 130), (130, 225), (60, 225), (260, 230), (460, 60), (470, 200), (300, 310)
    clicks = {"person": person, "helmet": ((440, 390), (385, 470))}
    for label, (name, points) in enumerate(clicks.items(), 1):
        picker.reset()
        for point in points:
            picker.click(point)
        view.paint(picker.click((290, 20), positive=False), label)  # not the flag
        view.classify(label, name)
    dock.tabs.open("Objects")
    view.pointer.tool, view.selected = "pick", 2


def main() -> None:
    for job in (cells, volumes, movies, photos):
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        job(dock := open_dock(viewer))
        viewer.fit_to_view()
        wait()
        shot = Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB")
        shot.save(DOCS / "images" / f"tutorial-{job.__name__}.webp", quality=88)
        dock.view.save("work.ucm")  # so that closing does not ask to
        viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
