"""HDF5, with the attributes that ilastik, PlantSeg and Fiji write."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ....core.lazy import READ_PIXELS, grouped
from ....image.axes import SPACE, letters_for
from ....image.geometry import Geometry
from ..kinds import LABEL_NAMES
from ..scenes import Contents, Level, Scene

IMAGE_NAMES = ("raw", "image", "data", "exported_data")


@contextmanager
def contents(path: Path, labels: bool) -> Iterator[Contents]:
    with h5py.File(path, "r") as file:
        names: list[str] = []

        def note(name: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and item.ndim > 1 and item.dtype.kind in "biuf":
                names.append(name)

        file.visititems(note)
        ends = [name.rpartition("/")[2].lower() for name in names]
        usual = [ends.index(name) for name in (LABEL_NAMES if labels else IMAGE_NAMES) if name in ends]
        yield Contents(names, lambda index: _scene(file[names[index]]), default=usual[0] if usual else 0)


def _require_written(dataset: Any) -> None:
    """HDF5 gives a fill value for what was never written, as when a program was stopped part way."""
    needed, held = 1, dataset.is_virtual or dataset.id.get_storage_size() > 0
    if dataset.chunks:
        needed = math.prod(-(-side // step) for side, step in zip(dataset.shape, dataset.chunks, strict=True))
        held = dataset.id.get_num_chunks()
    if held < needed:
        raise ValueError(
            f"it is cut short: {dataset.name} has {needed:,} chunks, of which {held:,} were written."
        )


def _scene(dataset: Any) -> Scene:
    _require_written(dataset)
    sizes = np.ravel(dataset.attrs.get("element_size_um", ())).astype(str).astype(float).tolist()[-3:]
    measures = {axis: (size, "µm") for axis, size in zip(SPACE[3 - len(sizes) :], sizes, strict=True)}
    letters = letters_for([dimension.label for dimension in dataset.dims])
    if "axistags" in dataset.attrs:
        letters = letters_for([axis["key"] for axis in json.loads(dataset.attrs["axistags"])["axes"]])
    elif not letters and sizes and all(side == 1 for side in dataset.shape[: -len(sizes)]):
        letters = ("TC" + SPACE[3 - len(sizes) :])[-dataset.ndim :]
    chunks = dataset.chunks and grouped(dataset.chunks, dataset.shape, READ_PIXELS)
    level = Level(dataset.shape, lambda: dataset[()], dataset.__getitem__, chunks)
    axes = letters if len(letters) == dataset.ndim else "YX" if dataset.ndim == 2 else None
    return Scene([level], dataset.dtype, axes, Geometry.stated(measures))
