"""What the reader of a format says about an open file, and how its stored pixels are shown."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.grid import Box, whole_box
from ...image.axes import SPACE, named_letters
from ...image.geometry import Geometry
from .kinds import FORMATS, is_zarr, listed, suffix_of

# For each EXIF orientation, the axes that run backwards. From 5 on, Y and X first change places.
ORIENTATIONS = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (1,), 7: (0, 1), 8: (0,)}


LAZY_SIDE = 4096  # pixels along Y and X that are read at a time


@dataclass(frozen=True, eq=False)
class Rendering:
    """It works on numpy and Dask arrays alike. X must follow the axis `y`."""

    y: int
    orientation: int = 1
    palette: Array | None = None  # a grey level or a colour for each stored value
    inks: int | None = None  # the axis that holds cyan, magenta, yellow and black

    @property
    def swaps(self) -> bool:
        return self.orientation >= 5

    def shape(self, stored: tuple[int, ...]) -> tuple[int, ...]:
        sides = [3 if axis == self.inks else side for axis, side in enumerate(stored)]
        if self.swaps:
            sides[self.y], sides[self.y + 1] = sides[self.y + 1], sides[self.y]
        return (*sides, *(() if self.palette is None else self.palette.shape[1:]))

    def __call__(self, pixels: Any) -> Any:
        if self.inks is not None:
            white, before = np.iinfo(pixels.dtype).max, (slice(None),) * self.inks
            light = (white - pixels).astype(np.uint32)
            pixels = ((light[*before, :3] * light[*before, 3:4] + white // 2) // white).astype(pixels.dtype)
        if self.palette is not None:
            pixels = _looked_up(self.palette, pixels)
        if self.swaps:
            pixels = pixels.swapaxes(self.y, self.y + 1)
        for axis in ORIENTATIONS[self.orientation]:
            pixels = np.flip(pixels, self.y + axis)
        return np.ascontiguousarray(pixels) if isinstance(pixels, np.ndarray) else pixels


def _looked_up(palette: Array, pixels: Any) -> Any:
    if isinstance(pixels, np.ndarray):
        return palette.take(pixels, axis=0)
    colour = {"new_axis": pixels.ndim, "chunks": (*pixels.chunks, (3,))} if palette.ndim == 2 else {}
    return pixels.map_blocks(lambda block: palette.take(block, axis=0), dtype=palette.dtype, **colour)


class Level(NamedTuple):
    """One resolution of a scene.

    `part` reads a box of it, best in pieces of `chunks`; it is None if the format can only be read whole.
    `lazy` is the level as a Dask array, where the library has one that can travel to a worker.
    """

    shape: tuple[int, ...]
    read: Callable[[], Array]
    part: Callable[[Box], Array] | None = None
    chunks: tuple[int, ...] | None = None
    lazy: Callable[[], Any] | None = None
    geometry: Geometry | None = None  # if the file gives each level its own

    @classmethod
    def in_parts(cls, shape: tuple[int, ...], part: Callable[[Box], Array], chunks: Any = None) -> Level:
        return cls(shape, lambda: part(whole_box(shape)), part, chunks)


@dataclass(frozen=True)
class Scene:
    """One image of a file. `axes` has a letter for each axis, with Q for one that the file does not name."""

    levels: Sequence[Level]
    dtype: Any
    axes: str | None = None
    geometry: Geometry = field(default_factory=Geometry)
    channels: tuple[str, ...] = ()
    colours: tuple[str, ...] = ()  # of the channels, as #rrggbb
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # if it spans several
    squeeze: bool = True  # whether named axes of length 1 are left out
    has_alpha: bool = False  # whether the file says that a fourth sample is alpha
    shown: Rendering | None = None

    @property
    def dropped(self) -> list[int]:
        """The axes of length 1 to leave out. Y and X stay, or Z and X in a section that has no Y."""
        kept = "YX" if "Y" in (self.axes or "") else "ZX"
        sides = zip(self.axes or "", self.levels[0].shape, strict=False) if self.squeeze else ()
        return [axis for axis, (name, side) in enumerate(sides) if side == 1 and name not in kept]

    @property
    def letters(self) -> str | None:
        kept = (letter for axis, letter in enumerate(self.axes or "") if axis not in self.dropped)
        return named_letters("".join(kept))

    def shape(self, level: int) -> tuple[int, ...]:
        return self.shown.shape(self.levels[level].shape) if self.shown else self.levels[level].shape

    def geometry_of(self, level: int) -> Geometry:
        if (own := self.levels[level].geometry) or level == 0:
            return own or self.geometry
        space = {axis: letter for axis, letter in enumerate(self.axes or "") if letter in SPACE}
        full, coarse = (np.take(self.shape(number), list(space)) for number in (0, level))
        return self.geometry.part("".join(space.values()), list(full), [0] * len(space), full / coarse)


class Contents(NamedTuple):
    """The scenes of a file. If they are alike, `together` gives them as one image with a leading axis."""

    names: Sequence[str]
    scene: Callable[[int], Scene]
    together: Callable[[], Scene] | None = None
    default: int = 0

    @classmethod
    def of(cls, scene: Scene) -> Contents:
        """Of a file with one image, whose stage positions can also be read one by one."""
        (level, *_), axis = scene.levels, (scene.axes or "").find("P")
        if axis < 0 or (part := level.part) is None:
            return cls([""], lambda _: scene)
        shape = (*level.shape[:axis], 1, *level.shape[axis + 1 :])

        def position(index: int) -> Scene:
            def moved(box: Box) -> Array:
                return part((*box[:axis], slice(index, index + 1), *box[axis + 1 :]))

            return replace(scene, levels=[Level.in_parts(shape, moved, level.chunks)], squeeze=True)

        return cls([f"position {index}" for index in range(level.shape[axis])], position, lambda: scene)

    def find(self, wanted: int | str | None) -> int | None:
        """The number of a scene, or None for all of them together. A well's name finds its only image."""
        if not self.names:
            raise ValueError("it holds no image.")
        if wanted is None:
            return None if self.together else self.default
        if isinstance(wanted, str):
            name = wanted.strip("/")
            inside = [index for index, own in enumerate(self.names) if own.startswith(f"{name}/")]
            if name in self.names:
                return self.names.index(name)
            if len(inside) == 1:
                return inside[0]
            wanted = int(name) if name.isdecimal() else wanted
        if isinstance(wanted, str) or not 0 <= wanted < len(self.names):
            raise ValueError(f"it has no scene {wanted!r}. Its scenes are {self.listed()}.")
        return int(wanted)

    def get(self, index: int | None) -> Scene:
        return self.together() if index is None and self.together else self.scene(index or 0)

    def listed(self) -> str:
        shown = [f"{index} ({name})" if name else str(index) for index, name in enumerate(self.names)]
        return listed(shown, 8)


