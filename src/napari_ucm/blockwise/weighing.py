"""Each block's part of the region graph, and the whole graph from those parts.

A block owns the elements between each of its pixels and the next, also where that lies in a neighbour.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array, frozen, look_up
from ..core.grid import Box, Grid, Index, box_shape, corner_of, grown, whole_positions, within
from ..core.progress import Progress
from ..hierarchy.contours import Contours
from ..hierarchy.graph import (
    BASIN,
    BOUNDARY,
    PLAIN,
    FixedPoint,
    RegionGraph,
    contract,
    copy_records,
    empty_basins,
    region_graph,
)
from ..hierarchy.leaves import empty_boxes, grow_boxes
from ..hierarchy.owt import Field, oriented_strengths
from .basins import Patchwork, face_box, neighbours
from .reliefs import Finder, Relief
from .scratch import Scratch, last_parts, raw_bytes, read_parts, write_parts
from .tasks import run_each

# A surface's normal needs one pixel around an element. An arc is straightened as a whole, so one that
# runs on beyond the halo may be divided at other points than in memory.
ORIENT_HALO = {2: 64, 3: 1}


@dataclass(frozen=True)
class Weigher:
    leaves: Patchwork
    strength: Relief
    fixed: FixedPoint
    spacing: tuple[float, ...]
    folder: Path
    write: Callable[[Index, Array], None] | None  # takes the leaves while they are at hand, if they are final
    halo: tuple[int, ...] | None = None  # for orienting, if that is to be done
    directions: tuple[Finder, dict[str, Scratch]] | None = None  # else from the ridges of `strength`

    @property
    def grid(self) -> Grid:
        return self.leaves.patches.files

    def path(self, index: Index) -> Path:
        """Its parts: the number of boundaries; the leaves, their basins and boxes; and the boundaries."""
        return self.folder / ".".join(map(str, index))

    def weigh_blocks(self, progress: Progress) -> int:
        """Returns the number of boundaries, with those that span blocks counted in each."""
        self.folder.mkdir(exist_ok=True)
        waiting = [index for index in self.grid if not self.path(index).exists()]
        run_each(self._weigh, waiting, progress, "Weighing boundaries")
        return sum(map(self._count, self.grid))

    def whole_graph(self) -> tuple[RegionGraph, Array]:
        """With the box of each leaf."""
        basins, boxes, filled = empty_basins(self.leaves.count + 1), empty_boxes(self.leaves.count + 1), 0
        boundaries = np.empty(sum(map(self._count, self.grid)), BOUNDARY)
        # Layers of blocks follow each other in raster order, so only each layer needs sorting.
        layers = [list(layer) for _, layer in itertools.groupby(self.grid, lambda index: index[0])]
        unsorted = np.empty(max(sum(map(self._count, layer)) for layer in layers), BOUNDARY)
        for layer in layers:
            count = 0
            for index in layer:
                count += self._read_part(index, basins, boxes, unsorted[count:])
            order = np.argsort(unsorted["first"][:count], kind="stable")
            np.take(unsorted, order, out=boundaries[filled : (filled := filled + count)], mode="clip")
        del unsorted
        basins[0] = (0, 0, 0)
        boundaries.resize(len(contract(boundaries, np.arange(len(basins), dtype=np.int32))), refcheck=False)
        return RegionGraph(basins, boundaries, self.fixed.scale), boxes

    def _count(self, index: Index) -> int:
        (part,) = read_parts(self.path(index), [0])
        return int.from_bytes(part)

    def _read_part(self, index: Index, basins: Array, boxes: Array, boundaries: Array) -> int:
        """Add a block's share to the basins and boxes, and read its boundaries. Returns their number."""
        leaves, share, own_boxes, found = last_parts(self.path(index), np.int32, BASIN, "(2,3)i4", np.uint8)
        basins["size"][leaves] += share["size"]
        basins["mass"][leaves] += share["mass"]
        basins["floor"][leaves] = np.minimum(basins["floor"][leaves], share["floor"])
        boxes[leaves, 0] = np.minimum(boxes[leaves, 0], own_boxes[:, 0])
        boxes[leaves, 1] = np.maximum(boxes[leaves, 1], own_boxes[:, 1])
        raw_bytes(boundaries)[: len(found)] = found
        return len(found) // BOUNDARY.itemsize

    def _weigh(self, index: Index) -> None:
        core, shape = self.grid.box(index), self.grid.shape
        leaves, local_of_patch = np.unique(self.leaves.table(index), return_inverse=True)
        labels = self.leaves.patches.read(core, lambda _: local_of_patch.astype(np.int32))
        strength, oriented = self.strength.read(core), self._oriented(core)
        graph = region_graph(labels, len(leaves) - 1, strength, self.fixed, oriented)

        inner = graph.boundaries
        inner["low"], inner["high"] = leaves[inner["low"]], leaves[inner["high"]]
        inner["first"] = 3 * whole_positions(inner["first"] // 3, core, shape) + inner["first"] % 3
        parts = [inner]
        for face, other in neighbours(self.grid, index).items():
            if face % 2:
                axis, behind = face // 2, face_box(self.grid.box(other), face - 1)
                here = within(face_box(core, face), core)
                if len(oriented):
                    strengths = oriented[:, axis].reshape(labels.shape)[here]
                else:
                    strengths = np.maximum(strength[here], self.strength.read(behind))
                pair = leaves[labels[here]], self.leaves.read(behind)
                parts.append(self._across(face_box(core, face), axis, *pair, strengths))
        boundaries, boxes = copy_records(*parts), empty_boxes(len(leaves))
        grow_boxes(boxes, labels, corner_of(core))
        if self.write is not None:
            self.write(index, look_up(leaves, labels, out=labels))
        write_parts(self.path(index), [len(boundaries).to_bytes(8), leaves, graph.basins, boxes, boundaries])

    def _oriented(self, core: Box) -> Array:
        if self.halo is None:
            return PLAIN
        shape = self.grid.shape
        box = grown(core, self.halo, shape)
        strength = self.strength.read(box)
        found = Contours(strength)
        if self.directions is not None:  # found again, because a tensor takes 24 bytes a voxel to keep
            found = self.directions[0].contours_in(self.directions[1], box, shape)
        strengths = oriented_strengths(self.leaves.read(box), Field.of(found, strength, self.spacing))
        inner = strengths.reshape(*box_shape(box), -1)[within(core, box)]
        return frozen(np.ascontiguousarray(inner).reshape(-1, len(shape)))

    def _across(self, face: Box, axis: int, here: Array, there: Array, strengths: Array) -> Array:
        """The boundaries through a face, in the units of `region_graph`."""
        places = np.flatnonzero((here != there) & (here > 0) & (there > 0))
        ends, local = np.unique([here.ravel()[places], there.ravel()[places]], return_inverse=True)
        axis += 3 - len(face)
        found = np.empty(len(places), BOUNDARY)
        found["low"], found["high"] = local.reshape(2, -1)
        found["lowest"], found["area"] = strengths.ravel()[places], self.fixed.areas[axis]
        steps = (found["lowest"].astype(np.float64) * self.fixed.scale + 0.5).astype(np.int64)
        found["total"] = steps * self.fixed.areas[axis]
        found["first"] = 3 * whole_positions(places, face, self.grid.shape) + axis
        return contract(found, ends) if len(found) else found


def joined_boxes(boxes: Array, new_numbers: Array) -> Array:
    """After each leaf has become a part of leaf `new_numbers[leaf]`."""
    joined = empty_boxes(int(new_numbers.max()) + 1)
    for axis in range(3):
        np.minimum.at(joined[:, 0, axis], new_numbers, boxes[:, 0, axis])
        np.maximum.at(joined[:, 1, axis], new_numbers, boxes[:, 1, axis])
    return joined
