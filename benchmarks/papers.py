"""The time that mPb, gPb and the rival methods take, and the memory of the two detectors.

python benchmarks/papers.py            ten BSDS photos
python benchmarks/papers.py --large    mosaics of 1024² and 2048² pixels
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
from timing import landscape, mosaic, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm import baselines

METHODS = {
    "`mpb` with its hierarchy": partial(ucm.segment, detector="mpb"),
    "`gpb` with its hierarchy": partial(ucm.segment, detector="gpb"),
    "Mean Shift, 20 regions": partial(baselines.mean_shift, regions=20),
    "Felzenszwalb-Huttenlocher, one scale": baselines.felzenszwalb,
    "Felzenszwalb-Huttenlocher, search for 20 regions": partial(baselines.felzenszwalb_regions, regions=20),
    "Normalized Cuts, 20 regions": partial(baselines.normalized_cuts, regions=20),
    "Borůvka pyramid": baselines.boruvka_pyramid,
}


def small() -> None:
    images, rows = [landscape(path) for path in photos()[::10]], []
    for name, method in METHODS.items():
        method(images[0][:200])
        times = [seconds(partial(method, image), repeats=1, warm=False) for image in images]
        rows.append((name, float(np.median(times)), max(times)))
    print_table(("481×321 photo", "Median (s)", "Slowest (s)"), rows)


def large() -> None:
    rows = []
    for name in ("mpb", "gpb"):
        ucm.detect(mosaic(200), name)
        for side in (1024, 2048):
            image = mosaic(side)
            tracemalloc.start()
            time = seconds(partial(ucm.detect, image, name), repeats=1, warm=False)
            rows.append((f"`{name}`, {side}×{side}", time, round(tracemalloc.get_traced_memory()[1] / 1e6)))
            tracemalloc.stop()
    print_table(("Detector alone", "Time (s)", "Peak of arrays (MB)"), rows)


if __name__ == "__main__":
    large() if "--large" in sys.argv else small()
