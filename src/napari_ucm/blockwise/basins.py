"""The watershed of each block, flooded until the blocks agree on their faces, and then joined into leaves.

A block labels its pixels with *patches*: one for each piece of a minimum, and one for each exit, a pixel
that drains into the next block. Every leaf is a union of patches.

A flat pixel drains to its plateau's nearest rim, which may lie beyond the halo. So a block also notes its
*contacts*, where a plateau crosses a face, with the distances to a rim that it found on both sides. If
its neighbour knows a shorter way, it is flooded again with that knowledge.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import MOST_PIXELS, Array, as_labels, numbered
from ..core.grid import Box, Grid, Index, box_shape, grown, whole_positions, within
from ..core.memory import require_room
from ..core.progress import Progress, portion
from ..core.structures import components
from ..hierarchy.partitions import own_leaves
from ..hierarchy.watershed import (
    NOTHING_KNOWN,
    Slopes,
    descend,
    drain_plateaus,
    follow_descent,
    label_minima,
)
from .reliefs import Relief
from .scratch import Scratch, read_parts, write_parts
from .tasks import run_each

FLOOD_HALO = {2: 32, 3: 6}  # 2 is enough to be exact; with more, few blocks are flooded twice
NO_RIM = np.iinfo(np.int32).max

# `face` is 2 * axis at a block's start, and one more at its end. `place` is a flat index into that face.
EXIT = np.dtype([("face", np.int32), ("place", np.int32)])
CONTACT = np.dtype([("face", np.int32), ("place", np.int32), ("here", np.int32), ("there", np.int32)])


class Notes(NamedTuple):
    """Patches are numbered from 1: first the pieces of minima, then the exits."""

    minima: Array  # the first pixel of each piece, in the whole image
    exits: Array
    contacts: Array

    @classmethod
    def read(cls, patches: Scratch, index: Index) -> Notes:
        return cls(*patches.notes(index, np.int64, EXIT, CONTACT))


def neighbours(grid: Grid, index: Index) -> dict[int, Index]:
    """The block behind each face that has one."""
    return {
        2 * axis + (step > 0): (*index[:axis], at + step, *index[axis + 1 :])
        for axis, at in enumerate(index)
        for step in (-1, 1)
        if 0 <= at + step < grid.counts[axis]
    }


def face_box(box: Box, face: int) -> Box:
    """A box's outermost layer of pixels."""
    axis = face // 2
    start = box[axis].stop - 1 if face % 2 else box[axis].start
    return (*box[:axis], slice(start, start + 1), *box[axis + 1 :])


class _Face(NamedTuple):
    pixels: Array  # flat indices into the block with its halo
    step: int  # to the pixels behind them
    bit: int  # of that side, in `level_sides`


def flood_block(read: Callable[[Box], Array], patches: Scratch, job: tuple[Index, Array]) -> None:
    """Write a block's patches. `job` is its index, and its contacts with shorter distances `there`."""
    (index, told), grid = job, patches.files
    box = grown(grid.box(index), FLOOD_HALO[len(index)], grid.shape)
    core = within(grid.box(index), box)
    slopes = descend(read(box))
    faces = {face: _face(slopes, core, box_shape(box), face) for face in neighbours(grid, index)}

    contacts = _contacts(slopes, faces, rim_distances(slopes, _known_distances(faces, told)))
    leaving = {at: np.flatnonzero(slopes.leaves[f.pixels] == ~(f.pixels + f.step)) for at, f in faces.items()}
    labels = slopes.leaves.reshape(box_shape(box))
    for axis, side in enumerate(core):
        labels[(slice(None),) * axis + (slice(side.start),)] = 0
        labels[(slice(None),) * axis + (slice(side.stop, None),)] = 0

    count = label_minima(slopes)
    highest = np.maximum.accumulate(np.maximum(slopes.leaves[slopes.flats], 0))
    minima = slopes.flats[np.searchsorted(highest, np.arange(1, count + 1, dtype=np.int32))]
    for number, places in leaving.items():
        slopes.leaves[faces[number].pixels[places]] = np.arange(count + 1, count + 1 + len(places))
        count += len(places)
    follow_descent(slopes.leaves)

    exits = _records(EXIT, {number: (places,) for number, places in leaving.items()})
    minima = whole_positions(minima, box, grid.shape).astype(np.int64)
    patches.write(index, labels[core], [minima, exits, contacts])


def _face(slopes: Slopes, core: Box, shape: tuple[int, ...], face: int) -> _Face:
    axis = face // 2 + 3 - len(shape)
    side = 5 - axis if face % 2 else axis
    pixels = np.ravel_multi_index(np.ogrid[face_box(core, face)], shape).ravel()
    return _Face(pixels, int(slopes.steps[side]), 1 << side)


