"""Leaves that live on disk, and the lazy arrays that are made from them.

A store is a Zarr group. Each set of leaves in it is a subgroup named by its identity, a digest of the
input and the settings, with the arrays "0", "1"... at ever half the resolution. A subgroup gets its
name only once it is complete, and is never changed afterwards.
"""

import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, frozen, look_up
from ..core.atomic import PathLike, replacing
from ..core.folders import is_empty
from ..core.grid import Box, Grid, grown, whole_positions, within
from ..core.lazy import as_dask, zarr_folder
from ..core.runs import NO_RUNS, Runs, Window
from ..hierarchy.leaves import empty_boxes, grow_boxes
from ..hierarchy.maps import BoundaryIndex

FORMAT = 1
MARK = "napari-ucm"  # the attribute that tells our groups from others
REMEMBERED_BYTES = 1 << 26


class TemporaryFolder:
    """Deleted when this process no longer refers to it. Copies sent to workers do not own it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="napari-ucm-")).resolve()
        weakref.finalize(self, _remove_own, self.path, os.getpid())


def _remove_own(path: Path, process: int) -> None:
    if os.getpid() == process:  # not in a forked child
        shutil.rmtree(path, ignore_errors=True)


def prepare_store(path: Path) -> None:
    """Make a store, or accept one. Any other folder with something in it is left alone."""
    import zarr

    if not path.exists() or is_empty(path):
        zarr.open_group(path, mode="a", attributes={MARK: {"format": FORMAT}})
    elif not (path / "zarr.json").is_file() or MARK not in zarr.open(path, mode="r").attrs:
        raise FileExistsError(f"{path} holds something other than napari-ucm's leaves. Choose a new folder.")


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


class Level(Stored):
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


class LeafStore:
    """One complete set of leaves.

    Attributes
    ----------
    array : Dask array
    levels : list of Level
        Full resolution first, then every second pixel along each axis, and so on.
    """

    in_memory = False

    def __init__(self, path: PathLike, identity: str, owner: TemporaryFolder | None = None) -> None:
        import zarr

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
        self.levels = [Level(group[str(level)], owner) for level in range(about["levels"])]
        self.grid = Grid.regular(self.levels[0].shape, about["block"])
        self.shape: tuple[int, ...] = self.levels[0].shape
        self.tiles = Grid.regular(self.shape, self.levels[0].chunks)
        self.array = lazy_array(Stored(self.levels[0].array, owner), self.grid)

    @property
    def folder(self) -> Path:
        return self.path / self.identity

    @cached_property
    def boxes(self) -> Array:
        boxes = empty_boxes(1)
        for box in map(self.grid.box, self.grid):
            leaves = self.levels[0].read(box)
            boxes = np.concatenate([boxes, empty_boxes(max(0, int(leaves.max()) + 1 - len(boxes)))])
            grow_boxes(boxes, leaves, tuple(side.start for side in box))
        return frozen(boxes[..., -len(self.shape) :])

    def read(self, window: Window) -> Array:
        """From the coarsest level that has the window's pixels."""
        for level, leaves in reversed(list(enumerate(self.levels))):
            stride = 1 << level
            if all(
                axis.start % stride == 0 and (axis.step % stride == 0 or len(axis) < 2) for axis in window
            ):
                coarse = (
                    slice(a.start // stride, -(-a.stop // stride), max(1, a.step // stride)) for a in window
                )
                return np.asarray(leaves[tuple(coarse)])
        raise AssertionError("the first level has every pixel")

    def relief(self, window: Window) -> Array | None:
        return None

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Any:
        """A slice of it reads only the chunks that it needs."""
        labels = lazy_array(Stored(self.levels[0].array, self._owner, table.copy()), self.grid)
        return patched(labels, *patch.pixels())

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Any:
        """`BoundaryIndex.draw`, block by block."""
        edges = [(*(2 * at for at in along[:-1]), 2 * along[-1] + 1) for along in self.grid.edges]
        grid = Grid(tuple(edges)) if double else self.grid
        leaves = Stored(self.levels[0].array, self._owner)
        return lazy_array(_Drawing(leaves, index, values, rim, double, dtype, grid.shape), grid)

    def at(self, pixels: Array) -> Array:
        """The leaves of some pixels, reading only their chunks."""
        level, pixels = self.levels[0], np.asarray(pixels, np.int64)
        found, chunks = np.empty(len(pixels), np.int32), Grid.regular(level.shape, level.chunks)
        for index, chosen, inside in chunks.sort_pixels(pixels):
            found[chosen] = level.read(chunks.box(index))[inside]
        return found

    def reference(self, ucm_path: PathLike) -> dict[str, str]:
        """What a .ucm file records to find these leaves. Temporary ones are first copied beside it."""
        file, path = Path(ucm_path).resolve(), self.path
        if self._owner is not None:
            path = file.with_name(f"{file.stem}.leaves.zarr")
            self._copy_to(path)
        location = os.path.relpath(path, file.parent) if path.drive == file.drive else path
        return {"path": Path(location).as_posix(), "identity": self.identity}

    @classmethod
    def from_reference(cls, reference: dict[str, str], ucm_path: PathLike) -> "LeafStore":
        return cls(Path(ucm_path).resolve().parent / reference["path"], reference["identity"])

    def _copy_to(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path.name}: there is no folder {path.parent}.")
        prepare_store(path)
        target = path / self.identity
        if count_chunk_files(target) != count_chunk_files(self.folder):
            with replacing(target) as partial:
                shutil.copytree(self.folder, partial)


def count_chunk_files(folder: Path) -> int:
    return sum(
        sum(name.isdigit() for name in names)
        for chunks in folder.glob("*/c")
        for _, _, names in os.walk(chunks)
    )


def lazy_array(source: "Stored | _Drawing", grid: Grid) -> Any:
    import dask.array

    meta = np.empty((0,) * source.ndim, source.dtype)
    return dask.array.from_array(source, grid.chunks, name=False, fancy=False, meta=meta)


class _Drawing:
    """A map of boundaries, sliced like an array."""

    def __init__(
        self,
        leaves: Stored,
        index: BoundaryIndex,
        values: Array,
        rim: float,
        double: bool,
        dtype: DTypeLike,
        shape: tuple[int, ...],
    ) -> None:
        self._leaves, self._index, self._values, self._rim, self._double = leaves, index, values, rim, double
        self.shape, self.ndim, self.dtype = shape, len(shape), np.dtype(dtype)

    def __getitem__(self, key: Box) -> Array:
        wanted = [np.arange(length)[part] for length, part in zip(self.shape, key, strict=True)]
        if any(along.size == 0 for along in wanted):
            return np.empty([along.size for along in wanted if along.ndim], self.dtype)
        zoom = 2 if self._double else 1
        pixels = tuple(slice(int(along.min()) // zoom, int(along.max()) // zoom + 1) for along in wanted)
        box = grown(pixels, 1, self._leaves.shape)
        drawn = self._index.draw(self._leaves[box], self._values, self._rim, self._double, self.dtype)
        covered = tuple(slice(int(along.min()), int(along.max()) + 1) for along in wanted)
        drawn = drawn[within(covered, tuple(slice(zoom * side.start, None) for side in box))]
        return drawn[tuple(slice(None, None, part.step) if isinstance(part, slice) else 0 for part in key)]


def nonzero_pixels(array: Any) -> tuple[Array, Array]:
    """The ascending flat indices of what is not 0 in a lazy array, and the values there."""
    import dask

    array = as_dask(array)
    grid, find = Grid.of_chunks(array.chunks), dask.delayed(_nonzero)
    blocks = array.to_delayed()
    found = dask.compute(*(find(blocks[index], grid.box(index), grid.shape) for index in grid))
    pixels, values = (np.concatenate(parts) for parts in zip(*found, strict=True))
    order = np.argsort(pixels)
    return pixels[order], values[order]


def _nonzero(block: Array, box: Box, shape: tuple[int, ...]) -> tuple[Array, Array]:
    positions = np.flatnonzero(block)
    return whole_positions(positions, box, shape), np.ravel(block)[positions]


def patched(labels: Any, flat_indices: Array, values: Array) -> Any:
    """Lazy labels with other values at some pixels. The type widens if they need it."""
    labels, values = as_dask(labels), np.broadcast_to(values, np.shape(flat_indices))
    if len(values) == 0:
        return labels
    dtype = labels.dtype if (values.astype(labels.dtype) == values).all() else np.result_type(labels, values)
    pixels = Grid.of_chunks(labels.chunks).sort_pixels(np.asarray(flat_indices, np.int64))
    patches = {index: (inside, values[chosen]) for index, chosen, inside in pixels}

    def patch(block: Array, block_id: tuple[int, ...]) -> Array:
        block = block.astype(dtype, copy=block_id in patches)
        if block_id in patches:
            inside, painted = patches[block_id]
            block[inside] = painted
        return block

    return labels.map_blocks(patch, meta=np.empty((0,) * labels.ndim, dtype))
