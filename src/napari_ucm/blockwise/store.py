"""Leaves that live on disk, and the lazy arrays that are made from them.

A store is a Zarr group. Each set of leaves in it is a subgroup named by its identity, a digest of the
input and the settings, with the arrays "0", "1"... at ever half the resolution, each leaf's box, and the
contour map. A subgroup gets its name only once it is complete, and is never changed afterwards.
"""

import os
import shutil
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array, frozen
from ..core.files import PathLike, is_empty, replacing
from ..core.grid import Box, Grid, whole_positions
from ..core.lazy import as_dask
from ..core.runs import NO_RUNS, Runs, Window, window_of
from ..hierarchy.leaves import empty_boxes, grow_boxes
from ..hierarchy.maps import BoundaryIndex
from .reliefs import Relief
from .stored import Drawing, Level, Stored, TemporaryFolder, lazy_array

FORMAT = 2
MARK = "napari-ucm"  # the attribute that tells our groups from others
BOXES, RELIEF = "boxes.npy", "relief"  # beside the arrays, since format 2


def prepare_store(path: Path) -> None:
    """Make a store, or accept one. Any other folder with something in it is left alone."""
    import zarr

    if not path.exists() or is_empty(path):
        zarr.open_group(path, mode="a", attributes={MARK: {"format": FORMAT}})
    elif not (path / "zarr.json").is_file() or MARK not in zarr.open(path, mode="r").attrs:
        raise FileExistsError(f"{path} holds something other than napari-ucm's leaves. Choose a new folder.")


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
        self._relief = (
            Relief.from_description(self.folder / RELIEF, about[RELIEF]) if RELIEF in about else None
        )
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
        if (self.folder / BOXES).exists():
            return frozen(np.load(self.folder / BOXES))
        boxes = empty_boxes(1)  # format 1 has none, so they are measured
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
        if self._relief is None:
            return None
        box = tuple(slice(axis.start, axis.stop) for axis in window)
        return self._relief.read(box)[tuple(slice(None, None, axis.step) for axis in window)]

    def paint(self, table: Array, patch: Runs = NO_RUNS) -> Any:
        """A slice of it reads only the chunks that it needs."""
        labels = lazy_array(Stored(self.levels[0].array, self._owner, table.copy()), self.grid)
        if patch.empty:
            return labels
        return labels.map_blocks(
            partial(_with_patch, patch, self.grid), name=f"patched-{labels.name}", meta=labels
        )

    def draw(self, index: BoundaryIndex, values: Array, rim: float, double: bool, dtype: DTypeLike) -> Any:
        """`BoundaryIndex.draw`, block by block."""
        edges = [(*(2 * at for at in along[:-1]), 2 * along[-1] + 1) for along in self.grid.edges]
        grid = Grid(tuple(edges)) if double else self.grid
        leaves = Stored(self.levels[0].array, self._owner)
        return lazy_array(Drawing(leaves, index, values, rim, double, dtype, grid.shape), grid)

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
