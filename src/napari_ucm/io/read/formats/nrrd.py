"""NRRD. Its axes come in the order of storage, which is the reverse of the header's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene, mapped

KINDS = {"domain": "", "space": "", "???": "", "none": "", "time": "T", "RGB-color": "S", "RGBA-color": "S"}
PLACING_FIELDS = {"data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip"}


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    with path.open("rb") as file:
        header, offset = nrrd.read_header(file), file.tell()
    shape, dtype = tuple(header["sizes"].tolist())[::-1], _determine_datatype(header)
    steps = header.get("spacings", [np.nan] * len(shape))
    if "space directions" in header:
        steps = [np.linalg.norm(np.array(vector, float)) for vector in header["space directions"]]
    unplaced = ["list" if np.isnan(step) and not np.isnan(steps).all() else "space" for step in steps]
    space = iter("XYZ")
    letters = [KINDS.get(kind, "C") or next(space, "Q") for kind in header.get("kinds", unplaced)]
    units = header.get("units") or header.get("space units", [None])[:1] * len(shape)
    measures = {name: (abs(step), unit) for name, step, unit in zip(letters, steps, units, strict=True)}
    geometry = Geometry.stated(measures)
    if "X" not in geometry.sizes and measures.get("X", (0,))[0] == 1:
        geometry = replace(geometry, sizes=geometry.sizes | {name: 1.0 for name in letters if name in "XYZ"})
    is_plain = header["encoding"] == "raw" and not PLACING_FIELDS & header.keys()
    level = Level(
        shape,
        lambda: nrrd.read(str(path), index_order="C")[0],
        mapped(path, dtype, offset, shape) if is_plain else None,
    )
    is_named = len(shape) == 2 or "kinds" in header or not np.isnan(steps).all()
    yield Contents.of(
        Scene([level], dtype, "".join(letters[::-1]) if is_named else None, geometry, has_alpha=True)
    )
