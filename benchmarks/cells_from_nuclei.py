"""`nuclei=` against scikit-image's seeded watershed and `expand_labels`, and against `cells` alone.

Each rival gets its best settings on the very images that it is scored on.

python benchmarks/cells_from_nuclei.py
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import feature, filters, segmentation
from timing import data_folder, print_table

import napari_ucm as ucm

# With whether channel 0 shows walls, and so is flooded as it is. Phase contrast is flooded by its gradient.
SETS = {"deepcell_phase_nuclei": False, "codex_tissue": True}
UNSEEN = slice(3, None, 6)  # the network was not trained on image 3, 9 and so on
DISTANCES = 1, 2, 3, 5, 8, 12, 16, 22


class Case(NamedTuple):
    image: np.ndarray
    truth: np.ndarray
    has_walls: bool


def scores(results: list[np.ndarray], cases: list[Case]) -> np.ndarray:
    return np.array(
        [ucm.compare(labels, case.truth).object_f1 for labels, case in zip(results, cases, strict=True)]
    )


def classic_nuclei(
    stain: np.ndarray, sigma: float, threshold: Callable[..., float], apart: int
) -> np.ndarray:
    """A threshold, and a watershed of the distance inside it."""
    smooth = ndimage.gaussian_filter(stain.astype(float), sigma)
    inside = smooth > threshold(smooth)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside), 1) * smooth
    seeds = np.zeros(stain.shape, int)
    peaks = feature.peak_local_max(depth, apart, threshold_abs=1e-9, exclude_border=False)
    seeds[*peaks.T] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, seeds, mask=inside)


def expanded(
    nuclei: list[np.ndarray], cases: list[Case], distances: tuple[int, ...] = DISTANCES
) -> Iterator[np.ndarray]:
    for distance in distances:
        yield scores([segmentation.expand_labels(each, distance) for each in nuclei], cases)


def flooded(nuclei: list[np.ndarray], cases: list[Case]) -> Iterator[np.ndarray]:
    """Within a distance of the nuclei; or with what lies beyond it as one more seed."""
    away = [ndimage.distance_transform_edt(each == 0) for each in nuclei]
    smooth = [ndimage.gaussian_filter(case.image[0].astype(float), 1.5) for case in cases]
    reliefs = [
        each if case.has_walls else filters.sobel(each) for each, case in zip(smooth, cases, strict=True)
    ]
    for distance, is_seed in product((2, 4, 12, 24), (False, True)):
        results = []
        for relief, seeds, far in zip(reliefs, nuclei, (each > distance for each in away), strict=True):
            outside = seeds.max() + 1
            found = segmentation.watershed(relief, np.where(far, outside, seeds), mask=~far | is_seed)
            results.append(found * (found != outside))
        yield scores(results, cases)


def compare(name: str) -> dict[str, np.ndarray]:
    cases = [
        Case(
            ucm.read_image(path).data,
            ucm.read_labels(path.with_name(f"labels{path.stem[5:]}.png")),
            SETS[name],
        )
        for path in sorted((data_folder() / "cells" / name).glob("image_*.tif"))
    ]
    trees = [ucm.segment(case.image, axes="CYX", nuclei=1) for case in cases]
    found = {"`nuclei=1`": scores([tree.cut() for tree in trees], cases)}
    for tree in trees:
        ucm.Editor(tree).filter([ucm.Keep("nucleus_area", 1)])
    found["`nuclei=1`, only cells with a nucleus"] = scores(
        [ucm.Editor(tree).labels() for tree in trees], cases
    )
    found["`cells` alone"] = scores(
        [ucm.segment(case.image, "cells", axes="CYX").cut() for case in cases], cases
    )
    settings = product((1, 2), (filters.threshold_otsu, filters.threshold_li), (3, 5, 10))
    classic = ([classic_nuclei(case.image[1], *each) for case in cases] for each in settings)
    origins = {
        "scikit-image's nuclei": max(
            classic, key=lambda nuclei: max(map(np.mean, expanded(nuclei, cases, (2, 10))))
        ),
        "our nuclei": [ucm.nucleus_labels(tree) for tree in trees],
    }
    for (origin, nuclei), (method, trials) in product(
        origins.items(), {"`expand_labels`": expanded, "Seeded watershed": flooded}.items()
    ):
        found[f"{method}, from {origin}"] = max(trials(nuclei, cases), key=np.mean)
    return found


if __name__ == "__main__":
    found = {name: compare(name) for name in SETS}
    header = [f"{name}, {part}" for name in SETS for part in ("all", "unseen")]
    rows = [
        [
            method,
            *(
                f"{each[method][part].mean():.2f}"
                for each in found.values()
                for part in (slice(None), UNSEEN)
            ),
        ]
        for method in next(iter(found.values()))
    ]
    print_table(["F1 at IoU 0.5", *header], rows)
