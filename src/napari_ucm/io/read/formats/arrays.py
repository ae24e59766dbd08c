"""Files that hold plain arrays: HDF5 and numpy's own."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ....core.lazy import READ_PIXELS, grouped
from ....image.axes import SPACE, letters_for
from ....image.geometry import Geometry
from ..kinds import LABEL_NAMES
from ..scenes import Contents, Level, Scene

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
    header = np.lib.format.open_memmap(path, "r")
    level = Level(
        header.shape,
        lambda: np.load(path, allow_pickle=False),
        lambda box: np.array(np.lib.format.open_memmap(path, "r")[box]),
    )
    yield Contents.of(Scene([level], header.dtype))
