"""The maps that are flooded and weighed, each worked out once so that all blocks see the same values."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, frozen
from ..core.grid import Box, Grid, Index, grown, within
from ..core.progress import Progress
from ..hierarchy.construct import masked, shift_and_strongest
from ..hierarchy.watershed import fill_shallow
from .finders import Finder
from .scratch import Scratch
from .staging import Staged, extremes_of
from .tasks import run_each

FILL_HALO = {2: 64, 3: 16}


@dataclass(frozen=True)
class Relief:
    """A map as kernels want it: float32 from 0 up, with NaN outside the mask."""

    values: Scratch
    shift: np.float32
    strongest: float

    @classmethod
    def of(cls, values: Scratch, extremes: Array, all_masked: bool = False) -> "Relief":
        return cls(values, np.float32(0), 0.0) if all_masked else cls(values, *shift_and_strongest(extremes))

    def described(self) -> dict[str, Any]:
        """All but the folder, as JSON holds it."""
        values = self.values
        layout = {"files": values.files.edges, "blocks": values.blocks.edges, "rind": values.rind}
        return layout | {
            "dtype": values.dtype.str,
            "shift": float(self.shift),
            "strongest": float(self.strongest),
        }

    @classmethod
    def from_description(cls, folder: Path, about: dict[str, Any]) -> "Relief":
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


def working_map(folder: Path, blocks: Grid, rind: tuple[int, ...], dtype: type = np.float32) -> Scratch:
    folder.mkdir(exist_ok=True)
    return Scratch(folder, np.dtype(dtype), blocks, blocks, rind, labels=dtype is np.int32)


def unfinished(scratch: Scratch) -> list[Index]:
    return [index for index in scratch.files if not scratch.path(index).exists()]


def find_contours(
    finder: Finder, staged: Staged, strength: Scratch, relief: Scratch | None, progress: Progress
) -> tuple[Relief, Relief]:
    """The strength and the map to flood, which are the same unless there is a `relief` to fill."""
    task = partial(_find_in_block, finder, staged.arrays, strength, relief)
    run_each(task, unfinished(strength), progress, "Detecting contours")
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
    run_each(task, unfinished(target), progress, "Filling shallow basins")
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
