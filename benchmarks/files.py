"""Exports beside the usual recipes, and a batch on one core and on all."""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy import ndimage
from skimage.measure import regionprops_table
from timing import mosaic, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm.batch.run import segment_files


def table_with_skimage(path: Path, labels: np.ndarray, image: np.ndarray) -> None:
    measures = ["label", "area", "centroid", "intensity_mean"]
    pd.DataFrame(regionprops_table(labels, image, measures)).to_csv(path)


def outlines_with_opencv(path: Path, labels: np.ndarray, image: np.ndarray) -> None:
    """Each region in its own box. It does less: it follows pixel centres, and writes coordinates alone."""
    shapes = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        inside = (labels[rows, columns] == label).view(np.uint8)
        rings, _ = cv2.findContours(
            inside, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(columns.start, rows.start)
        )
        shapes.append([ring[:, 0].tolist() for ring in rings])
    path.write_text(json.dumps(shapes))


def exports(folder: Path) -> None:
    image = mosaic(2048)
    tree, rows = ucm.segment(image, "gradient"), []
    peers = {
        ".tif": None,
        ".png": None,
        ".csv": table_with_skimage,
        ".json": outlines_with_opencv,
        ".geojson": outlines_with_opencv,
    }
    for regions in (10_000, 50_000):
        labels, times = tree.cut(regions=regions), {None: "-"}
        for suffix, peer in peers.items():
            path = folder / f"regions{suffix}"
            if peer not in times:
                times[peer] = seconds(partial(peer, path, labels, image), 1, warm=False)
            ours = seconds(partial(ucm.export, path, labels, image=image), 3)
            rows.append([f"{regions:,}", suffix, ours, times[peer], path.stat().st_size / 1e6])
    print_table(["Regions at 2048²", "Format", "Seconds", "Usual recipe", "MB"], rows)


def batch(folder: Path) -> None:
    files, rows = photos(), []
    run = partial(segment_files, files, folder, ucm.Settings("gradient"))
    for threads in sorted({1, os.cpu_count()}):
        with ucm.limit_threads(threads):
            rows.append([f"{threads} core(s)", len(files) / seconds(partial(run, overwrite=True), 3)])
    rows.append(["resumed, all done", round(len(files) / seconds(run, 1))])
    print_table([f"{len(files)} photos of 481×321, file to file", "Files a second"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        exports(Path(scratch))
        batch(Path(scratch))
