"""Leaves that live on disk, and the lazy arrays that are made from them.

A store is a Zarr group. Each set of leaves in it is a subgroup named by its identity, a digest of the
input and the settings, with the arrays "0", "1"... at ever half the resolution, each leaf's box, and the
contour map. A subgroup gets its name only once it is complete, and is never changed afterwards.
"""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from numpy.typing import DTypeLike

from ..core.arrays import Array, frozen, look_up
from ..core.files import PathLike, is_empty, replacing
from ..core.grid import Box, Grid, grown, within
from ..core.lazy import zarr_folder
from ..core.runs import NO_RUNS, Runs, Window, window_of
from ..hierarchy.leaves import Leaves
from ..hierarchy.maps import BoundaryIndex
from .reliefs import Relief

FORMAT = 2
MARK = "napari-ucm"  # the attribute that tells our groups from others
BOXES, RELIEF = "boxes.npy", "relief"  # beside the arrays, since format 2
REMEMBERED_BYTES = 1 << 26


class TemporaryFolder:
    """Deleted when this process no longer refers to it. Copies sent to workers do not own it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="napari-ucm-")).resolve()
        weakref.finalize(self, _remove_own, self.path, os.getpid())


def _remove_own(path: Path, process: int) -> None:
    if os.getpid() == process:  # not in a forked child
        shutil.rmtree(path, ignore_errors=True)


class Stored:
    """Stored leaves, or what a table gives for them, sliced like an array. Keeps a temporary store alive."""

    def __init__(self, array: Any, owner: TemporaryFolder | None, table: Array | None = None) -> None:
        self.array, self._owner, self._table = array, owner, table
        self.shape, self.ndim, self.size, self.chunks = array.shape, array.ndim, array.size, array.chunks
        self.dtype = array.dtype if table is None else table.dtype

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def read(self, key: Any) -> Array:
        leaves = np.asarray(self.array[key])
        if not ((folder := zarr_folder(self.array)) and folder.is_dir()):  # Zarr has read zeros
            raise FileNotFoundError(
                f"The store of leaves {self.array.store.root} is gone. A temporary one lasts only as long as "
                "the hierarchy that made it, and not its pickled copies: give `store=` to keep it."
            )
        return leaves

    def __getitem__(self, key: Any) -> Array:
        leaves = self.read(key)
        return leaves if self._table is None else look_up(self._table, leaves)


class StoredLevel(Stored):
    """Leaves at one resolution. The last window is remembered, since each step of a slider asks for it."""

    _last: tuple[Any, Array] | None = None

    def __getitem__(self, key: Any) -> Array:
        if not all(isinstance(part, int | np.integer | slice) for part in np.index_exp[key]):
            return super().__getitem__(key)
        last = self._last
        if last is None or last[0] != key:
            last = key, frozen(super().__getitem__(key))
            self._last = last if last[1].nbytes <= REMEMBERED_BYTES else None
        return last[1]


@dataclass(eq=False)
class StoredMap:
    """A map of boundaries, sliced like an array. `draw` makes it from leaves, `zoom` times as large."""

    leaves: Stored
    draw: Callable[[Array], Array]
    zoom: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Box) -> Array:
        wanted = [np.arange(length)[part] for length, part in zip(self.shape, key, strict=True)]
        if any(along.size == 0 for along in wanted):
            return np.empty([along.size for along in wanted if along.ndim], self.dtype)
        covered = tuple(slice(int(along.min()), int(along.max()) + 1) for along in wanted)
        pixels = tuple(slice(side.start // self.zoom, (side.stop - 1) // self.zoom + 1) for side in covered)
        box = grown(pixels, 1, self.leaves.shape)
        drawn_box = tuple(slice(self.zoom * side.start, None) for side in box)
        drawn = self.draw(self.leaves[box])[within(covered, drawn_box)]
        return drawn[tuple(slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key)]


def lazy_array(source: Stored | StoredMap, grid: Grid) -> Any:
    meta = np.empty((0,) * source.ndim, source.dtype)
    return da.from_array(source, grid.chunks, name=False, fancy=False, meta=meta)


def prepare_store(path: Path) -> None:
    """Make a store, or accept one. Any other folder with something in it is left alone."""
    if not path.exists() or is_empty(path):
        zarr.open_group(path, mode="a", attributes={MARK: {"format": FORMAT}})
    elif not (path / "zarr.json").is_file() or MARK not in zarr.open(path, mode="r").attrs:
        raise FileExistsError(f"{path} holds something other than napari-ucm's leaves. Choose a new folder.")


class LeafStore(Leaves):
    """One complete set of leaves.

    Attributes
    ----------
    array : Dask array
    levels : list of StoredLevel
        Full resolution first, then every second pixel along each axis, and so on.
    """

    in_memory = False

    def __init__(self, path: PathLike, identity: str, owner: TemporaryFolder | None = None) -> None:
        self.path, self.identity, self._owner = Path(path).resolve(), identity, owner
        if not (self.path / "zarr.json").is_file():
            raise FileNotFoundError(
                f"The store of leaves {self.path} is missing. "
                "A .ucm file of a large image and its store must be moved together."
            )
        if not (self.folder / "zarr.json").is_file():
            raise ValueError(
                f"The store {self.path} does not hold these leaves: it is incomplete, or from another "
                "image or other settings."
            )
        group = zarr.open_group(self.folder, mode="r")
        about: Any = group.attrs[MARK]
        if about["format"] > FORMAT:
            raise ValueError(f"The store {self.path} was written by a newer napari-ucm. Please update.")
        # Zarr would read a lost chunk as zeros.
        if (lost := about["files"] - count_chunk_files(self.folder)) > 0:
            raise ValueError(f"The store {self.path} is incomplete: it has lost {lost:,} of its files.")
        self._map = Relief.from_description(self.folder / RELIEF, about[RELIEF]) if RELIEF in about else None
        self.levels = [StoredLevel(group[str(level)], owner) for level in range(about["levels"])]
        self.grid = Grid.regular(self.levels[0].shape, about["block"])
        self.shape = self.levels[0].shape
        self.tiles = Grid.regular(self.shape, self.levels[0].chunks)
        self._stored = Stored(self.levels[0].array, owner)
        self.array = lazy_array(self._stored, self.grid)

    @property
    def folder(self) -> Path:
        return self.path / self.identity

    @cached_property
    def boxes(self) -> Array:
        """Format 1 has no file of them, so they are measured."""
        return frozen(np.load(self.folder / BOXES)) if (self.folder / BOXES).exists() else super().boxes

    def read(self, window: Window) -> Array:
        """From the coarsest level that has the window's pixels."""
        spread = math.gcd(*(axis.start for axis in window), *(axis.step for axis in window if len(axis) > 1))
        level = max(level for level in range(len(self.levels)) if spread % 2**level == 0)
        coarse = (slice(a.start >> level, -(-a.stop >> level), max(1, a.step >> level)) for a in window)
        return np.asarray(self.levels[level][tuple(coarse)])

    def relief(self, window: Window) -> Array | None:
        if self._map is None:
            return None
        box = tuple(slice(axis.start, axis.stop) for axis in window)
        return self._map.read(box)[tuple(slice(None, None, axis.step) for axis in window)]

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Any:
        """A slice of it reads only the chunks that it needs."""
        labels = lazy_array(Stored(self.levels[0].array, self._owner, table.copy()), self.grid)
        if patch.empty:
            return labels
        with_patch = partial(_with_patch, patch, self.grid)
        return labels.map_blocks(with_patch, name=f"patched-{labels.name}", meta=labels)

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Any:
        """`BoundaryIndex.draw`, block by block."""
        edges = [(*(2 * at for at in along[:-1]), 2 * along[-1] + 1) for along in self.grid.edges]
        grid = Grid(tuple(edges)) if double else self.grid
        draw = partial(index.draw, values=values, rim=rim, double=double, dtype=dtype)
        return lazy_array(StoredMap(self._stored, draw, 1 + double, grid.shape, np.dtype(dtype)), grid)

    def at(self, pixels: Array) -> Array:
        """The leaves of some pixels, reading only their chunks."""
        if len(pixels) == 0:
            return np.empty(0, np.int32)
        return self.levels[0].read(np.unravel_index(np.asarray(pixels, np.int64), self.shape))

    def reference(self, ucm_path: PathLike) -> dict[str, str]:
        """What a .ucm file records to find these leaves. Temporary ones are first copied beside it."""
        file, path = Path(ucm_path).resolve(), self.path
        if self._owner is not None:
            path = file.with_name(f"{file.stem}.leaves.zarr")
            self._copy_to(path)
        location = os.path.relpath(path, file.parent) if path.drive == file.drive else path
        return {"path": Path(location).as_posix(), "identity": self.identity}

    @classmethod
    def from_reference(cls, reference: dict[str, str], ucm_path: PathLike) -> LeafStore:
        return cls(Path(ucm_path).resolve().parent / reference["path"], reference["identity"])

    def _copy_to(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path.name}: there is no folder {path.parent}.")
        prepare_store(path)
        target = path / self.identity
        if count_chunk_files(target) != count_chunk_files(self.folder):
            with replacing(target) as copy:
                shutil.copytree(self.folder, copy)


def _with_patch(patch: Runs, grid: Grid, block: Array, block_id: tuple[int, ...]) -> Array:
    block = block.copy()
    patch.draw(grid.shape, window_of(grid.box(block_id)), block)
    return block


def count_chunk_files(folder: Path) -> int:
    """Those of the leaves and of the contour map. Their names are numbers, which those of litter are not."""
    return sum(
        sum(name.replace(".", "").isdigit() for name in names)
        for chunks in (*folder.glob("*/c"), folder / RELIEF)
        for _, _, names in os.walk(chunks)
    )
