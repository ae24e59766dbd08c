"""Imports and exports beside the usual recipes, and stepping through a large folder. It needs a display."""

import contextlib
import gc
import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from qtpy.QtWidgets import QApplication
from timing import mosaic, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm.collection.collection import Collection
from napari_ucm.gui.launch import open_dock

IMAGES = 10_000


def read_with_pycocotools(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(path)
    labels = np.zeros((coco.imgs[1]["height"], coco.imgs[1]["width"]), np.int32, order="F")
    for number, item in coco.anns.items():
        labels[coco.annToMask(item).view(bool)] = number


def write_with_pycocotools(path: Path, labels: np.ndarray) -> None:
    columns, masks = np.asfortranarray(labels), []
    for label in range(1, labels.max() + 1):
        mask = rle.encode((columns == label).view(np.uint8))
        masks.append([mask["counts"].decode(), int(rle.area(mask)), rle.toBbox(mask).tolist()])
    path.write_text(json.dumps(masks))


def formats(folder: Path) -> None:
    labels, rows = ucm.segment(mosaic(2048), "gradient").cut(regions=1000), []
    for title, name, options in (
        ("COCO polygons", "a.json", {}),
        ("COCO masks", "b.json", {"rle": True}),
        ("YOLO", "a.txt", {}),
        ("GeoJSON", "a.geojson", {}),
        ("ImageJ", "a.zip", {}),
    ):
        path = folder / name
        write = seconds(partial(ucm.export, path, labels, **options), 3)
        read = seconds(partial(ucm.read_labels, path, shape=labels.shape), 1)
        their_write = (
            seconds(partial(write_with_pycocotools, folder / "c.json", labels), 1, False) if options else ""
        )
        their_read = seconds(partial(read_with_pycocotools, path), 1, False) if "COCO" in title else ""
        rows.append([title, write, their_write, read, their_read])
    print_table(["1,000 objects at 2048², seconds", "Write", "pycocotools", "Read", "pycocotools"], rows)


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        QApplication.processEvents()
        time.sleep(0.0005)


def stepping(dock: Any, folder: Path, originals: list[Path], steps: int) -> list[float]:
    """To list the folder; and from the press, with an object to save, until the next photo is shown."""
    folder.mkdir()
    for number in range(IMAGES):
        (folder / f"{number}.jpg").symlink_to(originals[number % len(originals)])
    listing = seconds(lambda: Collection.open(folder).members, 1, warm=False)
    dock.steps.open_folder(folder)
    wait_until(
        lambda: (
            dock.steps.folder is not None
            and dock.steps.folder.collection.home == folder.resolve()
            and dock.steps.folder.index == 0
        )
    )
    times, moves = [], []
    dock.steps.moved.connect(note := lambda: moves.append(time.perf_counter()))
    dock.view.fill = "nothing"
    for step in range(steps + 1):
        mask = np.zeros(dock.view.document.shape, bool)
        mask[50:200, 50:200] = True
        dock.view.paint(mask, 1)
        dock.view.classify(1, "thing")
        wait_until(lambda: dock.steps.folder.ahead.is_ready)
        dock.viewer.window.screenshot(canvas_only=True, flash=False)  # so that no earlier draw is left
        start = time.perf_counter()
        dock.steps.next.native.click()
        wait_until(lambda step=step: len(moves) > step)
        times.append(1000 * (moves[-1] - start))
    dock.steps.moved.disconnect(note)
    return [1000 * listing, float(np.median(times[1:])), max(times[1:])]


def folders(scratch: Path) -> None:
    dock = open_dock(viewer := napari.Viewer())
    gc.freeze()  # as the command does
    dock.inputs.detector.value = "photo"
    large = [scratch / "one.jpg", scratch / "other.jpg"]
    for path, photo in zip(large, photos(), strict=False):
        Image.open(photo).resize((4000, 3000), Image.Resampling.BICUBIC).save(path)
    rows = [
        ["481×321", *stepping(dock, scratch / "small", photos(), 15)],
        ["4000×3000", *stepping(dock, scratch / "large", large, 3)],
    ]
    print_table([f"{IMAGES:,} photos, ms", "Listing", "A step, median", "Longest"], rows)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ("formats", "folders"):
            {"formats": formats, "folders": folders}[part](Path(scratch))
