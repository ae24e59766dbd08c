"""One image's ground truth, by one person or several."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.arrays import Array, as_labels, as_spacing, frozen
from ..core.lazy import is_lazy
from ..core.memory import free_memory
from ..core.threads import parallel_map
from .boundary import TOLERANCE, BitGrid, BoundaryBits, draw_labels

BOUNDARY_BYTES = 64  # a pixel, at the peak


class Truth:
    """Checked label images, and their boundaries once those are needed.

    Pass one in place of the arrays to score many results against the same people.
    """

    def __init__(
        self,
        truth: Any,
        ignore: int | None = None,
        spacing: Sequence[float] | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.people = [snapshot(labels, "truth") for labels in each_person(truth)]
        self.shape: tuple[int, ...] = tuple(self.people[0].shape)
        for labels in self.people:
            if tuple(labels.shape) != self.shape:
                raise ValueError(f"The truths differ in shape: {self.shape} and {tuple(labels.shape)}.")
        if ignore is not None and (isinstance(ignore, bool) or np.ndim(ignore) or ignore != int(ignore)):
            raise ValueError(f"`ignore` is one label, such as 0, or None; not {ignore!r}.")
        self.ignore, self.tolerance = None if ignore is None else int(ignore), tolerance
        self.spacing = as_spacing(spacing, len(self.shape))

    @classmethod
    def of(
        cls,
        truth: Any,
        shape: tuple[int, ...],
        ignore: int | None = None,
        spacing: Sequence[float] | None = None,
        tolerance: float = TOLERANCE,
    ) -> Truth:
        """For a result of this shape. A `Truth` keeps its own settings."""
        if not isinstance(truth, Truth):
            people = each_person(truth)
            truth = cls(people, ignore, spacing if np.ndim(people[0]) == len(shape) else None, tolerance)
        if truth.shape != tuple(shape):
            raise ValueError(f"The truth has shape {truth.shape}, but the result has shape {tuple(shape)}.")
        return truth

    @cached_property
    def grid(self) -> BitGrid:
        if len(self.shape) > 3:
            raise ValueError(f"The boundary measure is for 2D and 3D, but the shape is {self.shape}.")
        needed = BOUNDARY_BYTES * math.prod(self.shape) // (4 if self.ignore is None else 1)
        if needed > (free := free_memory()):
            raise ValueError(
                f"The boundary measure needs about {needed / 1e9:.1f} GB for shape {self.shape}, "
                f"and {free / 1e9:.1f} GB is free. Score a crop, or use the region measures."
            )
        return BitGrid(self.shape, self.spacing, self.tolerance)

    @cached_property
    def drawings(self) -> list[BoundaryBits]:
        draw = partial(draw_labels, self.grid, spacing=self.spacing, ignore=self.ignore)
        return parallel_map(lambda labels: draw(as_labels(labels, "truth")), self.people)

    def counted(self, pairs: Array, column: int = 1) -> Array:
        """The rows of `count_pairs` without the ignored label."""
        kept = pairs if self.ignore is None else pairs[pairs[:, column] != self.ignore]
        if not len(kept):
            raise ValueError(f"Nothing is left to score: every pixel has the ignored label {self.ignore}.")
        return kept


def each_person(truth: Any) -> list[Any]:
    """A list of images is several people; a list of numbers, or of lists of numbers, is one image."""
    if not isinstance(truth, list | tuple):
        return [truth]
    if not truth:
        raise ValueError("The list of truths is empty.")
    several = getattr(truth[0], "ndim", 0) > 0 or np.ndim(truth[0]) >= 2
    return list(truth) if several else [np.asarray(truth)]


def snapshot(labels: Any, name: str) -> Any:
    """Labels that later painting cannot change, since some measures are computed on demand.

    Lazy and memory-mapped arrays are left where they are.
    """
    if isinstance(labels, np.memmap) or is_lazy(labels):
        return labels
    array = as_labels(labels, name)
    if array.size == 0:
        raise ValueError(f"The {name} is empty: its shape is {array.shape}.")
    return frozen(array.copy()) if array.flags.writeable else array
