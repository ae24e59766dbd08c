"""What each action costs in a real window, up to the draw. It needs a display: try `xvfb-run -a`.

python benchmarks/viewer.py [rebuilds] [photo] [2048] [volume] [stored]
"""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dask.array as da
import napari
import numpy as np
import psutil
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QMouseEvent
from qtpy.QtWidgets import QApplication
from scipy import ndimage
from timing import landscape, mosaic, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm.gui.launch import open_dock
from napari_ucm.io.work.file import save
from napari_ucm.measure.filters import Keep


def pump(duration: float) -> None:
    end = time.perf_counter() + duration
    while time.perf_counter() < end:
        QApplication.processEvents()
        time.sleep(0.002)


def mouse(viewer: napari.Viewer, kind: QEvent.Type, x: float, y: float, held: bool) -> float:
    """Send one real event, at a share of the canvas, and return how long it took."""
    canvas, left, none = (
        viewer.window._qt_viewer.canvas.native,
        Qt.MouseButton.LeftButton,
        Qt.MouseButton.NoButton,
    )
    point, button = (
        QPointF(x * canvas.width(), y * canvas.height()),
        none if kind == QEvent.Type.MouseMove else left,
    )
    event = QMouseEvent(kind, point, point, button, left if held else none, Qt.KeyboardModifier.NoModifier)
    for _ in range(4):  # a move that comes sooner after the draw is put off
        pump(0.01)
    start = time.perf_counter()
    QApplication.sendEvent(canvas, event)
    return time.perf_counter() - start


def moves(viewer: napari.Viewer, layer: napari.layers.Labels, y: float, held: bool) -> float:
    """The median over the mouse moves that updated this layer before they returned."""
    updates, times = [], []
    listener = layer.events.set_data.connect(lambda _: updates.append(time.perf_counter()))
    if held:
        mouse(viewer, QEvent.Type.MouseButtonPress, 0.3, y, True)
    for x in np.linspace(0.3, 0.7, 15):
        took = mouse(viewer, QEvent.Type.MouseMove, x, y, held)
        if updates and updates[-1] > time.perf_counter() - took - 1e-4:
            times.append(took)
    if held:
        mouse(viewer, QEvent.Type.MouseButtonRelease, 0.7, y, False)
    layer.events.set_data.disconnect(listener)
    if len(times) < 5:
        raise RuntimeError(f"Only {len(times)} of 15 moves updated {layer.name}.")
    return float(np.median(times))


def edits(view: ucm.View) -> dict[str, float]:
    """Each on the largest regions, beside the strokes that are there already. Undo is timed apart."""
    labels, (ids, sizes) = view.labels(), view.result.labelling.sizes(view.result.tree)
    free = ~np.isin(ids, view.result.object_ids)
    first, second, third = ids[free][np.argsort(-sizes[free])[:3]].tolist()
    pixel, other, deleted = (np.argwhere(labels == label)[0] for label in (first, second, third))
    line = [pixel, pixel + np.array([0, 9, 9])[-labels.ndim :]]
    view.delete(deleted)
    calls: dict[str, Callable[[], None]] = {
        "Split": lambda: view.split(pixel),
        "Merge": lambda: view.merge([pixel, other]),
        "Cut along a line": lambda: view.split_along(line),
        "Delete": lambda: view.delete(pixel),
        "Release": lambda: view.release(deleted),
        "Give a class": lambda: view.classify(first, "cell"),
        "Lock": lambda: view.lock(first),
        "Select": lambda: setattr(view, "selected", first),
        "Filter by size": lambda: view.filter([Keep("pixels", 100)]),
        "Fill holes": lambda: view.filter(fill_holes=True),
        "Change the fill": lambda: setattr(view, "fill", "nothing"),
    }
    times, undos = {}, []
    for name, call in calls.items():
        rounds = []
        for _ in range(6):
            rounds.append(seconds(call, 1, warm=False))
            if view.selected is None:
                undos.append(seconds(view.undo, 1, warm=False))
            view.selected = None
        times[name] = float(np.median(rounds[1:]))
    return times | {"Undo of any of these": float(np.median(undos))}


