"""Which axes of an array are space, channels and frames."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, label_dtype
from ..core.memory import SURELY_FREE, TooLarge, free_memory, size_text
from ..core.runs import NO_RUNS, Runs
from .image import Image

Frame = tuple[int, ...]


class FrameLayout:
    """`shape` is that of the labels of all frames, and `frame_axes` says which of its axes are not space."""

    def __init__(self, shape: tuple[int, ...], frame_axes: tuple[int, ...]) -> None:
        self.shape, self.frame_axes = shape, frame_axes
        self.frame_shape = tuple(shape[axis] for axis in frame_axes)
        space_axes = [axis for axis in range(len(shape)) if axis not in frame_axes]
        self.space_shape = tuple(shape[axis] for axis in space_axes)
        self._frames_first = [*frame_axes, *space_axes]

    def __len__(self) -> int:
        return math.prod(self.frame_shape)

    @cached_property
    def frames(self) -> list[Frame]:
        return list(np.ndindex(self.frame_shape))

    @cached_property
    def frame_set(self) -> frozenset[Frame]:
        return frozenset(self.frames)

    def index(self, frame: Frame) -> tuple[Any, ...]:
        """Where a frame lies in an array of this shape."""
        positions = dict(zip(self.frame_axes, frame, strict=True))
        return tuple(positions.get(axis, slice(None)) for axis in range(len(self.shape)))

    def stacked(self, pictures: Iterable[Any]) -> Array:
        """The labels of each frame in one array, of the narrowest type that holds them."""
        if (needed := 2 * math.prod(self.shape)) > SURELY_FREE and needed > free_memory():
            raise TooLarge(
                f"The labels of all frames need {size_text(needed)} of memory, and there is "
                f"{size_text(free_memory())}. Cut one frame at a time, or use the batch command."
            )
        out: Array = np.zeros(self.shape, np.uint16)
        for frame, labels in zip(self.frames, map(np.asarray, pictures), strict=True):
            wide = np.int64 if labels.min() < 0 else label_dtype(int(labels.max()))
            out = out.astype(np.promote_types(out.dtype, wide), copy=False)
            out[self.index(frame)] = labels
        return out

    def stacked_lazily(self, pictures: Iterable[Any]) -> Any:
        """The same of Dask arrays."""
        whole = np.stack(list(pictures)).reshape(self.frame_shape + self.space_shape)
        return whole.transpose(np.argsort(self._frames_first).tolist())

    def runs_by_frame(self, positions: Array, values: Array) -> dict[Frame, Runs]:
        """From (axes, N) positions in an array of this shape. Where one repeats, its last value counts."""
        size = math.prod(self.space_shape)
        flat = np.ravel_multi_index(tuple(positions[self._frames_first]), self.frame_shape + self.space_shape)
        if (flat[1:] <= flat[:-1]).any():
            flat, last = np.unique(flat[::-1], return_index=True)
            values = values[::-1][last]
        bounds = np.searchsorted(flat, size * np.arange(len(self) + 1))
        return {
            frame: Runs.of_pixels(flat[start:stop] % size, values[start:stop])
            for frame, start, stop in zip(self.frames, bounds, bounds[1:], strict=False)
            if start < stop
        }

    def positions(self, marks: dict[Frame, Runs]) -> tuple[Array, Array]:
        """The reverse of `runs_by_frame`."""
        positions, values = [np.empty((len(self.shape), 0), np.int64)], [NO_RUNS.values]
        for frame, runs in marks.items():
            pixels, labels = runs.pixels()
            places = [*np.reshape(frame, (-1, 1)), *np.unravel_index(pixels, self.space_shape)]
            positions.append(np.stack(np.broadcast_arrays(*places))[np.argsort(self._frames_first)])
            values.append(labels)
        return np.concatenate(positions, axis=1), np.concatenate(values)


SPACE, CHANNELS = "ZYX", "CS"
FRAMES = "TPQIRMAVHEL"  # time, position, and tifffile's other letters
_AXIS_NAMES = {
    "time": "T",
    "frame": "T",
    "channel": "C",
    "channels": "C",
    "band": "C",
    "rgb": "S",
    "depth": "Z",
    "plane": "Z",
    "row": "Y",
    "column": "X",
    "col": "X",
}


def letters_for(names: Sequence[object]) -> str:
    """For axes that are named by a letter or a usual word. Other names give what `Axes.of` refuses."""
    return "".join(_AXIS_NAMES.get(str(name).lower(), str(name).upper()) for name in names)


def named_letters(letters: str) -> str | None:
    """None unless each axis has a letter of its own with a meaning; Q stands for one that has none."""
    is_known = set(letters) <= set(SPACE + CHANNELS + FRAMES) - set("QI")
    is_image = "X" in letters and not set(letters).isdisjoint("YZ")
    return letters if is_known and is_image and len(set(letters)) == len(letters) else None


def channel_ending(shape: Sequence[int]) -> str:
    """The letter of a last axis that is too short for space: S for 3 or 4 samples, C for 2, else none."""
    if len(shape) < 3:
        return ""
    return "S" if shape[-1] in (3, 4) else "C" * (shape[-1] == 2 and shape[-2] > 4)


def is_alpha(values: Any) -> bool:
    """Whether a fourth sample shows opacity: it is constant, mostly opaque, or an 8-bit cut-out."""
    if hasattr(values, "chunks"):  # the middle is enough, and is all that is read
        values = values[tuple(slice(max(side // 2 - 128, 0), side // 2 + 128) for side in values.shape)]
    values = np.asarray(values)
    if values.size == 0 or values.min() == (high := values.max()):
        return True
    if high not in (1, 255, 65535):
        return False
    opaque, clear = np.mean(values == high), np.mean(values == 0)
    return bool(opaque > 0.5 or (high < 65535 and values.dtype != np.uint16 and opaque + clear > 0.9))


def label_letters(ndim: int, frame_axes: Sequence[int] = ()) -> str:
    """Names for the axes of labels that have none."""
    space, frames = iter(SPACE[3 - ndim + len(frame_axes) :]), iter(FRAMES)
    return "".join(next(frames if axis in frame_axes else space) for axis in range(ndim))


@dataclass(frozen=True)
class Axes:
    """A letter for each axis: Z, Y and X are space, C is channels, S is RGB(A), and T is time.

    Any other letter, such as P for position, also counts frames. With `slices`, so does Z.
    """

    letters: str
    shape: tuple[int, ...]
    slices: bool = False

    @classmethod
    def of(cls, shape: Sequence[int], axes: str | None = None, slices: bool = False) -> Axes:
        """Without names, a last axis of 3 or 4 is colour, one of 2 is channels, and all others are space."""
        shape = tuple(shape)
        if axes is None:
            colour = channel_ending(shape)
            if len(shape) - len(colour) not in (2, 3):
                raise ValueError(
                    f"An array of shape {shape} is not a 2D or 3D image. "
                    'If it has time or channel axes, name its axes, such as "TZYX" or "ZCYX".'
                )
            axes = SPACE[3 + len(colour) - len(shape) :] + colour
        letters = axes.upper()
        if "Y" not in letters:  # a section along Z and X is a plane like any other
            letters = letters.replace("Z", "Y")
        if len(letters) != len(shape):
            raise ValueError(
                f"The axes {axes!r} do not fit an array of shape {shape}: give one letter for each axis."
            )
        is_known = {"Y", "X"} <= set(letters) <= set(SPACE + CHANNELS + FRAMES)
        if len(set(letters)) < len(letters) or not is_known:
            raise ValueError(
                f"The axes {axes!r} need Y and X, may have Z, T, P, C and S (for RGB), and repeat no letter."
            )
        return cls(letters, shape, slices)

    @classmethod
    def of_array(cls, array: Any, axes: str | None = None, slices: bool = False) -> Axes:
        """As `of`, but four unnamed samples are channels unless the last is alpha."""
        found = cls.of(array.shape, axes, slices)
        if axes is None and found.letters[-1] == "S" and found.shape[-1] == 4 and not is_alpha(array[..., 3]):
            return cls(found.letters[:-1] + "C", found.shape, slices)
        return found

    @property
    def space(self) -> str:
        return "".join(letter for letter in self.letters if letter in SPACE[self.slices :])

    @property
    def label_letters(self) -> str:
        """The axes of a labelling of the array: all but the channels."""
        return "".join(letter for letter in self.letters if letter not in CHANNELS)

    @property
    def label_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[self.letters.index(letter)] for letter in self.label_letters)

    @property
    def frame_axes(self) -> tuple[int, ...]:
        """Among the axes of a labelling."""
        return tuple(axis for axis, letter in enumerate(self.label_letters) if letter not in self.space)

    @property
    def of_labels(self) -> Axes:
        return Axes(self.label_letters, self.label_shape, self.slices)

    def of_image(self, image: Any, *likely: str | None) -> Axes:
        """Those of an image that these labels lie on: their own, or the first of `likely` that fits.

        Otherwise an axis that the labels lack, last or first, holds channels.
        """
        own, shape = self.letters, tuple(image.shape)
        is_colour = shape == (*self.shape, 3) or (shape == (*self.shape, 4) and is_alpha(image[..., 3]))
        for letters in (own, *likely, own + CHANNELS[is_colour], "C" + own):
            if letters and len(letters) == len(shape):
                found = Axes.of(shape, letters, self.slices)
                if found.label_shape == self.shape:
                    return found
        raise ValueError(
            f"The labels have shape {self.shape}, but the image has shape {shape}. "
            'If it has channels, name its axes, such as "ZCYX".'
        )

    def channel_names(self, given: Sequence[str] = ()) -> list[str]:
        """As they end columns: the given ones, or else colours or numbers. A lone channel has none."""
        count = 3 if self.colour else math.prod(self.shape) // math.prod(self.label_shape)
        usual = ["red", "green", "blue"] if self.colour else [str(number) for number in range(count)]
        given = given if len(given) >= count else usual
        names = [name.strip() or other for name, other in zip(given, usual, strict=False)]
        unique = [name if names.count(name) == 1 else f"{name}_{at}" for at, name in enumerate(names)]
        return unique if count > 1 else [""]

    @property
    def frame_layout(self) -> FrameLayout:
        return FrameLayout(self.label_shape, self.frame_axes)

    @property
    def colour(self) -> bool:
        """RGB(A) samples, or exactly three channels on the last axis."""
        sizes = {name: size for name, size in zip(self.letters, self.shape, strict=True) if name in CHANNELS}
        return sizes in ({"S": 3}, {"S": 4}) or (sizes == {"C": 3} and self.letters[-1] == "C")

    def frame_spacing(self, spacing: Sequence[float] | None) -> Sequence[float] | None:
        """The spacing within a frame, from one that may also have Z when that counts slices."""
        named = [letter for letter in self.letters if letter in SPACE]
        if spacing is None or np.size(spacing) != len(named):
            return spacing
        return [size for letter, size in zip(named, spacing, strict=True) if letter in self.space]

    def frame_of(self, array: Any, frame: Frame) -> tuple[Any, str]:
        """One frame of the array, and the letters of its axes."""
        positions = {self.label_letters[axis]: at for axis, at in zip(self.frame_axes, frame, strict=True)}
        if positions:
            array = array[tuple(positions.get(letter, slice(None)) for letter in self.letters)]
        return array, "".join(letter for letter in self.letters if letter not in positions)

    def frame_mask(self, mask: Any, frame: Frame) -> Any:
        """From a mask that is either one frame's, or has the shape of a labelling."""
        return mask[self.frame_layout.index(frame)] if frame and np.shape(mask) == self.label_shape else mask

    def channels(self, array: Any, frame: Frame = (), channel: int | None = None) -> Any:
        """One frame as (C, *space), without alpha. A lazy array stays lazy."""
        array, kept = self.frame_of(array, frame)
        array = array if hasattr(array, "transpose") else np.asarray(array)
        array = array.transpose(sorted(range(len(kept)), key=lambda axis: kept[axis] not in CHANNELS))
        space = tuple(array.shape[-len(self.space) :])
        if 0 in array.shape:
            raise ValueError(f"The image is empty: its shape is {self.shape}.")
        array = array.reshape((-1, *space))
        if channel is None:
            return array[:3] if self.colour else array
        if not 0 <= channel < len(array):
            raise ValueError(f"There is no channel {channel}: the image has {len(array)}, counted from 0.")
        return array[channel : channel + 1]

    def image(
        self,
        array: Any,
        frame: tuple[int, ...] = (),
        channel: int | None = None,
        spacing: Sequence[float] | None = None,
        mask: Any = None,
    ) -> Image:
        """Read one frame. The mask is as in `frame_mask`."""
        channels, colour = self.channels(array, frame, channel), self.colour and channel is None
        inside = self.frame_mask(mask, frame)
        return Image.from_channels(channels, self.frame_spacing(spacing), colour, inside)
