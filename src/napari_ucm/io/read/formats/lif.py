"""Leica LIF."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import liffile

from ....image.axes import SPACE
from ....image.geometry import Geometry
from ..scenes import Contents, Scene, by_planes

COLOURS = {
    "Red": "#ff0000",
    "Green": "#00ff00",
    "Blue": "#0000ff",
    "Cyan": "#00ffff",
    "Magenta": "#ff00ff",
    "Yellow": "#ffff00",
    "Gray": "#ffffff",
}


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    with liffile.LifFile(path) as file:
        images = [image for image in file.images if not image.is_flim]  # liffile decodes no photon counts
        yield Contents([image.path for image in images], lambda index: _scene(images[index], path))


def _scene(image: Any, path: Path) -> Scene:
    block, dims = image.memory_block, image.dims
    if block.size < image.nbytes or block.offset + block.size > path.stat().st_size:
        raise ValueError(f"it is cut short or damaged: the pixels of {image.name} are not all there.")
    leading = len(dims) - 2 - ("S" in dims)
    level = by_planes(
        image.shape, image.dtype, leading, lambda at: image.frame(**dict(zip(dims, at, strict=False)))
    )
    steps = {
        name: abs(places[-1] - places[0]) / (len(places) - 1)
        for name, places in image.coords.items()
        if name in (*SPACE, "T") and len(places) > 1
    }
    if "Y" not in dims and "Z" in steps:  # a section along Z and X is segmented as if Z were Y
        steps["Y"] = steps["Z"]
    measures = {name: (step, "s") if name == "T" else (step * 1e6, "µm") for name, step in steps.items()}
    tables = image.xml_element.iterfind("Data/Image/ImageDescription/Channels/ChannelDescription")
    return Scene(
        [level._replace(read=image.asarray)],
        image.dtype,
        "".join(name if name in (*"TCZYXSM",) else "E" if name == "λ" else "Q" for name in dims),
        Geometry.stated(measures),
        colours=tuple(COLOURS.get(table.get("LUTName"), "") for table in tables),
    )