def _known_distances(faces: dict[int, _Face], told: Array) -> Array:
    known = np.empty((len(told), 2), np.int64)
    known[:, 0] = told["there"]
    for number, face in faces.items():
        on_face = told["face"] == number
        known[on_face, 1] = face.pixels[told["place"][on_face]] + face.step
    return known[np.argsort(known[:, 0])]


def rim_distances(slopes: Slopes, known: Array = NOTHING_KNOWN) -> Array:
    """Drain the plateaus. Returns each pixel's steps to a rim, which is 0 if it is not flat."""
    drained, distances = drain_plateaus(slopes, known)
    to_rim = np.zeros(len(slopes.leaves), np.int32)
    to_rim[slopes.flats] = NO_RIM
    to_rim[drained] = distances
    return to_rim


def _contacts(slopes: Slopes, faces: dict[int, _Face], to_rim: Array) -> Array:
    """Both blocks find the same places on the face between them."""
    found = {}
    for number, face in faces.items():
        places = np.flatnonzero(slopes.level_sides[face.pixels] & face.bit)
        here, there = to_rim[face.pixels[places]], to_rim[face.pixels[places] + face.step]
        both_flat = (here > 0) & (there > 0)
        found[number] = places[both_flat], here[both_flat], there[both_flat]
    return _records(CONTACT, found)


def _records(dtype: np.dtype[np.void], by_face: Mapping[int, tuple[Array, ...]]) -> Array:
    rows = [np.column_stack([np.full(len(columns[0]), face), *columns]) for face, columns in by_face.items()]
    return np.concatenate([np.empty(0), *map(np.ravel, rows)], dtype=np.int32, casting="unsafe").view(dtype)


BYTES_A_PIXEL = 32  # to find the distances in a box of many blocks
PATIENCE = 3  # floods for each of those blocks, before that is tried


def flood_blocks(read: Callable[[Box], Array], patches: Scratch, memory: float, progress: Progress) -> None:
    """Flood every block, then again those for which a neighbour knows a shorter way off a plateau.

    Every distance is that of a real path, so distances only fall, and stop at the true ones. A plateau
    that winds to and fro would take a round for each crossing, so it is measured in one piece if it fits.
    """
    grid, flood = patches.files, partial(flood_block, read, patches)
    untold = [(index, np.empty(0, CONTACT)) for index in patches.unfinished()]
    run_each(flood, untold, portion(progress, 0, 0.9), "Finding basins")
    suspects, involved, floods, done = set(grid), set[Index](), 0, 0.9
    while jobs := _jobs(patches, suspects):
        involved |= _with_neighbours(patches, jobs)
        floods += len(jobs)
        if floods > PATIENCE * len(involved):
            first, last = np.min([*involved], axis=0), np.max([*involved], axis=0)
            spans = zip(grid.box(tuple(first)), grid.box(tuple(last)), strict=True)
            blocks = tuple(slice(low.start, high.stop) for low, high in spans)
            box, floods = grown(blocks, 1, grid.shape), 0
            if math.prod(box_shape(box)) <= min(memory / BYTES_A_PIXEL, MOST_PIXELS):
                distances = rim_distances(descend(read(box))).reshape(box_shape(box))
                jobs = _jobs(patches, grid.touching(blocks), (box, distances))
        run_each(flood, jobs, portion(progress, done, done := done + (1 - done) / 4), "Dividing plateaus")
        suspects = _with_neighbours(patches, jobs)


def _with_neighbours(patches: Scratch, jobs: list[tuple[Index, Array]]) -> set[Index]:
    return {other for index, _ in jobs for other in (index, *neighbours(patches.files, index).values())}


def _jobs(
    patches: Scratch, suspects: Iterable[Index], measured: tuple[Box, Array] | None = None
) -> list[tuple[Index, Array]]:
    """The blocks whose result changes with what is known behind their faces, each with that knowledge."""
    grid, jobs = patches.files, []
    for index in sorted(suspects):
        mine = patches.notes(index, CONTACT)[0]
        told = mine.copy()
        for face, other in neighbours(grid, index).items():
            if (on_face := mine["face"] == face).any():
                theirs = patches.notes(other, CONTACT)[0]
                there = np.minimum(mine["there"][on_face], theirs["here"][theirs["face"] == face ^ 1])
                if measured is not None:
                    behind = measured[1][within(face_box(grid.box(other), face ^ 1), measured[0])]
                    there = np.minimum(there, behind.ravel()[mine["place"][on_face]])
                told["there"][on_face] = there
        if (told["there"] < np.minimum(mine["there"], mine["here"])).any():
            jobs.append((index, told[told["there"] < NO_RIM]))
    return jobs


BYTES_A_PIECE, BYTES_A_PATCH = 40, 12  # while they are joined
PAIR = np.dtype([("low", np.int32), ("high", np.int32)])


