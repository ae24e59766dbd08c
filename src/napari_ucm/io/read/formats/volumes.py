"""Files that hold one plain array each, or a few: NIfTI, NRRD, MRC, HDF5 and numpy's own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ....core.arrays import Array
from ....core.grid import Box
from ....core.lazy import READ_PIXELS, grouped
from ....image.axes import SPACE, letters_for
from ....image.geometry import Geometry
from ..kinds import LABEL_NAMES
from ..scenes import Contents, Level, Scene, mapped


@contextmanager
def open_nifti(path: Path, labels: bool) -> Iterator[Contents]:
    """NIfTI. Its axes come in the order of storage, (T)ZYX, which is the reverse of nibabel's."""
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    stored, ndim = image.dataobj, image.ndim
    end = stored.offset + np.prod(image.shape, dtype=float) * stored.dtype.itemsize
    if path.suffix.lower() != ".gz" and end > path.stat().st_size:
        raise ValueError("it is cut short: it ends before its pixels do.")
    samples = (len(stored.dtype.names),) if stored.dtype.names else ()

    def part(box: Box) -> Array:
        pixels = stored[box[:ndim][::-1]].T
        return structured_to_unstructured(pixels)[..., box[-1]] if samples else pixels

    shape, (length, time) = image.shape[::-1] + samples, image.header.get_xyzt_units()
    zooms = zip("XYZT", image.header.get_zooms(), strict=False)
    measures = {axis: (float(str(size)), time if axis == "T" else length) for axis, size in zooms}
    dtype = part((slice(0, 1),) * len(shape)).dtype  # the header may scale whole numbers
    axes = "XYZTCQQ"[:ndim][::-1] + "S" * len(samples)
    geometry = Geometry.stated(measures)
    if image.header["sform_code"] or image.header["qform_code"]:
        geometry = geometry.in_world(image.affine[:3])
    yield Contents.of(Scene([Level.in_parts(shape, part)], dtype, axes, geometry, has_alpha=True))


NRRD_AXES = {"time": "T", "RGB-color": "S", "RGBA-color": "S"}
NRRD_AXES |= dict.fromkeys(("domain", "space", "???", "none"), "")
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
    part = mapped(path, dtype, offset, shape) if is_plain else None
    level = Level(shape, lambda: nrrd.read(str(path), index_order="C")[0], part)
    is_named = len(shape) == 2 or "kinds" in header or not np.isnan(steps).all()
    axes = "".join(letters[::-1]) if is_named else None
    yield Contents.of(Scene([level], dtype, axes, geometry, has_alpha=True))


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
        level = Level.in_parts(shape, lambda box: as_meant(part(box)))
    letters = "YX" if len(shape) == 2 else ("T" + axes)[-len(shape) :]
    yield Contents.of(Scene([level], "u1" if is_imod_bytes else dtype, letters, Geometry.stated(measures)))


IMAGE_NAMES = ("raw", "image", "data", "exported_data")


@contextmanager
def open_hdf5(path: Path, labels: bool) -> Iterator[Contents]:
    """HDF5, with the attributes that ilastik, PlantSeg and Fiji write."""
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []

        def note(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.ndim > 1 and item.dtype.kind in "biuf":
                names.append(name)

        file.visititems(note)
        ends = [name.rpartition("/")[2].lower() for name in names]
        usual = [ends.index(name) for name in (LABEL_NAMES if labels else IMAGE_NAMES) if name in ends]
        yield Contents(names, lambda index: _hdf5_scene(file[names[index]]), default=usual[0] if usual else 0)


def _hdf5_scene(dataset: Any) -> Scene:
    sizes = np.ravel(dataset.attrs.get("element_size_um", ())).astype(str).astype(float).tolist()[-3:]
    measures = {axis: (size, "µm") for axis, size in zip(SPACE[3 - len(sizes) :], sizes, strict=True)}
    letters = letters_for([dimension.label for dimension in dataset.dims])
    if "axistags" in dataset.attrs:
        tags = json.loads(dataset.attrs["axistags"])["axes"]
        units = json.loads(dataset.attrs.get("axis_units", "{}"))
        letters = letters_for([tag["key"] for tag in tags])
        sized = (tag for tag in tags if tag.get("resolution"))  # 0 where it is not known
        measures |= {tag["key"].upper(): (tag["resolution"], units.get(tag["key"])) for tag in sized}
    elif not letters and sizes and all(side == 1 for side in dataset.shape[: -len(sizes)]):
        letters = ("TC" + SPACE[3 - len(sizes) :])[-dataset.ndim :]
    chunks = dataset.chunks and grouped(dataset.chunks, dataset.shape, READ_PIXELS)
    level = Level(dataset.shape, lambda: dataset[()], dataset.__getitem__, chunks)
    axes = letters if len(letters) == dataset.ndim else "YX" if dataset.ndim == 2 else None
    return Scene([level], dataset.dtype, axes, Geometry.stated(measures))


@contextmanager
def open_npy(path: Path, labels: bool) -> Iterator[Contents]:
    """numpy's own files. Pickled objects are never loaded."""

    def in_file() -> Array:
        return np.lib.format.open_memmap(path, "r")

    level = Level.in_parts((header := in_file()).shape, lambda box: np.array(in_file()[box]))
    yield Contents.of(Scene([level], header.dtype))
