"""The `photo` detector on BSDS500 `test`, and its time and memory.

python benchmarks/photo.py [scores] [speed]
"""

import resource
import sys
from dataclasses import replace

import numpy as np
from PIL import Image
from timing import data_folder, landscape, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm.io.read.labels import read_truth
from napari_ucm.metrics.dataset import score_family, score_hierarchy
from napari_ucm.metrics.summary import summarise
from napari_ucm.metrics.truth import Truth


def scores() -> None:
    oriented, plain, default = [], [], []
    for path in photos("test"):
        truth = Truth(read_truth(data_folder() / f"bsds500/groundTruth/test/{path.stem}.mat"), None)
        contours = ucm.detect(np.array(Image.open(path)), "photo")
        tree = ucm.build(contours)
        oriented.append(score_hierarchy(tree, truth))
        plain.append(score_hierarchy(ucm.build(replace(contours, tensor=None)), truth))
        default.append(score_family([tree.cut()], truth))
    rows = []
    for name, images in {
        "`photo`": oriented,
        "Without the OWT": plain,
        "`cut()` with no argument": default,
    }.items():
        summary = summarise(images)
        rows.append(
            [name, *(f"{summary[measure]['ods']:.3f}" for measure in ("boundary", "covering", "pri", "vi"))]
        )
    print_table(["", "Boundary ODS", "Covering ODS", "PRI", "VI"], rows)


def speed() -> None:
    small = [landscape(path) for path in photos()[::10]]
    each = np.median([seconds(lambda photo=photo: ucm.segment(photo, "photo")) for photo in small])
    enlarged = np.array(Image.open(data_folder() / "formats/exif_Landscape_1.jpg").resize((4240, 2830)))
    large = seconds(lambda: ucm.segment(enlarged, "photo"), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print_table(
        ["481×321 (s)", "12 megapixels (s)", "Peak memory of the process (GB)"], [[float(each), large, peak]]
    )


if __name__ == "__main__":
    for part in (scores, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
