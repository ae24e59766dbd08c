"""Every detector, rule, measure and export, at one size and at ten times that. It needs a display."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import napari
import numpy as np
import tifffile
from qtpy.QtWidgets import QApplication
from timing import mosaic, print_table, seconds

import napari_ucm as ucm
from napari_ucm.gui.dock import Dock
from napari_ucm.gui.launch import open_dock
from napari_ucm.hierarchy.merging.rules import RULES

SIDES = 480, 1518
ON_PHOTOS = "photo", "gradient", "canny", "mpb", "gpb"
ON_TISSUE = "cells", "bright-walls", "dark-walls", "objects", "contour-map"


def through_widget(viewer: napari.Viewer, image: np.ndarray, detector: str) -> float:
    """From the button to the layers, which an earlier run has already added."""
    dock = open_dock(viewer)
    if not viewer.layers or viewer.layers[0].data is not image:
        viewer.layers.clear()
        viewer.add_image(image)
        run(dock, "gradient")
    return seconds(partial(run, dock, detector), 1, warm=False)


def run(dock: Dock, detector: str) -> None:
    dock.inputs.detector.value = detector
    dock.segment()
    while dock.runner.busy:
        QApplication.processEvents()
        time.sleep(0.002)


def through_command(image: np.ndarray, detector: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(path := Path(folder, "image.tif"), image)
        command = [
            Path(sys.executable).with_name("napari-ucm"),
            "segment",
            path,
            "--out",
            Path(folder, "out"),
            "--detector",
            detector,
        ]
        return seconds(partial(subprocess.run, command, check=True, capture_output=True), 1, warm=False)


def detectors(viewer: napari.Viewer, side: int) -> dict[str, str]:
    photo, tissue, rows = mosaic(side), ucm.generate_tissue((side, side), seed=7)[0], {}
    for name in (*ON_PHOTOS, *ON_TISSUE):
        image = photo if name in ON_PHOTOS else tissue
        api = seconds(partial(ucm.segment, image, name), 1, warm=side == SIDES[0])
        rows[f"`{name}`"] = (
            f"{api:.2f}, {through_widget(viewer, image, name):.2f}, {through_command(image, name):.1f}"
        )
    return rows


def steps(side: int, folder: Path) -> dict[str, float]:
    image, truth = ucm.generate_tissue((side, side), seed=7)
    tree = ucm.segment(image, "contour-map")
    labels = tree.cut(regions=int(truth.max()))
    offsets, picker = [(-1, 0), (0, -1), (-4, 0), (0, -4)], ucm.Picker(mosaic(side))
    affinities = np.stack([np.roll(truth, np.negative(offset), (0, 1)) == truth for offset in offsets])
    jobs: dict[str, Callable[[], object]] = {
        "`guess`": partial(ucm.guess, image),
        "`from_labels`": partial(ucm.from_labels, truth, image),
        "`from_labels`, three votes": partial(ucm.from_labels, [truth, labels, truth // 2 + 1]),
        "Affinities": partial(ucm.build, affinities, offsets=offsets),
        "`nodes` and `best_cut`": lambda: tree.best_cut(tree.nodes(image)["lifetime"].clip(0, 1)),
        "`region_table`": partial(ucm.region_table, labels, image=image, properties=["neighbours"]),
        "A first click": lambda: (picker.reset(), picker.click((side // 2, side // 2))),
        "`learn`": partial(ucm.learn, image, truth),
        **{f"Rule `{name}`": partial(tree.remerged, rule) for name, rule in RULES.items()},
        "`ucm()`": tree.ucm,
        "Region measures": lambda: ucm.compare(labels, truth).vi,
        "All measures": lambda: ucm.compare(labels, truth).to_dict(),
        '`sweep().best("vi")`': lambda: ucm.sweep(tree, truth).best("vi"),
        **{
            f"Export {suffix}": partial(ucm.export, folder / f"a{suffix}", labels)
            for suffix in (".tif", ".csv", ".json", ".geojson")
        },
        "Export .mat": partial(ucm.export, folder / "a.mat", tree),
    }
    return {name: 1e3 * seconds(job, 1 if name == "`learn`" else 3) for name, job in jobs.items()}


if __name__ == "__main__":
    titles, window = [f"{side}²" for side in SIDES], napari.Viewer()
    small, large = (detectors(window, side) for side in SIDES)
    window.close()
    print_table(
        ["Seconds: API, widget, command", *titles], [[name, small[name], large[name]] for name in small]
    )
    with tempfile.TemporaryDirectory() as scratch:
        quick, slow = (steps(side, Path(scratch)) for side in SIDES)
    print_table(
        ["Milliseconds", *titles], [[name, f"{quick[name]:.1f}", f"{slow[name]:.0f}"] for name in quick]
    )
