"""Draw the README's animation: a contour map, the slider, cells and clicks.

NAPARI_UCM_DATA=... PYTHONPATH=benchmarks python scripts/readme_animation.py
"""

from pathlib import Path

import numpy as np
from microscopy_sets import cases
from PIL import Image, ImageDraw, ImageFont
from skimage import data, filters, segmentation

import napari_ucm as ucm
from napari_ucm.gui.layers.colours import label_colours

SIDE, CAPTION, FRAMES, MILLISECONDS = 256, 26, 12, 450
ORANGE = np.array([255, 170, 0])
Panel = tuple[np.ndarray, str]


def tinted(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    colours = 255 * label_colours()[labels % len(label_colours()), :3]
    picture = np.where(labels[..., None] > 0, 0.55 * image + 0.45 * colours, image)
    picture[segmentation.find_boundaries(labels, mode="inner")] = 255
    return picture


def contour_map() -> list[Panel]:
    walls = filters.gaussian(ucm.generate_tissue((SIDE, SIDE), cell=44, noise=0.2)[0].astype(float), 2)
    tree = ucm.segment(walls, "contour-map")
    grey = np.dstack([np.interp(walls, np.percentile(walls, (1, 99)), (0, 255))] * 3)
    heights, panels = tree.ucm(), [(grey, "Your contour map")] * 3
    for regions in np.geomspace(tree.n_leaves / 3, tree.count(), FRAMES - 5).astype(int):
        lines = heights[..., None] > tree.threshold_for(regions)
        panels.append((np.where(lines, ORANGE, grey * 0.4), "Its UCM, as the level rises"))
    return panels


def slider() -> list[Panel]:
    photo = data.astronaut()[:384, 40:424]
    tree = ucm.segment(photo)
    counts = np.geomspace(150, 4, FRAMES).astype(int)
    return [(tinted(photo, tree.cut(regions=count)), f"The slider: {count} regions") for count in counts]


def cells() -> list[Panel]:
    """From the 2018 Data Science Bowl (CC0). The network was not trained on it."""
    stained = [case for case in cases("dsb2018_nuclei") if case.image.ndim == 3]
    case = max(stained, key=lambda case: len(np.unique(case.truth[:SIDE, :SIDE])))
    section, labels = case.image[:SIDE, :SIDE], case.segment("cells")[:SIDE, :SIDE]
    return [(section, "A stained section")] * 4 + [(tinted(section, labels), "Its nuclei, with no setting")]


def clicks() -> list[Panel]:
    photo, labels = data.coffee()[:, 100:500], np.zeros((400, 400), int)
    picker, panels, marked = ucm.Picker(photo), [(photo, "Objects by clicking")] * 3, photo
    rows, columns = np.ogrid[:400, :400]
    dots = np.zeros((400, 400, 1), bool)
    for label, points in enumerate([[(290, 260), (100, 308)], [(60, 190)]], 1):
        picker.reset()
        for row, column in points:
            labels[picker.click((row, column)) & (labels == 0)] = label
            dots[np.hypot(rows - row, columns - column) < 7] = True
            marked = np.where(dots, ORANGE, tinted(photo, labels))
            panels += [(marked, "Objects by clicking")] * 2
    return panels


def tile(picture: np.ndarray, caption: str) -> np.ndarray:
    framed = Image.new("RGB", (SIDE + 4, SIDE + CAPTION), "#262930")
    framed.paste(
        Image.fromarray(picture.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.LANCZOS), (2, 2)
    )
    middle = SIDE / 2, SIDE + CAPTION / 2
    ImageDraw.Draw(framed).text(middle, caption, "white", ImageFont.load_default(15), anchor="mm")
    return np.asarray(framed)


if __name__ == "__main__":
    stories = [story() for story in (contour_map, slider, cells, clicks)]
    frames = [
        Image.fromarray(np.hstack([tile(*story[min(frame, len(story) - 1)]) for story in stories]))
        for frame in range(FRAMES)
    ]
    target = Path(__file__).resolve().parents[1] / "docs/images/overview.webp"
    # It starts on its last frame, which is what a viewer that does not animate shows.
    frames[-1].save(target, save_all=True, append_images=frames, duration=MILLISECONDS, loop=0, quality=75)
