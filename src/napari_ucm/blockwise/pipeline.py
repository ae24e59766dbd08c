"""`construct`, block by block: blocks find leaves and parts of the graph, and merging runs once."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from dask.tokenize import tokenize

from ..core.arrays import Array
from ..core.files import PathLike
from ..core.grid import Grid
from ..core.lazy import grouped
from ..core.memory import require_graph
from ..core.progress import Progress, portion
from ..core.threads import limit_threads, thread_count
from ..hierarchy.construct import is_oriented, masked
from ..hierarchy.contours import Contours
from ..hierarchy.graph import FixedPoint, RegionGraph
from ..hierarchy.merging.rules import merge_rule
from ..hierarchy.owt import ridge_reach
from ..hierarchy.partitions import apply_min_size
from ..hierarchy.tree import Tree
from .basins import FLOOD_HALO, Patchwork, flood_blocks, join_own_leaves, join_patches
from .reliefs import Detected, Finder, Parts, Relief, filled, find_contours
from .scratch import Scratch
from .staging import Staged, image_sample, require_disk, stage
from .store import FORMAT
from .weighing import ORIENT_HALO, Weigher, joined_boxes
from .workspace import LeafWriter, Workspace

BLOCK_PIXELS = {2: 1 << 22, 3: 1 << 23}  # in 3D, smaller blocks would be mostly halo
PLAIN_TASK_BYTES, ORIENTED_TASK_BYTES = 32, 100  # for each pixel of a block and its halo
FEWEST_PIXELS = 1 << 12  # in a block that was not asked for; each costs some milliseconds
DISK_BYTES_A_PIXEL = 1  # the least that real images take, compressed: their copy, patches and leaves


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

    @property
    def plain(self) -> bool:
        has_directions = self.orient or self.arrays.keys() & {"stack", "tensor"}
        return not (isinstance(self.finder, Detected) or has_directions)

    @property
    def halo(self) -> tuple[int, ...]:
        """The widest with which the input is likely to be read."""
        ndim = len(self.reach)
        if self.plain:
            return (FLOOD_HALO[ndim],) * ndim
        reach = ridge_reach(self.finder.spacing) if self.orient else self.reach
        return tuple(max(FLOOD_HALO[ndim], ORIENT_HALO[ndim] + pixels) for pixels in reach)

    def task_bytes(self, block: Sequence[int]) -> int:
        sides = np.minimum(np.add(block, np.multiply(2, self.halo)), self.shape).tolist()
        building = math.prod(sides) * (PLAIN_TASK_BYTES if self.plain else ORIENTED_TASK_BYTES)
        if not isinstance(self.finder, Detected):
            return building
        return max(building, self.finder.detector.working_bytes(tuple(sides), len(self.arrays["image"])))


def block_shape(plan: Plan, asked: Sequence[int] | int | None) -> tuple[int, ...]:
    """Near a cube, with sides that are powers of two; smaller for an image in small chunks."""
    shape, ndim = plan.shape, len(plan.shape)
    if asked is not None:
        sides = np.ravel(asked).tolist() * (ndim if np.ndim(asked) == 0 else 1)
        if len(sides) != ndim or not all(isinstance(side, int) and side > 0 for side in sides):
            raise ValueError(
                f"The block must be {ndim} positive whole numbers, one for each axis, not {asked}."
            )
        return tuple(map(min, sides, shape, strict=True))
    chunk = math.prod(next(iter(plan.arrays.values())).chunksize[-ndim:])
    around_halo = math.prod(4 * pixels for pixels in plan.reach)
    pixels = min(max(chunk, math.prod(shape) // 8, around_halo, FEWEST_PIXELS), BLOCK_PIXELS[ndim])
    while pixels > FEWEST_PIXELS and plan.task_bytes(grouped((1,) * ndim, shape, pixels)) > plan.memory:
        pixels //= 2
    return grouped((1,) * ndim, shape, pixels)


def construct_blockwise(
    plan: Plan, store: PathLike | None, block: Sequence[int] | int | None, progress: Progress
) -> Tree:
    shape, sides = plan.shape, block_shape(plan, block)
    blocks, ndim = Grid.regular(shape, sides), len(shape)
    threads = min(thread_count(), max(1, int(plan.memory // plan.task_bytes(sides))))
    with Workspace(store) as space, limit_threads(threads):
        require_disk(space.path, math.prod(shape) * DISK_BYTES_A_PIXEL)
        staged = stage(plan.arrays, space.input, blocks, plan.halo, portion(progress, 0, 0.1))
        finder = plan.finder.adapted(lambda: image_sample(staged, shape), staged.overview)
        trial = plan.settle(finder.trial(plan.trial))
        identity = _identity(plan, finder, trial, staged, sides)
        if found := space.finished(identity):
            leaves, graph = found
        else:
            folder = space.resume(identity)
            writer = LeafWriter(folder, shape, sides)
            run = _Run(plan, finder, trial, staged, blocks, folder)
            graph, boxes, strength = run.leaves_and_graph(writer, portion(progress, 0.1, 0.85))
            leaves = space.publish(identity, writer, graph, boxes, strength)
    progress("Merging regions", 0.85)
    rule = merge_rule(trial.merge)
    require_graph(plan.memory, graph.n_leaves, ndim, rule.name, len(graph.boundaries))
    dendrogram, level = rule.apply(graph)
    return Tree(leaves, graph, dendrogram, level, rule.name, finder.spacing)


def _identity(plan: Plan, finder: Finder, trial: Contours, staged: Staged, block: tuple[int, ...]) -> str:
    """A digest of all that sways the leaves or the graph. The trial notices a detector whose code changed."""
    settings = block, plan.orient, float(plan.min_depth), trial.min_size, trial.drop_small
    text = repr((staged.digest, tokenize(finder), FORMAT, version("napari-ucm"), *settings))
    return hashlib.sha256(text.encode() + masked(trial.strength, None).tobytes()).hexdigest()[:24]


@dataclass(frozen=True)
class _Run:
    plan: Plan
    finder: Finder
    trial: Contours
    staged: Staged
    blocks: Grid
    folder: Path

    def leaves_and_graph(self, writer: LeafWriter, progress: Progress) -> tuple[RegionGraph, Array, Relief]:
        """Write the leaves. Returns their graph, their boxes and the contour map."""
        spacing = self.finder.spacing
        given, absorbs = self.staged.arrays.keys() <= {"strength", "leaves"}, self.trial.min_size > 1
        start, weighed = 0 if given else 0.25, 0.8 if absorbs else 0.94
        strength, relief = self._maps(given, portion(progress, 0, start))
        leaves = self._leaves(strength, relief, portion(progress, start, 0.45))

        fixed = FixedPoint.fitting(strength.strongest, self.blocks.shape, spacing)
        directions = (self.finder, self.staged.arrays) if is_oriented(self.trial, None) else None
        write, folder = None if absorbs else writer.write, self.folder / "graph"
        weigher = Weigher(leaves, strength, fixed, spacing, folder, write, self.orient_halo, directions)
        boundaries = weigher.weigh_blocks(portion(progress, 0.45, weighed))
        self._require(leaves, boundaries)
        progress("Joining the graph", weighed)
        graph, boxes = weigher.whole_graph()
        if absorbs:
            graph, new_numbers = apply_min_size(graph, self.trial, math.prod(self.blocks.shape))
            boxes = joined_boxes(boxes, new_numbers)
            leaves = leaves.renumbered(new_numbers, self.folder / "absorbed")
        writer.finish(leaves, portion(progress, weighed + 0.03, 1))
        return graph, boxes, strength

    @property
    def orient_halo(self) -> tuple[int, ...] | None:
        spacing = self.finder.spacing
        if not is_oriented(self.trial, self.plan.orient):
            return None
        ridges = (0,) * len(spacing) if is_oriented(self.trial, None) else ridge_reach(spacing)
        return tuple(ORIENT_HALO[len(spacing)] + pixels for pixels in ridges)

    def _require(self, leaves: Patchwork, boundaries: int) -> None:
        rule = merge_rule(self.trial.merge)
        require_graph(self.plan.memory, leaves.count, len(self.blocks.shape), rule.name, boundaries)

    def _map(self, name: str, dtype: type = np.float32) -> Any:
        ndim = len(self.blocks.shape)
        least = 1 if dtype is np.int32 else FLOOD_HALO[ndim]
        rind = tuple(max(least, pixels) for pixels in self.orient_halo or (0,) * ndim)
        (folder := self.folder / name).mkdir(exist_ok=True)
        return Scratch(folder, np.dtype(dtype), self.blocks, self.blocks, rind, labels=dtype is np.int32)

    def _maps(self, given: bool, progress: Progress) -> tuple[Relief, Relief]:
        """The strength, and the map to flood."""
        if given:
            return (Relief.of(self.staged.arrays["strength"], self.staged.extremes["strength"]),) * 2
        relief = None if self.trial.relief is None else self._map("relief")
        return find_contours(self.finder, self.staged.arrays, self._map("strength"), relief, progress)

    def _leaves(self, strength: Relief, relief: Relief, progress: Progress) -> Patchwork:
        own = self.staged.arrays.get("leaves")
        if self.plan.min_depth and own is None:
            relief = filled(relief, self._map("filled"), self.plan.min_depth, portion(progress, 0, 0.6))
            progress = portion(progress, 0.6, 1)
        patches, last = self._map("patches", np.int32), 1 if own is None else 0.5
        read = relief.read if own is None else strength.read_level
        flood_blocks(read, patches, self.plan.memory, portion(progress, 0, last))
        leaves = join_patches(patches, self.folder / "numbers", self.plan.memory)
        if own is not None:
            patches, share = self._map("own", np.int32), portion(progress, last, 1)
            leaves = join_own_leaves(own, strength, leaves, patches, self.folder / "own-numbers", share)
        self._require(leaves, boundaries=0)
        return leaves
