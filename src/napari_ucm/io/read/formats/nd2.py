"""Nikon ND2."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nd2
import numpy as np

from ....image.geometry import Geometry
from ..scenes import Contents, Scene, by_planes, hex_colour


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    with nd2.ND2File(path) as file:
        axes, shape = "".join(file.sizes).replace("U", "Q"), file.shape
        loops = tuple(side for name, side in file.sizes.items() if name not in "CYXS")
        if (held := file.attributes.sequenceCount) < math.prod(loops):
            raise ValueError(f"it is cut short: it declares {math.prod(loops):,} frames and holds {held:,}.")
        level = by_planes(
            shape,
            file.dtype,
            len(loops),
            lambda at: file.read_frame(np.ravel_multi_index(at, loops) if at else 0),
        )
        channels = [] if file.is_legacy else file.metadata.channels or []
        is_measured = channels[0].volume.axesCalibrated if channels else (True,) * 3
        sizes = zip("XYZ", file.voxel_size(), is_measured, strict=True)
        measures = {axis: (size, "µm") for axis, size, measured in sizes if measured}
        for loop in file.experiment:
            if loop.type == "TimeLoop":
                measures["T"] = (loop.parameters.periodMs or loop.parameters.periodDiff.avg) / 1000, "s"
        names = tuple(one.channel.name for one in channels)
        colours = tuple(hex_colour(*one.channel.color[:3]) for one in channels)
        yield Contents.of(Scene([level], file.dtype, axes, Geometry.stated(measures), names, colours))
