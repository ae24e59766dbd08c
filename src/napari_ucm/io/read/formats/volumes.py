"""The volumes of scanners and electron microscopes: NIfTI, NRRD and MRC."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ....core.arrays import Array
from ....core.grid import Box
from ....image.geometry import Geometry
from ..scenes import Contents, Level, Scene, mapped, whole_box


@contextmanager
def open_nifti(path: Path, labels: bool) -> Iterator[Contents]:
    """NIfTI. Its axes come in the order of storage, (T)ZYX, which is the reverse of nibabel's."""
    import nibabel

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
    geometry = Geometry.stated(measures)
    if image.header["sform_code"] or image.header["qform_code"]:
        geometry = geometry.in_world(image.affine[:3])
    yield Contents.of(Scene([level], dtype, axes, geometry, has_alpha=True))


NRRD_AXES = {"time": "T", "RGB-color": "S", "RGBA-color": "S"} | dict.fromkeys(
    ("domain", "space", "???", "none"), ""
)
PLACING_FIELDS = {"data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip"}


@contextmanager
def open_nrrd(path: Path, labels: bool) -> Iterator[Contents]:
    """NRRD. Its axes come in the order of storage, which is the reverse of the header's."""
    import nrrd
    from nrrd.reader import _determine_datatype

    with path.open("rb") as file:
        header, offset = nrrd.read_header(file), file.tell()
    shape, dtype = tuple(header["sizes"].tolist())[::-1], _determine_datatype(header)
    steps = header.get("spacings", [np.nan] * len(shape))
    if "space directions" in header:
        steps = [np.linalg.norm(np.array(vector, float)) for vector in header["space directions"]]
    unplaced = ["list" if np.isnan(step) and not np.isnan(steps).all() else "space" for step in steps]
    space = iter("XYZ")
    letters = [NRRD_AXES.get(kind, "C") or next(space, "Q") for kind in header.get("kinds", unplaced)]
    units = header.get("units") or header.get("space units", [None])[:1] * len(shape)
    measures = {name: (abs(step), unit) for name, step, unit in zip(letters, steps, units, strict=True)}
    geometry = Geometry.stated(measures)
    if "X" not in geometry.sizes and measures.get("X", (0,))[0] == 1:
        geometry = replace(geometry, sizes=geometry.sizes | {name: 1.0 for name in letters if name in "XYZ"})
    if {*"XYZ", "space directions"} <= {*letters, *header} and len(header.get("space origin", ())) == 3:
        vectors = [header["space directions"][letters.index(axis)] for axis in "XYZ"]
        geometry = geometry.in_world(np.column_stack([*vectors, header["space origin"]]))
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


IMOD_STAMP, IMOD_AT = 1146047817, 152  # a number that marks IMOD's files, and its place; flags follow it
SIGNED_BYTES = 1


@contextmanager
def open_mrc(path: Path, labels: bool) -> Iterator[Contents]:
    """MRC, the format of electron tomograms and density maps."""
    import mrcfile
    from mrcfile.utils import data_dtype_from_header, data_shape_from_header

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
    stamp, flags = np.frombuffer(header.tobytes(), header.nx.dtype, 2, IMOD_AT)
    is_imod_bytes = stamp == IMOD_STAMP and dtype == np.int8

    def as_meant(stored: Array) -> Array:
        """IMOD's bytes always mean 0 to 255. Where it stores them signed, it has taken 128 from each."""
        if not is_imod_bytes:
            return stored
        return stored.view(np.uint8) ^ np.uint8(128 if flags & SIGNED_BYTES else 0)

    if path.suffix.lower() == ".gz":
        level = Level(shape, lambda: as_meant(mrcfile.read(path)))
    else:
        part = mapped(path, dtype, offset, shape)
        level = Level(
            shape,
            lambda: as_meant(np.fromfile(path, dtype, np.prod(shape), offset=offset).reshape(shape)),
            lambda box: as_meant(part(box)),
        )
    letters = "YX" if len(shape) == 2 else ("T" + axes)[-len(shape) :]
    yield Contents.of(
        Scene([level], np.uint8 if is_imod_bytes else dtype, letters, Geometry.stated(measures))
    )