def actions(viewer: napari.Viewer, tree: ucm.Hierarchy) -> dict[str, float]:
    view, slider = ucm.show(tree, viewer), open_dock(viewer).level.slider
    viewer.reset_view()
    pump(2)
    positions = itertools.cycle(range(400, 800, 23))
    times = {"Slider step": seconds(lambda: setattr(slider, "value", next(positions)), 17)}
    view.outlines = True
    times["Slider step, outlines"] = seconds(lambda: setattr(slider, "value", next(positions)), 17)
    view.outlines, view.threshold, view.annotations.appearance = False, None, False
    view.pointer.tool = "seeds"
    for label, y in ((1, 0.4), (2, 0.6)):
        view.seeds_layer.selected_label = label
        times["Seed brush move, nearest seed"] = moves(viewer, view.regions_layer, y, held=True)
    times["Undo or redo of a stroke"] = seconds(lambda: (view.undo(), view.redo())) / 2
    view.clear()
    view.pointer.tool = "split"
    times["Hover"] = moves(viewer, view.overlay.layer, 0.5, held=False)
    for tool, y, fill in (("brush", 0.45, "nothing"), ("erase", 0.55, "cut")):  # each move changes pixels
        view.pointer.tool, view.fill = tool, fill
        times[f"{view.pointer.active.title} move"] = moves(viewer, view.regions_layer, y, held=True)
    view.pointer.tool = None
    times |= edits(view)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work.ucm")
        times["Autosave"] = seconds(lambda: save(view.document, path, marks_only=True))
        times["Save"] = seconds(lambda: view.save(path), 3)
        times["Load"] = seconds(lambda: ucm.load(path), 3)
    view.close()
    return times


def stored(viewer: napari.Viewer) -> None:
    tile = ucm.detect(ucm.generate_tissue((1024, 1024))[0], "gradient", scale=4).strength
    view = ucm.show(ucm.build(da.tile(da.from_array(tile), (8, 8)), orient=False), viewer)
    canvas = viewer.window._qt_viewer.canvas.native
    viewer.scene.camera.zoom = max(canvas.width(), canvas.height()) / 1024
    viewer.screenshot(flash=False)
    pump(1)
    counts = itertools.count(100, 37)
    step = seconds(lambda: setattr(view, "n_regions", next(counts)), 15)
    print_table(
        ["8192² in a store", "Window mapped", "Slider step (ms)"],
        [
            [
                f"{view.tree.n_leaves:,} leaves",
                np.diff(view.regions_layer.corner_pixels, axis=0)[0] + 1,
                1e3 * step,
            ]
        ],
    )
    view.close()


def fifty_builds(viewer: napari.Viewer) -> None:
    """Through the widget. The longest turn of the event loop includes napari's drawing."""
    viewer.add_image(mosaic(1024))
    dock, used, pauses = open_dock(viewer), [], []
    dock.inputs.detector.value = "gradient"
    for _ in range(50):
        dock.segment()
        turns = []
        while dock.runner.busy:
            turns.append(seconds(QApplication.processEvents, 1, warm=False))
            time.sleep(0.001)
        used.append(psutil.Process().memory_info().rss / 1e6)
        pauses.append(max(turns))
    print_table(
        ["MB after 10 builds", "After 50", "Longest pause in a rebuild, median (ms)"],
        [[round(used[9]), round(used[-1]), 1e3 * float(np.median(pauses))]],
    )


def noise() -> np.ndarray:
    return ndimage.gaussian_filter(np.random.default_rng(0).random((128, 512, 512), np.float32), 2)


IMAGES = {"photo": lambda: landscape(photos()[0]), "2048": lambda: mosaic(2048), "volume": noise}

if __name__ == "__main__":
    autosaves = tempfile.TemporaryDirectory()
    os.environ["NAPARI_UCM_AUTOSAVE"] = autosaves.name
    window, wanted = napari.Viewer(), sys.argv[1:] or ["rebuilds", *IMAGES, "stored"]
    if "rebuilds" in wanted:
        fifty_builds(window)  # first, while nothing large is waiting to be freed
        window.layers.clear()
        window.window.remove_dock_widget("all")
    trees = (ucm.segment(make(), "gradient") for name, make in IMAGES.items() if name in wanted)
    if columns := {"×".join(map(str, tree.shape)): actions(window, tree) for tree in trees}:
        names = next(iter(columns.values()))
        rows = [[name, *(f"{1e3 * column[name]:.1f}" for column in columns.values())] for name in names]
        print_table(["Milliseconds", *columns], rows)
    if "stored" in wanted:
        stored(window)
    window.close()
