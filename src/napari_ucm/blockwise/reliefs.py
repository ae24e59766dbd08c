"""Contours, and the maps that are flooded and weighed, each worked out once so that all blocks agree."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, as_float32, frozen
from ..core.grid import Box, Grid, Index, corner_of, grown, within
from ..core.progress import Progress
from ..detectors.base import Detector
from ..hierarchy.construct import masked, shift_and_strongest
from ..hierarchy.contours import Contours
from ..hierarchy.watershed import fill_shallow
from ..image.image import Image
from .scratch import Scratch
from .tasks import run_each

FILL_HALO = {2: 64, 3: 16}


Parts = Mapping[str, Array]  # one box of each input array


@dataclass(frozen=True)
class Finder:
    """Gives the contours of any box, from named arrays that end in the axes of space.

    Here these are the fields of `Contours`, with the angles of a stack on its first axis.
    """

    spacing: tuple[float, ...]
    angles: tuple[float, ...] | None = field(default=None, kw_only=True)

    def adapted(self, sample: Callable[[], Parts], overview: Array | None = None) -> Self:
        return self

    def reach(self) -> tuple[int, ...] | None:
        return (0,) * len(self.spacing)

    def contours(self, parts: Parts, corner: Index | None = None) -> Contours:
        """`corner` is where the parts start in the whole image."""
        stack = np.moveaxis(parts["stack"], 0, -1) if "stack" in parts else None
        angles = None if self.angles is None else np.array(self.angles)
        tensor, relief, mask = map(parts.get, ("tensor", "relief", "mask"))
        return Contours(parts["strength"], stack, angles, tensor, relief, mask)

    def trial(self, parts: Parts) -> Contours:
        """Contours of the kind that every block will have, even if these parts are all NaN."""
        return self.contours(parts)

    def contours_in(self, arrays: Mapping[str, Scratch], box: Box, shape: tuple[int, ...]) -> Contours:
        outer = grown(box, self.reach() or 0, shape)
        parts = {name: array.read(outer) for name, array in arrays.items() if name != "leaves"}
        found, inner = self.contours(parts, corner_of(outer)), within(box, outer)
        cropped: dict[str, Any] = {
            name: values[inner] if name == "stack" else values[..., *inner]
            for name in ("strength", "stack", "tensor", "relief", "mask")
            if (values := getattr(found, name)) is not None
        }
        return replace(found, **cropped)


@dataclass(frozen=True)
class Detected(Finder):
    """The input is an "image" of shape (C, *space), and perhaps a "mask"."""

    detector: Detector
    colour: bool

    def adapted(self, sample: Callable[[], Parts], overview: Array | None = None) -> Self:
        """The `overview` is for an image that is too large to be its own sample."""
        detector, parts = self.detector, sample()
        if overview is not None and (image := self._image({"image": overview})) is not None:
            detector = detector.surveyed(image)
        return replace(self, detector=detector.adapted(self._image(parts) or self._without_gaps(parts)))

    def reach(self) -> tuple[int, ...] | None:
        return self.detector.reach(self.spacing)

    def contours(self, parts: Parts, corner: Index | None = None) -> Contours:
        if (image := self._image(parts)) is None:
            return Contours(np.full(parts["image"].shape[1:], np.nan))
        return self.detector(replace(image, corner=corner))

    def trial(self, parts: Parts) -> Contours:
        return self.detector(self._without_gaps(parts))

    def _without_gaps(self, parts: Parts) -> Image:
        channels = as_float32(parts["image"], "image")
        return Image.from_channels(np.where(np.isnan(channels), 0, channels), self.spacing, self.colour)

    def _image(self, parts: Parts) -> Image | None:
        channels = as_float32(parts["image"], "image")
        if np.isnan(channels).any(axis=0).all():
            return None
        return Image.from_channels(channels, self.spacing, self.colour, parts.get("mask"))


@dataclass(frozen=True)
class Relief:
    """A map as kernels want it: float32 from 0 up, with NaN outside the mask."""

    values: Scratch
    shift: np.float32
    strongest: float

    @classmethod
    def of(cls, values: Scratch, extremes: Array, all_masked: bool = False) -> Relief:
        return cls(values, np.float32(0), 0.0) if all_masked else cls(values, *shift_and_strongest(extremes))

    def described(self) -> dict[str, Any]:
        """All but the folder, as JSON holds it."""
        values = self.values
        layout = {"files": values.files.edges, "blocks": values.blocks.edges, "rind": values.rind}
        numbers = {"dtype": values.dtype.str, "shift": float(self.shift), "strongest": float(self.strongest)}
        return layout | numbers

    @classmethod
    def from_description(cls, folder: Path, about: dict[str, Any]) -> Relief:
        files, blocks = (Grid(tuple(map(tuple, about[name]))) for name in ("files", "blocks"))
        if (dtype := np.dtype(about["dtype"])).kind not in "biuf":
            raise ValueError(f"The contour map in {folder} is damaged: it does not hold numbers.")
        values = Scratch(folder, dtype, files, blocks, tuple(about["rind"]))
        return cls(values, np.float32(about["shift"]), about["strongest"])

    def read(self, box: Box) -> Array:
        values = self.values.read(box, dtype=np.float32)
        return frozen(np.subtract(values, self.shift, out=values) if self.shift else values)

    def read_level(self, box: Box) -> Array:
        """With all of the mask level, so that its basins are its connected parts."""
        return frozen(self.read(box) * np.float32(0))


def extremes_of(values: Array) -> Array:
    with np.errstate(over="ignore"):  # value_range names the overflow
        return np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)]).astype(np.float32)


def find_contours(
    finder: Finder, arrays: dict[str, Scratch], strength: Scratch, relief: Scratch | None, progress: Progress
) -> tuple[Relief, Relief]:
    """The strength and the map to flood, which are the same unless there is a `relief` to fill."""
    task = partial(_find_in_block, finder, arrays, strength, relief)
    run_each(task, strength.unfinished(), progress, "Detecting contours")
    found = np.array([strength.notes(index, np.float32)[0] for index in strength.files])
    all_masked = not found[:, 0].any()
    strong = Relief.of(strength, found[:, 1:3], all_masked)
    return strong, strong if relief is None else Relief.of(relief, found[:, 3:], all_masked)


def _find_in_block(
    finder: Finder, arrays: dict[str, Scratch], strength: Scratch, relief: Scratch | None, index: Index
) -> None:
    found = finder.contours_in(arrays, strength.files.box(index), strength.files.shape)
    values = masked(found.strength, found.mask)
    notes = [found.mask is None or found.mask.any(), *extremes_of(values)]
    if relief is not None:
        flooded = values if found.relief is None else masked(found.relief, ~np.isnan(values))
        notes.extend(extremes_of(flooded))
        relief.write(index, flooded)
    strength.write(index, values, [np.array(notes, np.float32)])


def filled(relief: Relief, target: Scratch, min_depth: float, progress: Progress) -> Relief:
    """Fill the basins that can be seen to be shallow from inside one block and its halo."""
    task = partial(_fill_block, relief, target, min_depth)
    run_each(task, target.unfinished(), progress, "Filling shallow basins")
    return replace(relief, values=target, shift=np.float32(0))


def _fill_block(relief: Relief, target: Scratch, min_depth: float, index: Index) -> None:
    shape, core = target.files.shape, target.files.box(index)
    box = grown(core, FILL_HALO[len(shape)], shape)
    open_faces = [
        (slice(None),) * axis + (face,)
        for axis, side in enumerate(box)
        for face, goes_on in ((slice(0, 1), side.start > 0), (slice(-1, None), side.stop < shape[axis]))
        if goes_on
    ]
    target.write(index, fill_shallow(relief.read(box), min_depth, open_faces)[within(core, box)])