# The module of io/read/formats that reads each format. All others are plain arrays or volumes.
MODULES = {"tiff": "tiff", "pictures": "pictures", "zarr": "zarr"}
MODULES |= dict.fromkeys(("czi", "lif", "nd2"), "microscopes")


def open_contents(path: Path, labels: bool = False) -> AbstractContextManager[Contents]:
    """With `labels`, stored values are kept where a palette would show others."""
    name = "zarr" if is_zarr(path) else FORMATS.get(suffix_of(path), "pictures")
    module = import_module(f"{__package__}.formats.{MODULES.get(name, 'volumes')}")
    return getattr(module, f"open_{name}")(path, labels)


def mapped(path: Path, dtype: Any, offset: int, shape: tuple[int, ...]) -> Callable[[Box], Array]:
    """Parts of pixels that lie in a file as they would in memory."""
    if offset + np.prod(shape, dtype=float) * np.dtype(dtype).itemsize > path.stat().st_size:
        raise ValueError(f"it is cut short: it ends before its {' × '.join(map(str, shape))} pixels do.")
    # Mapped anew each time, so that the pages already read do not count as this process's memory.
    return lambda box: np.array(np.memmap(path, dtype, "r", offset, shape)[box])


def hex_colour(red: int, green: int, blue: int) -> str:
    return f"#{red:02x}{green:02x}{blue:02x}"


def lay(pixels: Array, corner: Array, out: Array) -> None:
    """Copy the part of a tile that lies in `out`, where it starts at `corner`."""
    low, high = np.maximum(corner, 0), np.minimum(corner + pixels.shape, out.shape)
    out[*map(slice, low, high, strict=True)] = pixels[*map(slice, low - corner, high - corner, strict=True)]