@dataclass(frozen=True)
class Patchwork:
    """Leaves, as patches and a file that has a part for each block: the leaf of each of its patches."""

    patches: Scratch
    tables: Path
    count: int

    @classmethod
    def numbered(cls, patches: Scratch, tables: list[Array], path: Path) -> Patchwork:
        write_parts(path, [table.astype(np.int32, copy=False) for table in tables])
        return cls(patches, path, max(int(table.max()) for table in tables))

    def renumbered(self, new_numbers: Array, path: Path) -> Patchwork:
        return self.numbered(self.patches, [new_numbers[self.table(at)] for at in self.patches.files], path)

    def table(self, index: Index) -> Array:
        (part,) = read_parts(self.tables, [self.patches.files.number(index)])
        return np.frombuffer(part, np.int32)

    def read(self, box: Box) -> Array:
        return self.patches.read(box, self.table)


def join_patches(patches: Scratch, path: Path, memory: float) -> Patchwork:
    """Number the leaves in the raster order of their minima, as `watershed` does."""
    grid = patches.files
    counts = np.array([[len(note) for note in Notes.read(patches, index)[:2]] for index in grid])
    starts = np.cumsum([0, *(counts.sum(axis=1) + 1)], dtype=np.int64)  # each block has a patch 0 too
    first_piece = np.cumsum([0, *counts[:, 0]], dtype=np.int64)
    require_room(memory, BYTES_A_PIECE * first_piece[-1] + BYTES_A_PATCH * starts[-1], int(first_piece[-1]))

    # As in `watershed`: a leaf, or ~patch for an exit into that patch.
    state, minima, pairs = np.zeros(starts[-1], np.int64), [], [np.empty((0, 2), np.int32)]
    for number, index in enumerate(grid):
        own_minima, own_exits, contacts = Notes.read(patches, index)
        minima.append(own_minima)
        exits = state[starts[number + 1] - len(own_exits) : starts[number + 1]]
        for face, other in neighbours(grid, index).items():
            behind, theirs = patches.read(face_box(grid.box(other), face ^ 1)).ravel(), grid.number(other)
            leaving = own_exits["face"] == face
            exits[leaving] = ~(starts[theirs] + behind[own_exits["place"][leaving]])
            level = contacts["place"][(contacts["face"] == face) & (contacts["here"] == NO_RIM)]
            if face % 2 and len(level):
                own = patches.read(face_box(grid.box(index), face)).ravel()
                keys = (first_piece[number] + own[level] - 1) << 32 | first_piece[theirs] + behind[level] - 1
                pairs.append(np.unique(keys).view(np.int32).reshape(-1, 2))

    leaf_of_piece = _leaf_numbers(np.concatenate(minima), np.concatenate(pairs).view(PAIR).ravel())
    for start, first, count in zip(starts, first_piece, counts[:, 0], strict=False):
        state[start + 1 : start + 1 + count] = leaf_of_piece[first : first + count]
    follow_descent(state)
    return Patchwork.numbered(patches, np.split(state, starts[1:-1]), path)


def _leaf_numbers(first_pixels: Array, same_minimum: Array) -> Array:
    rank = np.empty(len(first_pixels), np.int32)
    rank[np.argsort(first_pixels, kind="stable")] = np.arange(len(rank), dtype=np.int32)
    ranked = rank[same_minimum.view(np.int32)].view(PAIR)
    return components(ranked, np.arange(len(ranked)), len(rank))[rank] + 1


def join_own_leaves(
    given: Scratch, inside: Relief, parts: Patchwork, patches: Scratch, path: Path, progress: Progress
) -> Patchwork:
    """`own_leaves` of the whole image: a leaf for each of the user's ids in each part of the mask."""
    task = partial(_own_patches, given, inside, parts, patches)
    run_each(task, patches.unfinished(), progress, "Reading leaves")
    ids, in_part = zip(*(patches.notes(index, given.dtype, np.int32) for index in patches.files), strict=True)
    ranks, part = numbered(np.concatenate(ids))[1], np.concatenate(in_part)
    numbers = numbered(np.where(part > 0, ranks * (parts.count + 1) + part, 0))[1]
    return Patchwork.numbered(patches, np.split(numbers, np.cumsum([*map(len, ids)])[:-1]), path)


def _own_patches(given: Scratch, inside: Relief, parts: Patchwork, patches: Scratch, index: Index) -> None:
    box = patches.files.box(index)
    values = given.read(box)
    labels, count = own_leaves(as_labels(values, "leaves"), inside.read(box))
    ids, in_part = np.zeros(count + 1, given.dtype), np.zeros(count + 1, np.int32)
    ids[labels], in_part[labels] = values, parts.read(box)
    patches.write(index, labels, [ids, in_part])
