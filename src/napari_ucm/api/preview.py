"""The main job without a window: labels, and a figure of each step."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import replacing
from ..editing.settings import Settings
from ..io.read.image_file import ImageFile
from ..io.read.images import read_image
from ..io.write.labels import write_labels
from .hierarchy import Series
from .pipeline import BuildOptions, segment_source


def write_preview(path: Path | None, folder: Path) -> tuple[Path, Path]:
    """Segment an image, or the sample photo, with the defaults. Earlier files are never overwritten."""
    from matplotlib.figure import Figure
    from skimage import color, data

    file = ImageFile(data.astronaut()) if path is None else read_image(path)
    document = segment_source(file.source(Settings()), BuildOptions(blockwise=False))
    axes, first = document.source.axes, document.frames[0]
    folder.mkdir(parents=True, exist_ok=True)
    stem = "astronaut" if path is None else file.name
    names = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
    pairs = ((folder / f"{name}-labels.tif", folder / f"{name}-steps.png") for name in names)
    labels_path, figure_path = next(pair for pair in pairs if not any(map(Path.exists, pair)))
    write_labels(labels_path, Series(document).cut(), axes.letters, file.geometry)

    tree, image = document.tree(first), axes.image(file.data, first)
    plane: tuple[Any, ...] = (len(tree.leaves) // 2,) * (image.ndim - 2)
    black, white = image.levels()
    channels = (np.moveaxis(image.channels, 0, -1)[plane] - black) / (white - black)
    picture = (channels if image.colour else np.dstack([channels.mean(axis=-1)] * 3)).clip(0, 1)
    regions = color.label2rgb(tree.cut()[plane], picture, alpha=0.45, saturation=0.3).clip(0, 1)
    panels = {
        "Image": picture,
        "Contours": np.asarray(tree.relief)[plane],
        "Oriented watershed": tree.owt()[plane],
        "Ultrametric contour map": tree.ucm()[plane],
        f"{tree.count()} regions at {tree.suggested:.3g}": regions,
    }
    figure = Figure(figsize=(18, 4), layout="constrained")
    for axis, (title, panel) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axis.imshow(panel, cmap="gray_r")
        axis.set(title=title, xticks=[], yticks=[])
    with replacing(figure_path) as partial:
        figure.savefig(partial)
    return labels_path.resolve(), figure_path.resolve()
