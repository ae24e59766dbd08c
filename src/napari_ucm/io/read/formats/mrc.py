"""MRC, the format of electron tomograms and density maps."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mrcfile
import numpy as np
from mrcfile.utils import data_dtype_from_header, data_shape_from_header

from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene, mapped


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    # Permissive, since many programs leave out the format's signature.
    with mrcfile.open(path, header_only=True, permissive=True) as file:
        header = file.header
    shape, dtype = tuple(map(int, data_shape_from_header(header))), data_dtype_from_header(header)
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    axes = "".join("XYZ"[axis - 1] for axis in order) if sorted(order) == [1, 2, 3] else "ZYX"
    counts = {"X": int(header.mx), "Y": int(header.my), "Z": int(header.mz)}
    lengths = {axis: float(str(header.cella[axis.lower()])) for axis in counts}  # as written, not as float32
    measures = {axis: (lengths[axis] / count, "Å") for axis, count in counts.items() if count > 0}
    offset = header.nbytes + int(header.nsymbt)
    if path.suffix.lower() == ".gz":
        level = Level(shape, lambda: mrcfile.read(path))
    else:
        level = Level(
            shape,
            lambda: np.fromfile(path, dtype, np.prod(shape), offset=offset).reshape(shape),
            mapped(path, dtype, offset, shape),
        )
    letters = "YX" if len(shape) == 2 else ("T" + axes)[-len(shape) :]
    yield Contents.of(Scene([level], dtype, letters, Geometry.stated(measures)))
