"""NIfTI. Its axes come in the order of storage, (T)ZYX, which is the reverse of nibabel's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ....core.arrays import Array
from ....core.grid import Box
from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene, whole_box


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    image: Any = nibabel.load(path, mmap=False)
    stored, ndim = image.dataobj, image.ndim
    if (
        path.suffix.lower() != ".gz"
        and stored.offset + np.prod(image.shape, dtype=float) * stored.dtype.itemsize > path.stat().st_size
    ):
        raise ValueError("it is cut short: it ends before its pixels do.")
    samples = (len(stored.dtype.names),) if stored.dtype.names else ()

    def part(box: Box) -> Array:
        pixels = stored[box[:ndim][::-1]].T
        return structured_to_unstructured(pixels)[..., box[-1]] if samples else pixels

    shape, (length, time) = image.shape[::-1] + samples, image.header.get_xyzt_units()
    zooms = zip("XYZT", image.header.get_zooms(), strict=False)
    measures = {axis: (float(str(size)), time if axis == "T" else length) for axis, size in zooms}
    dtype = part((slice(0, 1),) * len(shape)).dtype  # the header may scale whole numbers
    level = Level(shape, lambda: part(whole_box(shape)), part)
    axes = "XYZTCQQ"[:ndim][::-1] + "S" * len(samples)
    yield Contents.of(Scene([level], dtype, axes, Geometry.stated(measures), has_alpha=True))
