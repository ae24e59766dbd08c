"""What the reader of a format says about an open file, and how its stored pixels are shown."""

import itertools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.grid import Box
from ...image.geometry import Geometry
from .kinds import FORMATS, is_zarr, suffix_of

# For each EXIF orientation: whether Y and X change places, and which of the new axes then run backwards.
ORIENTATIONS = {
    1: (False, ()),
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}


@dataclass(frozen=True, eq=False)
class Rendering:
    """It works on numpy and Dask arrays alike. X must follow the axis `y`."""

    y: int
    orientation: int = 1
    palette: Array | None = None  # a grey level or a colour for each stored value
    inks: int | None = None  # the axis that holds cyan, magenta, yellow and black

    @property
    def swaps(self) -> bool:
        return ORIENTATIONS[self.orientation][0]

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
        for axis in ORIENTATIONS[self.orientation][1]:
            pixels = np.flip(pixels, self.y + axis)
        return np.ascontiguousarray(pixels) if isinstance(pixels, np.ndarray) else pixels


def _looked_up(palette: Array, pixels: Any) -> Any:
    if isinstance(pixels, np.ndarray):
        return palette.take(pixels, axis=0)
    colour = {"new_axis": pixels.ndim, "chunks": (*pixels.chunks, (3,))} if palette.ndim == 2 else {}
    return pixels.map_blocks(lambda block: palette.take(block, axis=0), dtype=palette.dtype, **colour)


# The formats that share a module of io/read/formats. Each other one has a module of its name.
MODULES = {
    **dict.fromkeys(("czi", "lif", "nd2"), "microscopes"),
    **dict.fromkeys(("mrc", "nifti", "nrrd"), "volumes"),
    **dict.fromkeys(("hdf5", "npy"), "arrays"),
}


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


class Contents(NamedTuple):
    """The scenes of a file. If they are alike, `together` gives them as one image with a leading axis."""

    names: Sequence[str]
    scene: Callable[[int], Scene]
    together: Callable[[], Scene] | None = None
    default: int = 0

    @classmethod
    def of(cls, scene: Scene) -> "Contents":
        """Of a file with one image, whose stage positions can also be read one by one."""
        (level, *_), axis = scene.levels, (scene.axes or "").find("P")
        if axis < 0 or (part := level.part) is None:
            return cls([""], lambda _: scene)
        shape = (*level.shape[:axis], 1, *level.shape[axis + 1 :])

        def position(index: int) -> Scene:
            def moved(box: Box) -> Array:
                return part((*box[:axis], slice(index, index + 1), *box[axis + 1 :]))

            one = Level(shape, lambda: moved(whole_box(shape)), moved, level.chunks)
            return replace(scene, levels=[one], squeeze=True)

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

    def listed(self, most: int = 8) -> str:
        shown = [f"{index} ({name})" if name else str(index) for index, name in enumerate(self.names[:most])]
        return ", ".join(shown) + (f" and {len(self.names) - most:,} more" if len(self.names) > most else "")


def open_contents(path: Path, labels: bool = False) -> AbstractContextManager[Contents]:
    """With `labels`, stored values are kept where a palette would show others."""
    name = "zarr" if is_zarr(path) else FORMATS.get(suffix_of(path), "pictures")
    module = import_module(f"{__package__}.formats.{MODULES.get(name, name)}")
    return getattr(module, f"open_{name}")(path, labels)


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, side) for side in shape)


def by_planes(
    shape: tuple[int, ...], dtype: Any, leading: int, plane: Callable[[tuple[int, ...]], Array]
) -> Level:
    """A level whose library reads one plane at a time, given its place along the first `leading` axes."""
    lock = threading.Lock()

    def part(box: Box) -> Array:
        out = np.empty([side.stop - side.start for side in box], dtype)
        places = itertools.product(*(range(side.start, side.stop) for side in box[:leading]))
        with lock:
            for at, place in zip(np.ndindex(out.shape[:leading]), places, strict=True):
                out[at] = plane(place).reshape(shape[leading:])[box[leading:]]
        return out

    return Level(shape, lambda: part(whole_box(shape)), part, (1,) * leading + shape[leading:])


def mapped(path: Path, dtype: Any, offset: int, shape: tuple[int, ...]) -> Callable[[Box], Array]:
    """Parts of pixels that lie in a file as they would in memory."""
    if offset + np.prod(shape, dtype=float) * np.dtype(dtype).itemsize > path.stat().st_size:
        raise ValueError(f"it is cut short: it ends before its {' × '.join(map(str, shape))} pixels do.")
    # Mapped anew each time, so that the pages already read do not count as this process's memory.
    return lambda box: np.array(np.memmap(path, dtype, "r", offset, shape)[box])


def hex_colour(red: int, green: int, blue: int) -> str:
    return f"#{red:02x}{green:02x}{blue:02x}"
