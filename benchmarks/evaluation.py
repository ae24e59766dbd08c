"""The evaluation's speed beside its peers, and its figures on BSDS `val`.

python benchmarks/evaluation.py [peer] [val] [sweep] [slider]
"""

import sys
import time
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from scipy import ndimage
from skimage.metrics import variation_of_information
from timing import data_folder, photos, print_table, seconds

import napari_ucm as ucm
from napari_ucm.image.tissue import generate_tissue
from napari_ucm.io.read.labels import read_mat, read_truth
from napari_ucm.metrics.dataset import score_contours
from napari_ucm.metrics.measures import REGION_MEASURES
from napari_ucm.metrics.scorer import boundary_value
from napari_ucm.metrics.scores import as_thresholds


def berkeley(part: str, name: str = "") -> Path:
    return data_folder() / "bsds500" / part / "val" / name


def peer() -> None:
    """The boundary curve of the photo with the median number of contour pixels, in CPU time on one thread.

    pyEdgeEval is given the people's boundaries, while our time includes drawing them.
    Install it by hand, after mending the setup.py of 0.2.8: its use of `locals()` fails since Python 3.13.
    """
    from pyEdgeEval.common.binary_label.evaluate_boundaries import evaluate_boundaries_threshold_multiple_gts
    from scipy.io import loadmat

    maps = {path.name: read_mat(path)[1][0][2::2, 2::2].copy() for path in sorted(berkeley("ucm2").iterdir())}
    name = sorted(maps, key=lambda name: np.count_nonzero(maps[name] >= 0.01))[len(maps) // 2]
    people = read_truth(berkeley("groundTruth", name))
    lines = [
        person["Boundaries"][0, 0] for person in loadmat(berkeley("groundTruth", name))["groundTruth"][0]
    ]
    with ucm.limit_threads(1):
        score_contours(maps[name], people)
        start = time.process_time()
        counts = score_contours(maps[name], people).boundary_counts
    middle = time.process_time()
    their_counts = np.transpose(
        evaluate_boundaries_threshold_multiple_gts(as_thresholds(99), maps[name], lines)[:4]
    )
    ours, theirs = middle - start, time.process_time() - middle
    gap = np.abs(boundary_value("boundary_f", counts) - boundary_value("boundary_f", their_counts)).max()
    header = ["Photo", "Ours (s)", "pyEdgeEval (s)", "Ratio", "Largest gap in F"]
    print_table(header, [[Path(name).stem, ours, theirs, round(theirs / ours), gap]])


def val() -> None:
    ucm.evaluate(berkeley("ucm2", photos()[0].stem + ".mat"), berkeley("groundTruth"))
    start = time.perf_counter()
    summary = ucm.evaluate(berkeley("ucm2"), berkeley("groundTruth"))
    print(f"{summary}\n\n{time.perf_counter() - start:.1f} s\n")


def large_tissue() -> tuple[ucm.Hierarchy, np.ndarray]:
    image, cells = generate_tissue((2048, 2048))
    return ucm.build(ndimage.gaussian_filter(image / 255, 1), orient=False), cells


def sweep() -> None:
    """All ten region measures at 99 levels, against scikit-image's VI alone on cuts that are ready."""
    name = photos()[0].stem + ".mat"
    person = read_truth(berkeley("groundTruth", name))[0]
    cases = {
        "Photo, `ucm2`": (ucm.Hierarchy.from_ucm(read_mat(berkeley("ucm2", name))[1][0]), person),
        "Photo, `gradient`": (ucm.segment(iio.imread(photos()[0]), "gradient"), person),
        "Generated tissue, 2048²": large_tissue(),
    }
    rows = []
    for title, (tree, truth) in cases.items():

        def ours(tree: ucm.Hierarchy = tree, truth: np.ndarray = truth) -> list[np.ndarray]:
            levels = ucm.sweep(tree, truth, thresholds=99)
            return [levels.values(measure) for measure in REGION_MEASURES]

        theirs, mine = 0.0, seconds(ours, 9)
        for threshold in ucm.sweep(tree, truth, thresholds=99).thresholds:
            cut = tree.cut(threshold)
            theirs += seconds(
                lambda cut=cut, truth=truth: variation_of_information(truth, cut), 1, warm=False
            )
        rows.append([title, f"{tree.n_leaves:,}", 1e3 * mine, f"{1e3 * theirs:,.0f}", round(theirs / mine)])
    print_table(["Input", "Leaves", "Ours (ms)", "scikit-image (ms)", "Ratio"], rows)


def slider() -> None:
    """From setting the threshold until the panel's table holds the region scores. It needs Qt."""
    from napari.components import ViewerModel
    from napari.qt import get_qapp

    from napari_ucm.gui.panels.scores import ScorePanel

    application, viewer, (tree, cells) = get_qapp(), ViewerModel(), large_tissue()
    view = ucm.show(tree, viewer)
    viewer.add_labels(cells, name="truth")
    thresholds, rows = np.quantile(tree.heights, np.linspace(0, 1, 40)), []
    for title in ("The cut alone", "The cut and ten region scores"):
        times = []
        if rows:
            panel = ScorePanel(viewer)
            panel.set_view(view)
            panel.native.show()  # hidden, it would score nothing
        for threshold in thresholds:
            while rows and panel.busy:
                application.processEvents()
                time.sleep(0.001)
            times.append(seconds(lambda to=threshold: setattr(view, "threshold", to), 1, warm=False))
            assert not rows or (
                panel.model.scores.regions == view.n_regions and "covering" in panel.model.values
            )
        rows.append([title, 1e3 * np.median(times), 1e3 * max(times)])
    print_table(["A step at 2048²", "Median (ms)", "Slowest (ms)"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peer, val, sweep, slider)}
    for name in sys.argv[1:] or parts:
        parts[name]()
