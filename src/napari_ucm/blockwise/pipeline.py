"""`construct`, block by block: blocks find leaves and parts of the graph, and merging runs once."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from ..hierarchy.atomic import PathLike
from ..hierarchy.construct import is_oriented, masked
from ..hierarchy.contours import Contours
from ..hierarchy.graph import FixedPoint, RegionGraph
from ..hierarchy.grid import Grid
from ..hierarchy.lazy import grouped
from ..hierarchy.leaves import absorb_small
from ..hierarchy.memory import require_graph
from ..hierarchy.orientation import ridge_reach
from ..hierarchy.progress import Progress, portion
from ..hierarchy.rules import merge_rule
from ..hierarchy.store import FORMAT
from ..hierarchy.tree import Hierarchy
from .basins import FLOOD_HALO, flood_block
from .finders import Finder, Given, Parts
from .joining import Leaves, flood_blocks, join_own_leaves, join_patches
from .reliefs import Relief, filled, find_contours, working_map
from .sampling import image_sample
from .staging import Staged, require_disk, stage
from .weighing import ORIENT_HALO, Weigher
from .workspace import workspace

BLOCK_PIXELS = {2: 1 << 22, 3: 1 << 23}
FEWEST_PIXELS = 1 << 12  # in a block that was not asked for; each costs some milliseconds
DISK_BYTES_A_PIXEL = 2  # beyond the copy of the input: patches and leaves, compressed


@dataclass(frozen=True)
class Plan:
    """`finder` works on `arrays`. `settle` applies the user's rule and least size to its contours."""

    arrays: dict[str, Any]
    finder: Finder
    trial: Parts  # a tile of the arrays
    reach: tuple[int, ...]
    settle: Callable[[Contours], Contours]
    orient: bool | None
    min_depth: float
    memory: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(next(iter(self.arrays.values())).shape[-len(self.reach) :])


