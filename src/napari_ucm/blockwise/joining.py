"""Join the patches of all blocks into leaves."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..core.arrays import Array, as_labels
from ..core.files import replacing
from ..core.grid import Box, Index
from ..core.memory import require_room
from ..core.progress import Progress
from ..core.structures import components
from ..hierarchy.partitions import own_leaves
from ..hierarchy.watershed import follow_descent
from .basins import NO_RIM, Notes, face_box, neighbours
from .reliefs import Relief, unfinished
from .scratch import Scratch
from .tasks import run_each

BYTES_A_PIECE, BYTES_A_PATCH = 40, 12  # while they are joined
PAIR = np.dtype([("low", np.int32), ("high", np.int32)])


@dataclass(frozen=True)
class Leaves:
    """Patches, and a file with the leaf of each: where every block's table starts, then the tables."""

    patches: Scratch
    tables: Path
    count: int

    @classmethod
    def numbered(cls, patches: Scratch, starts: Array, numbers: Array, path: Path) -> "Leaves":
        with replacing(path) as partial, partial.open("wb") as file:
            starts.astype(np.int64).tofile(file)
            numbers.astype(np.int32).tofile(file)
        return cls(patches, path, int(numbers.max()))

    def renumbered(self, new_numbers: Array, path: Path) -> "Leaves":
        starts = np.fromfile(self.tables, np.int64, len(self.patches.files) + 1)
        numbers = np.fromfile(self.tables, np.int32, offset=starts.nbytes)
        return self.numbered(self.patches, starts, new_numbers[numbers], path)

    def table(self, index: Index) -> Array:
        """The leaf of each patch of a block."""
        grid = self.patches.files
        start, stop = np.fromfile(self.tables, np.int64, 2, offset=8 * _number(self.patches, index)).tolist()
        return np.fromfile(self.tables, np.int32, stop - start, offset=8 * (len(grid) + 1) + 4 * start)

    def read(self, box: Box) -> Array:
        return self.patches.read(box, self.table)


def _number(patches: Scratch, index: Index) -> int:
    return int(np.ravel_multi_index(index, patches.files.counts))


def join_patches(patches: Scratch, path: Path, memory: float) -> Leaves:
    """Number the leaves in the raster order of their minima, as `watershed` does."""
    grid = patches.files
    counts = np.array([[len(note) for note in Notes.read(patches, index)[:2]] for index in grid])
    starts = np.cumsum([0, *(counts.sum(axis=1) + 1)], dtype=np.int64)  # each block has a patch 0 too
    first_piece = np.cumsum([0, *counts[:, 0]], dtype=np.int64)
    require_room(memory, BYTES_A_PIECE * first_piece[-1] + BYTES_A_PATCH * starts[-1], int(first_piece[-1]))

    # As in `watershed`: a leaf, or ~patch for an exit into that patch.
    state, minima, pairs = np.zeros(starts[-1], np.int64), [], [np.empty((0, 2), np.int32)]
    for number, index in enumerate(grid):
        notes = Notes.read(patches, index)
        minima.append(notes.minima)
        exits = state[starts[number + 1] - len(notes.exits) : starts[number + 1]]
        for face, other in neighbours(grid, index).items():
            behind, theirs = (
                patches.read(face_box(grid.box(other), face ^ 1)).ravel(),
                _number(patches, other),
            )
            leaving = notes.exits["face"] == face
            exits[leaving] = ~(starts[theirs] + behind[notes.exits["place"][leaving]])
            level = notes.contacts["place"][
                (notes.contacts["face"] == face) & (notes.contacts["here"] == NO_RIM)
            ]
            if face % 2 and len(level):
                own = patches.read(face_box(grid.box(index), face)).ravel()
                keys = (first_piece[number] + own[level] - 1) << 32 | first_piece[theirs] + behind[level] - 1
                pairs.append(np.unique(keys).view(np.int32).reshape(-1, 2))

    leaf_of_piece = _leaf_numbers(np.concatenate(minima), np.concatenate(pairs).view(PAIR).ravel())
    for start, first, count in zip(starts, first_piece, counts[:, 0], strict=False):
        state[start + 1 : start + 1 + count] = leaf_of_piece[first : first + count]
    follow_descent(state)
    return Leaves.numbered(patches, starts, state, path)


def _leaf_numbers(first_pixels: Array, same_minimum: Array) -> Array:
    rank = np.empty(len(first_pixels), np.int32)
    rank[np.argsort(first_pixels, kind="stable")] = np.arange(len(rank), dtype=np.int32)
    ranked = rank[same_minimum.view(np.int32)].view(PAIR)
    return components(ranked, np.arange(len(ranked)), len(rank))[rank] + 1


def join_own_leaves(
    given: Scratch, inside: Relief, parts: Leaves, patches: Scratch, path: Path, progress: Progress
) -> Leaves:
    """`own_leaves` of the whole image: a leaf for each of the user's ids in each part of the mask."""
    run_each(
        partial(_own_patches, given, inside, parts, patches), unfinished(patches), progress, "Reading leaves"
    )
    ids, in_part = zip(*(patches.notes(index, given.dtype, np.int32) for index in patches.files), strict=True)
    ranks = np.unique(np.concatenate(ids), return_inverse=True)[1].astype(np.int64)
    part = np.concatenate(in_part)
    numbers = np.unique(np.where(part > 0, ranks * (parts.count + 1) + part, 0), return_inverse=True)[1]
    return Leaves.numbered(patches, np.cumsum([0, *map(len, ids)]), numbers, path)


def _own_patches(given: Scratch, inside: Relief, parts: Leaves, patches: Scratch, index: Index) -> None:
    box = patches.files.box(index)
    values = given.read(box)
    labels, count = own_leaves(as_labels(values, "leaves"), inside.read(box))
    ids, in_part = np.zeros(count + 1, given.dtype), np.zeros(count + 1, np.int32)
    ids[labels], in_part[labels] = values, parts.read(box)
    patches.write(index, labels, [ids, in_part])
