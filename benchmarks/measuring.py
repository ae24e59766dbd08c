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


def large_table(rows: int = 100_000) -> None:
    """Each action, up to the end of the repaint."""
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QApplication

    from napari_ucm.gui.panels.measure.table import RegionTable

    random, application = np.random.default_rng(0), QApplication([])
    labels = np.arange(1, rows + 1).reshape(-1, 400).repeat(4, 0).repeat(4, 1)
    table = ucm.region_table(labels, image=random.random(labels.shape), properties=COMMON)
    (widget := RegionTable()).resize(1200, 400)
    widget.show()
    orders, mean = cycle(Qt.SortOrder), list(table).index("mean_intensity")
    actions = {
        "Show new values": lambda: widget.show_table(table),
        "Sort": lambda: widget.sortByColumn(mean, next(orders)),
        "Find a region's row": lambda: widget.choose([random.integers(1, rows)]),
        "Select all": lambda: (widget.clearSelection(), widget.selectAll()),
    }
    times = {
        title: seconds(lambda act=act: (act(), application.processEvents(), widget.grab()))
        for title, act in actions.items()
    }
    print_table(
        [f"The table with {rows:,} rows", "ms"], [[title, round(1e3 * time)] for title, time in times.items()]
    )


if __name__ == "__main__":
    compare((2048, 2048))
    compare((64, 256, 256))
    large_table()
