"""Flood all blocks until they agree on the plateaus that cross their faces."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from ..core.arrays import MOST_PIXELS, Array
from ..core.grid import Box, Index, box_shape, grown, within
from ..core.progress import Progress, portion
from ..hierarchy.basins.watershed import descend
from .basins import CONTACT, NO_RIM, face_box, flood_block, neighbours, rim_distances
from .reliefs import unfinished
from .scratch import Scratch
from .tasks import run_each

BYTES_A_PIXEL = 32  # to find the distances in a box of many blocks
PATIENCE = 3  # floods for each of those blocks, before that is tried


def flood_blocks(read: Callable[[Box], Array], patches: Scratch, memory: float, progress: Progress) -> None:
    """Flood every block, then again those for which a neighbour knows a shorter way off a plateau.

    Every distance is that of a real path, so distances only fall, and stop at the true ones. A plateau
    that winds to and fro would take a round for each crossing, so it is measured in one piece if it fits.
    """
    grid, flood = patches.files, partial(flood_block, read, patches)
    untold = [(index, np.empty(0, CONTACT)) for index in unfinished(patches)]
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