def block_shape(plan: Plan, asked: Sequence[int] | int | None) -> tuple[int, ...]:
    """Near a cube, with sides that are powers of two; smaller for an image in small chunks."""
    shape, ndim = plan.shape, len(plan.shape)
    if asked is not None:
        sides = np.ravel(asked).tolist() * (ndim if np.ndim(asked) == 0 else 1)
        if len(sides) != ndim or not all(isinstance(side, int) and side > 0 for side in sides):
            raise ValueError(
                f"The block must be {ndim} positive whole numbers, one for each axis, not {asked}."
            )
        return tuple(map(min, sides, shape))
    chunk = math.prod(next(iter(plan.arrays.values())).chunksize[-ndim:])
    around_halo = math.prod(4 * pixels for pixels in plan.reach)
    pixels = max(chunk, math.prod(shape) // 8, around_halo, FEWEST_PIXELS)
    return grouped((1,) * ndim, shape, min(pixels, BLOCK_PIXELS[ndim]))


def construct_blockwise(
    plan: Plan, store: PathLike | None, block: Sequence[int] | int | None, progress: Progress
) -> Hierarchy:
    shape, sides = plan.shape, block_shape(plan, block)
    blocks, ndim = Grid.regular(shape, sides), len(shape)
    halo = max(FLOOD_HALO[ndim], 0 if plan.orient is False else ORIENT_HALO[ndim] * (not _is_plain(plan)))
    with workspace(store) as space:
        require_disk(space.path, math.prod(shape) * DISK_BYTES_A_PIXEL / 2)
        rind = tuple(pixels + ORIENT_HALO[ndim] if pixels else halo for pixels in plan.reach)
        staged = stage(plan.arrays, space.input, blocks, rind, portion(progress, 0, 0.1))
        finder = plan.finder.adapted(lambda: image_sample(staged, shape))
        trial = plan.settle(finder.contours(plan.trial))
        identity = _identity(plan, finder, trial, staged, sides)
        if found := space.finished(identity):
            leaves, graph = found
        else:
            run = _Run(plan, finder, trial, staged, blocks, space.resume(identity))
            patches, graph = run.leaves_and_graph(portion(progress, 0.1, 0.7))
            leaves = space.publish(identity, patches, graph, sides, portion(progress, 0.7, 0.85))
    progress("Merging regions", 0.85)
    require_graph(plan.memory, graph.n_leaves, ndim, len(graph.boundaries))
    rule = merge_rule(trial.merge)
    dendrogram, level = rule.apply(graph, leaves.leaves)
    return Hierarchy(leaves.leaves, graph, dendrogram, level, rule.name, finder.spacing, store=leaves)


def _is_plain(plan: Plan) -> bool:
    return isinstance(plan.finder, Given) and not plan.orient and not plan.arrays.keys() & {"stack", "tensor"}


def _identity(plan: Plan, finder: Finder, trial: Contours, staged: Staged, block: tuple[int, ...]) -> str:
    """A digest of all that sways the leaves or the graph. The trial notices a detector whose code changed."""
    settings = FORMAT, version("napari-ucm"), block, plan.orient, float(plan.min_depth), trial.min_size
    text = repr((staged.digest, tokenize(finder), *settings))
    return hashlib.sha256(text.encode() + masked(trial.strength, None).tobytes()).hexdigest()[:24]


@dataclass(frozen=True)
class _Run:
    plan: Plan
    finder: Finder
    trial: Contours
    staged: Staged
    blocks: Grid
    folder: Path

    def leaves_and_graph(self, progress: Progress) -> tuple[Leaves, RegionGraph]:
        spacing, ndim = self.finder.spacing, len(self.blocks.shape)
        given = self.staged.arrays.keys() <= {"strength", "leaves"}
        start = 0 if given else 0.25
        strength, relief = self._maps(given, portion(progress, 0, start))
        leaves = self._leaves(strength, relief, portion(progress, start, 0.55))

        fixed = FixedPoint.fitting(strength.strongest, math.prod(self.blocks.shape), spacing)
        directions = (self.finder, self.staged.arrays) if is_oriented(self.trial, None) else None
        weigher = Weigher(
            leaves, strength, fixed, spacing, self.folder / "graph", self.orient_halo, directions
        )
        require_graph(
            self.plan.memory, leaves.count, ndim, weigher.weigh_blocks(portion(progress, 0.55, 0.95))
        )
        progress("Joining the graph", 0.95)
        graph = weigher.whole_graph()
        if self.trial.min_size > 1:
            graph, new_numbers = absorb_small(graph, self.trial.min_size)
            leaves = leaves.renumbered(new_numbers, self.folder / "absorbed")
        return leaves, graph

    @property
    def orient_halo(self) -> tuple[int, ...] | None:
        spacing = self.finder.spacing
        if not is_oriented(self.trial, self.plan.orient):
            return None
        ridges = (0,) * len(spacing) if is_oriented(self.trial, None) else ridge_reach(spacing)
        return tuple(ORIENT_HALO[len(spacing)] + pixels for pixels in ridges)

    def _map(self, name: str, dtype: type = np.float32) -> Any:
        ndim = len(self.blocks.shape)
        least = 1 if dtype is np.int32 else FLOOD_HALO[ndim]
        rind = tuple(max(least, pixels) for pixels in self.orient_halo or (0,) * ndim)
        return working_map(self.folder / name, self.blocks, rind, dtype)

    def _maps(self, given: bool, progress: Progress) -> tuple[Relief, Relief]:
        """The strength, and the map to flood."""
        if given:
            return (Relief.of(self.staged.arrays["strength"], self.staged.extremes["strength"]),) * 2
        relief = None if self.trial.relief is None else self._map("relief")
        return find_contours(self.finder, self.staged, self._map("strength"), relief, progress)

    def _leaves(self, strength: Relief, relief: Relief, progress: Progress) -> Leaves:
        own, ndim = self.staged.arrays.get("leaves"), len(self.blocks.shape)
        if self.plan.min_depth and own is None:
            relief = filled(relief, self._map("filled"), self.plan.min_depth, portion(progress, 0, 0.6))
            progress = portion(progress, 0.6, 1)
        patches, last = self._map("patches", np.int32), 1 if own is None else 0.5
        flood = partial(flood_block, relief if own is None else None, strength, patches)
        flood_blocks(flood, patches, portion(progress, 0, last))
        leaves = join_patches(patches, self.folder / "numbers", self.plan.memory)
        if own is not None:
            patches, share = self._map("own", np.int32), portion(progress, last, 1)
            leaves = join_own_leaves(own, strength, leaves, patches, self.folder / "own-numbers", share)
        require_graph(self.plan.memory, leaves.count, ndim, boundaries=0)
        return leaves
