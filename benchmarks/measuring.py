"""Region tables against scikit-image's `regionprops_table`; and slider steps with a table or a filter.

python benchmarks/measuring.py
"""

from itertools import cycle

import numpy as np
from skimage.measure import regionprops_table
from timing import print_table, seconds

import napari_ucm as ucm
from napari_ucm.api.pipeline import segment_source
from napari_ucm.editing.source import Source

REGIONS = 10_000
USUAL = ["area", "centroid", "intensity_mean"]
COMMON = [
    *USUAL,
    *("bbox", "equivalent_diameter_area", "axis_major_length", "axis_minor_length"),
    *("intensity_std", "intensity_min", "intensity_max"),
]


def tissue(shape: tuple[int, ...]) -> tuple[np.ndarray, ucm.Editor]:
    """A 16-bit image with far more leaves than cells."""
    cell = (np.prod(shape) / REGIONS) ** (1 / len(shape))
    walls, _ = ucm.generate_tissue(shape, cell=cell)
    image = walls.astype(np.uint16) * 16
    settings = ucm.Settings("gradient", axes="ZYX"[-len(shape) :], regions=REGIONS)
    return image, ucm.Editor(segment_source(Source(settings=settings, image=image)))


def compare(shape: tuple[int, ...]) -> None:
    image, editor = tissue(shape)
    labels, levels = editor.labels(), cycle([REGIONS - 1, REGIONS])
    print(f"{shape}: {editor.count():,} regions, {editor.document.tree().n_leaves:,} leaves\n")

    def step() -> ucm.Editor:
        editor.annotations.regions = next(levels)
        return editor

    rows = []
    for title, names in {"Area, centroid, mean": USUAL, "Ten common properties": COMMON}.items():
        theirs = seconds(lambda names=names: regionprops_table(labels, image, names), 1, warm=False)
        plain = seconds(lambda names=names: ucm.region_table(labels, image=image, properties=names))
        slider = seconds(lambda names=names: ucm.region_table(step(), properties=names))
        rows.append(
            [title, *(round(1e3 * s) for s in (theirs, plain, slider)), theirs / plain, theirs / slider]
        )
    print_table(["ms", "scikit-image", "Any labels", "Slider step", "Ratio, labels", "Ratio, slider"], rows)

    rows = [["Table with neighbours", seconds(lambda: ucm.region_table(step(), properties=["neighbours"]))]]
    keep = [ucm.Keep("pixels", 80), ucm.Keep("touches_edge", 0, 0), ucm.Keep("mean_intensity", 1)]
    for title, fill_holes in {"Three filters": False, "Three filters and Fill holes": True}.items():
        editor.filter(keep, fill_holes)
        rows.append([title, seconds(lambda: step().document.result())])
    print_table(["A slider step", "ms"], [[title, round(1e3 * time)] for title, time in rows])


if __name__ == "__main__":
    compare((2048, 2048))
    compare((64, 256, 256))
